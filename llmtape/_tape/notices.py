"""Warnings, through the logger `llmtape`."""

import logging
import time
from datetime import datetime, timezone
from functools import lru_cache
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
    return (
        time.time() - recorded.replace(tzinfo=recorded.tzinfo or timezone.utc).timestamp()
    ) / 86400


def warn_if_stale(path: Path, entry: dict[str, Any], max_age_days: float) -> None:
    recorded_at = entry.get("metadata", {}).get("recorded_at", "")
    if recorded_at >= _surely_fresh_from(int(time.time() / 86400 - max_age_days)):
        return
    age = age_in_days(entry)
    if age is not None and age > max_age_days:
        message = "%s is %d days old (max_age_days is %g). Refresh it with LLMTAPE_MODE=record."
        warn_once(("stale", path), message, path, age, max_age_days)


@lru_cache(maxsize=8)
def _surely_fresh_from(oldest_day: int) -> str:
    """A date to compare as text, which spares most hits the parsing. It allows for time zones."""
    return time.strftime("%Y-%m-%d", time.gmtime((max(oldest_day, 0) + 2) * 86400))
