"""The names that other recorders give to llmtape's modes."""

ALIASES = {
    "none": "replay",
    "new_episodes": "record-missing",
    "all": "record",
    "rewrite": "record",
}


def translated(mode: object) -> object:
    return ALIASES.get(mode, mode) if isinstance(mode, str) else mode
