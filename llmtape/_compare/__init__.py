"""How two requests differ."""
