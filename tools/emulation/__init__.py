"""Stand-ins for the board, under QEMU."""
