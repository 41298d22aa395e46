"""Refusing traffic that must not go out."""
