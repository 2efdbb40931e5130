"""Plays scenarios: the controller against the twin."""
