"""Keeping recorded answers for requests that have changed."""
