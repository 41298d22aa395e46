"""Reading and writing the YAML of cassettes."""
