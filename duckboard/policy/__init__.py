"""From one file to one Network, through the gate."""
