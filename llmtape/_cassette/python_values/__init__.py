"""A tool's arguments and results as JSON. Reading them back imports nothing and runs nothing.

What JSON has no form for is a mapping with a tag, such as `{"py/date": "2026-01-31"}`.
"""
