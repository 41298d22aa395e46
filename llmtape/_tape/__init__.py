"""Which tape is active, and how far it has played."""
