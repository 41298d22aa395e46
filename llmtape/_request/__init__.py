"""What counts in a request. Imports no SDK and knows of no tape."""
