"""How time and memory grow with ten times the usual input."""
