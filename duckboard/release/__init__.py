"""Installing, updating and rolling back. After any failure, the old release or the new is whole."""
