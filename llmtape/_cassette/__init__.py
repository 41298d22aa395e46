"""Cassette files and the folders that hold them. Imports no SDK and knows of no tape."""
