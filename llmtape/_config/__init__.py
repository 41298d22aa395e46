"""Which options hold."""
