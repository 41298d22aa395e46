"""Reading JSON that may have any shape. What is missing or odd reads as empty."""

import json
from typing import Any

from llmtape._wire.terms import ToolCall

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


def count(value: Any, *keys: str) -> int:
    value = dig(value, *keys)
    return value if isinstance(value, int) else 0


def text_of(content: Any, separator: str = "\n") -> str:
    """The text of a string, or of a list of content parts."""
    if isinstance(content, str):
        return content
    return separator.join(filter(None, (string(part, "text") for part in dicts(content))))


def tool_call(name: str, arguments: Any, id: str) -> ToolCall:
    if isinstance(arguments, str) and isinstance(parsed := loads(arguments), dict):
        arguments = parsed
    return ToolCall(name, arguments or {}, id or None)


def narrowed(schemas: Json, names: list[str]) -> Json:
    """The schemas of the tools named, or of all if none is."""
    return {name: schemas.get(name) for name in names if name} or schemas
