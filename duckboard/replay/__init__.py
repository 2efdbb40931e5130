"""Traces, rehearsal, comparison with a recording, and timing."""
