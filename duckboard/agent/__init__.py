"""The daemon: the tick, the manager of policies, the socket, health and systemd notification."""
