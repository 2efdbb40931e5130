"""Trains the practice gait on the twin, from nothing, with NumPy alone."""
