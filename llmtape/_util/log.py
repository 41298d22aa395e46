"""What llmtape tells the user: warnings through the logger `llmtape`, and paths in messages."""

import logging
from pathlib import Path

logger = logging.getLogger("llmtape")
_said: set[object] = set()


def warn_once(key: object, message: str, *arguments: object) -> None:
    if key not in _said:
        _said.add(key)
        logger.warning(message, *arguments)


def shown(path: Path) -> str:
    """A path as the user would type it."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
