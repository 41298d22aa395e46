"""Requests, answers and their events as plain data, shared by every layer."""
