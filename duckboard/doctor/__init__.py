"""Will it walk? The checks, their catalog, the monitor and the report."""
