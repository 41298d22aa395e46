"""Moving a pytest suite in from vcrpy's cassettes."""
