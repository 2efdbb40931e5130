"""What the tools need from the workstation: a cache, programs and Python packages."""
