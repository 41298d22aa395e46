"""Logging, tracebacks, event loops and the cache folder."""
