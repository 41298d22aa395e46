"""All that knows about AWS."""
