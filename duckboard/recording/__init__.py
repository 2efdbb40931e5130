"""The flight recorder: its ring, and its files."""
