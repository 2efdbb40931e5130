"""`trial`, and its tables."""
