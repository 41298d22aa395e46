"""The `llmtape` command."""
