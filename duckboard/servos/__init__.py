"""`selftest` and `calibrate`: guided work on a robot whose daemon is stopped."""
