"""Handwritten replies: what they say, when they apply, and their YAML form."""
