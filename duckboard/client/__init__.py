"""`Robot`, the one client of the socket, here or through ssh."""
