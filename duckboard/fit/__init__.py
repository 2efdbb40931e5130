"""From recordings to a robot's figures, and from those to findings."""
