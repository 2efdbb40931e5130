"""One archive for the engineer at home."""
