"""One table of wrappers for each SDK, and the wrappers that they share."""
