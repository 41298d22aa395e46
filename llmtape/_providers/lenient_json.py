"""Reading JSON that may have any shape. What is missing or odd reads as empty."""

import json
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


def loads(data: str | bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = as_dict(value).get(key)
    return value


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def dicts(value: Any) -> list[Json]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def string(value: Any, *keys: str) -> str:
    value = dig(value, *keys)
    return value if isinstance(value, str) else ""


def strings(value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def count(value: Any, *keys: str) -> int:
    value = dig(value, *keys)
    return value if isinstance(value, int) else 0


def text_of(content: Any, separator: str = "\n") -> str:
    """The text of a string, or of a list of content parts."""
    if isinstance(content, str):
        return content
    return separator.join(filter(None, (string(part, "text") for part in dicts(content))))


def without_fields(value: Any, is_dropped: Callable[[str], bool]) -> Any:
    """At any depth."""
    if isinstance(value, dict):
        return {k: without_fields(v, is_dropped) for k, v in value.items() if not is_dropped(k)}
    return [without_fields(v, is_dropped) for v in value] if isinstance(value, list) else value
