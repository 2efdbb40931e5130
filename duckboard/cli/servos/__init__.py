"""The commands that need the servo port."""
