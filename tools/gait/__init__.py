"""Tunes the practice gait on the twin."""
