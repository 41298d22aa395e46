"""Record and replay LLM calls."""
