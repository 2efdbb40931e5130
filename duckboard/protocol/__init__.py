"""The socket's messages, and its client."""
