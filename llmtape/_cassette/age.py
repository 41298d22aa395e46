"""How old a stored answer is."""

import time
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from llmtape._cassette.answers import is_edited
from llmtape._util.log import warn_once


def age_in_days(entry: dict[str, Any]) -> float | None:
    """How old a stored answer is, if it says."""
    try:
        recorded = datetime.fromisoformat(entry["metadata"]["recorded_at"].replace("Z", "+00:00"))
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
    recorded = recorded if recorded.tzinfo else recorded.replace(tzinfo=timezone.utc)
    return (time.time() - recorded.timestamp()) / 86400


def is_stale(path: Path, entry: dict[str, Any], max_age_days: float) -> bool:
    """An edited answer never is, since `refresh` leaves it alone."""
    age = age_in_days(entry)
    return age is not None and age > max_age_days and not is_edited(entry, path)


def warn_if_stale(path: Path, entry: dict[str, Any], max_age_days: float) -> None:
    if is_stale(path, entry, max_age_days):
        message = "%s is %d days old (max_age_days is %g). Refresh it with LLMTAPE_MODE=refresh."
        warn_once(("stale", path), message, path, age_in_days(entry), max_age_days)
