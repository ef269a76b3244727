"""TRUST: real-time reasons for the verdicts of any classifier."""
