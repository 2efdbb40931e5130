"""From a vendor's disk image to a card that walks, with no loop mount and no root."""
