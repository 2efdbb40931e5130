"""Which file belongs in which slot, the verdict on that, the history and the store."""
