"""What llmtape tells the user: warnings through the logger `llmtape`, and paths in messages."""

import logging
import time
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

logger = logging.getLogger("llmtape")
_said: set[object] = set()


def warn_once(key: object, message: str, *arguments: object) -> None:
    if key not in _said:
        _said.add(key)
        logger.warning(message, *arguments)


def age_in_days(entry: dict[str, Any]) -> float | None:
    """How old a stored answer is, if it says."""
    try:
        recorded = datetime.fromisoformat(entry["metadata"]["recorded_at"].replace("Z", "+00:00"))
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    recorded = recorded if recorded.tzinfo else recorded.replace(tzinfo=timezone.utc)
    return (time.time() - recorded.timestamp()) / 86400


def is_stale(entry: dict[str, Any], max_age_days: float) -> bool:
    age = age_in_days(entry)
    return age is not None and age > max_age_days


def warn_if_stale(path: Path, entry: dict[str, Any], max_age_days: float) -> None:
    if is_stale(entry, max_age_days):
        message = "%s is %d days old (max_age_days is %g). Refresh it with LLMTAPE_MODE=refresh."
        warn_once(("stale", path), message, path, age_in_days(entry), max_age_days)


def shown(path: Path) -> str:
    """A path as the user would type it."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)
