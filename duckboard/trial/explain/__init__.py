"""Finds the mistake in a policy that failed its trial."""
