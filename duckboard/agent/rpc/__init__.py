"""The socket: its server, its connections and its methods."""
