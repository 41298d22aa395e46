"""The decorator, its scope and settings, and the decision: script, replay, record or miss."""
