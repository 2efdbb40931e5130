"""From a vendor's disk image to a card that walks, with no loop mount and no root."""

# A robot keeps the release before its own, so its second update holds two more releases of about
# 175 MiB each, and the archive twice. The rest is for policies and recordings.
SPARE_MIB = 600
