"""Hostile input for the parsers and the gate."""
