"""Network flow logs."""
