"""Conditions and trees as data, and what is computed from them."""
