"""Results as text for a terminal. A command imports these when it runs."""
