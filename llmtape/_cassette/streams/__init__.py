"""A stream's events as short, readable YAML, and back."""
