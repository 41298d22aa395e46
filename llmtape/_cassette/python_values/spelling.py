"""A stored value in Python's spelling, for people to read. It needs none of the value's classes."""

from typing import Any
from urllib.parse import unquote_plus

from llmtape._cassette.python_values.reader import CLASS, KEY, TAGS, TUPLE

_WIDTH = 88


def spelled(stored: Any, indent: str = "") -> str:
    if type(stored) is list:
        return _bracketed("[", [("", item) for item in stored], "]", indent)
    if type(stored) is not dict:
        return repr(stored)
    if CLASS in stored:
        return _object(stored, indent)
    if type(stored.get(TUPLE)) is list:
        items = [("", item) for item in stored[TUPLE]]
        return _bracketed("(", items, ",)" if len(items) == 1 else ")", indent)
    if tag := next((name for name in stored if name in TAGS), None):
        kind = tag.removeprefix("py/")
        return str(stored[tag]) if kind == "float" else f"{kind}({stored[tag]!r})"
    keys = (name.removeprefix(KEY) if name.startswith(KEY) else repr(name) for name in stored)
    items = [(f"{key}: ", item) for key, item in zip(keys, stored.values(), strict=True)]
    return _bracketed("{", items, "}", indent)


def spelled_tool_call(url: str, body: Any) -> str:
    arguments = body.get("arguments") if type(body) is dict else None
    return _call(tool_name(url), arguments if type(arguments) is dict else {}, "")


def tool_name(url: str) -> str:
    return unquote_plus(url.partition("/")[2])


def _call(name: str, arguments: dict[str, Any], indent: str) -> str:
    items = [("" if key.isdecimal() else f"{key}=", item) for key, item in arguments.items()]
    return _bracketed(f"{name}(", items, ")", indent)


def _object(stored: dict[str, Any], indent: str) -> str:
    name = str(stored[CLASS]).rpartition(":")[2]
    fields = {key: item for key, item in stored.items() if key not in (CLASS, "py/unset")}
    if fields.keys() == {"py/member"}:
        return f"{name}.{fields['py/member']}"
    args, attributes = fields.pop("py/args", []), fields.pop("py/attributes", {})
    if type(args) is list and type(attributes) is dict:
        fields = {str(place): item for place, item in enumerate(args)} | fields | attributes
    return _call(name, fields, indent)


def _bracketed(opening: str, items: list[tuple[str, Any]], closing: str, indent: str) -> str:
    inner = indent + "  "
    parts = [label + spelled(item, inner) for label, item in items]
    line = opening + ", ".join(parts) + closing
    if not parts or (len(indent + line) <= _WIDTH and "\n" not in line):
        return line
    return "".join([opening, *(f"\n{inner}{part}," for part in parts), f"\n{indent}{closing[-1]}"])
