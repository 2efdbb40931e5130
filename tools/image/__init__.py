"""The two bundles as one OCI archive."""
