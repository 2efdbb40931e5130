"""What runs on a workstation: `python -m tools VERB`."""
