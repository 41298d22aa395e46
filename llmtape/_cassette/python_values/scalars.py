"""Values that are stored as one tagged text: bytes, times, decimals and the like."""

import datetime as dt
import re
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

Json = dict[str, Any]
_DURATION = re.compile(r"(-?\d+) days (\d+)\.(\d{6}) seconds")
# Under freezegun, `dt.date` and `dt.datetime` are subclasses, and an app has objects of both kinds.
_REAL: dict[str, Any] = {
    name: next(cls for cls in getattr(dt, name).__mro__ if cls.__module__ == "datetime")
    for name in ("date", "datetime")
}


def write(value: object) -> Json | None:
    """None for a value of another kind. A subclass is written as its base."""
    if isinstance(value, float):
        return {"py/float": float.__repr__(value)}
    if isinstance(value, bytes):
        try:
            return {"py/bytes": value.decode()}  # as text, so that redaction sees it
        except UnicodeDecodeError:
            return {"py/base64": b64encode(value).decode()}
    if isinstance(value, _REAL["datetime"]):
        return {"py/datetime": value.isoformat(), **_zone(value), **_frozen(value, "datetime")}
    if isinstance(value, dt.time):
        return {"py/time": value.isoformat(), **_zone(value)}
    if isinstance(value, _REAL["date"]):
        return {"py/date": value.isoformat(), **_frozen(value, "date")}
    if isinstance(value, dt.timedelta):
        seconds = f"{value.seconds}.{value.microseconds:06}"
        return {"py/timedelta": f"{value.days} days {seconds} seconds"}
    if isinstance(value, Decimal):
        return {"py/decimal": str(value)}
    if isinstance(value, UUID):
        return {"py/uuid": str(value)}
    if isinstance(value, Path):
        return {"py/path": value.as_posix()}
    if isinstance(value, PurePath):
        return {"py/posixpath" if isinstance(value, PurePosixPath) else "py/ntpath": str(value)}
    return None


def read(tag: str, stored: Json) -> object:
    text = stored[tag]
    if not isinstance(text, str):
        raise ValueError(f"`{tag}` must be text in quotes")
    if "[REDACTED" in text and tag not in _ANY_TEXT:
        return text
    is_frozen = "frozen" in stored and tag.removeprefix("py/") in _REAL
    reader = getattr(dt, tag.removeprefix("py/")).fromisoformat if is_frozen else READERS[tag]
    try:
        value = reader(text)
    except ArithmeticError:  # Decimal's has no message.
        raise ValueError(f"`{tag}` can't be {text!r}") from None
    return _in_zone(value, stored) if len(stored) > 1 + is_frozen else value


def _frozen(value: object, name: str) -> Json:
    return {} if type(value) is _REAL[name] else {"frozen": True}


def _zone(value: dt.datetime | dt.time) -> Json:
    """What the offset does not say. It shows in a `repr`, which an agent may send to its model."""
    zone, offset = value.tzinfo, value.utcoffset()
    details: Json = {"fold": 1} if value.fold else {}
    if isinstance(zone, ZoneInfo) and zone.key:
        details["zone"] = zone.key
    elif type(zone).__module__.startswith("pydantic_core"):
        details["parsed_by"] = "pydantic"
    elif isinstance(zone, dt.timezone) and repr(zone) != repr(
        dt.timezone(offset or dt.timedelta())
    ):
        details["zone_name"] = zone.tzname(None)
    return details


def _in_zone(value: Any, details: Json) -> object:
    zone = value.tzinfo
    if "zone" in details:
        zone = ZoneInfo(details["zone"])
    elif "zone_name" in details:
        zone = dt.timezone(value.utcoffset(), details["zone_name"])
    elif "parsed_by" in details and (core := sys.modules.get("pydantic_core")):
        zone = core.TzInfo(value.utcoffset().total_seconds())
    return value.replace(tzinfo=zone, fold=details.get("fold", 0))


def _duration(text: str) -> dt.timedelta:
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not in the form '0 days 1.500000 seconds'")
    return dt.timedelta(*map(int, match.groups()))


_ANY_TEXT: dict[str, Callable[[str], object]] = {
    "py/bytes": str.encode,
    "py/path": lambda text: Path(text),
    "py/posixpath": PurePosixPath,
    "py/ntpath": PureWindowsPath,
}
READERS: dict[str, Callable[[str], object]] = _ANY_TEXT | {
    "py/float": float,
    "py/base64": lambda text: b64decode(text, validate=True),
    "py/datetime": _REAL["datetime"].fromisoformat,
    "py/date": _REAL["date"].fromisoformat,
    "py/time": lambda text: dt.time.fromisoformat(text),
    "py/timedelta": _duration,
    "py/decimal": Decimal,
    "py/uuid": UUID,
}
