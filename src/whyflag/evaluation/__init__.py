"""Holding rows out, and measuring on them."""
