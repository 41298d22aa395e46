"""Requests and responses, read into terms that name no provider."""
