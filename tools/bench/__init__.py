"""The agent, measured beside the least that any program would need for the same job."""
