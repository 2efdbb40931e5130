"""Keeps the vet book while the agent runs: its events, and the wear that the ticks add."""
