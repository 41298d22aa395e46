"""Sessions of the `mcp` client package, for tapes with `mcp=True`."""
