"""`drive` and `demo`."""
