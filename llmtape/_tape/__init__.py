"""The engine: scope, settings, and the decision to script, replay, record or miss."""
