"""The daemon: the tick, the loader, the socket, health and systemd notification."""
