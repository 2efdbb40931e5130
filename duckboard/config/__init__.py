"""From the layers of robotd.toml to typed settings, and edits of the upper file."""
