"""Whether a tape takes a request, or it goes out."""
