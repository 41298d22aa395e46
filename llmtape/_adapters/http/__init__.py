"""One adapter for each HTTP stack."""
