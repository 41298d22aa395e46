"""Turning the cassettes of other recorders into ours."""
