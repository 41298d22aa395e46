"""JSON text to values and back, for the values that a cassette keeps exactly."""

import json
from math import inf
from typing import Any

from llmtape._cassette.format_error import FormatError
from llmtape._http.rewrite import MAX_DEPTH

_DEEPEST = MAX_DEPTH - 10  # leaves room for the cassette around the value
_encode = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, allow_nan=False, separators=(",", ":")
).encode


def parse(text: str) -> Any:
    """The value of `text`. Raises ValueError if it is no JSON, or would not come back the same."""
    try:
        value = json.loads(text, object_pairs_hook=_mapping, parse_constant=_refuse)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    level: list[Any] = [[value]]
    for _ in range(_DEEPEST):
        if any(inf in items or -inf in items for items in level):
            raise ValueError("a number is out of range")
        inner = [item for items in level for item in items if type(item) in (dict, list)]
        if not inner:
            return value
        level = [item.values() if type(item) is dict else item for item in inner]
    raise ValueError("nested too deeply")


def render(value: Any) -> bytes:
    try:
        return to_bytes(_encode(value))
    except ValueError:
        raise FormatError("JSON has no .inf or .nan") from None


def is_respelled(content: bytes) -> bool:
    """Whether it is JSON that `render` would write in another way, as with other spacing."""
    try:
        return render(parse(content.decode())) != content
    except ValueError:
        return False


def to_bytes(json_text: str) -> bytes:
    if not json_text.isascii():
        # httpx's iter_lines takes these for line ends, which would cut an event in two.
        for character in "\x85\u2028\u2029":
            json_text = json_text.replace(character, f"\\u{ord(character):04x}")
    return json_text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise ValueError("duplicate key")
    return mapping


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
