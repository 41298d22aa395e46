"""HTTP answers as plain data, shared by every layer."""
