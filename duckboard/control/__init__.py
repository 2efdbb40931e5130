"""From sensors and commands to joint targets, with no I/O."""
