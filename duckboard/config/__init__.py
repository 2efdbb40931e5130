"""From the layers of robotd.toml to typed settings, slots and their startup validation."""
