"""JSON values as YAML that reads well, and means the same in YAML 1.1 and 1.2."""

import re
from json.encoder import encode_basestring
from typing import Any

from llmtape._cassette.format_error import FormatError
from llmtape._cassette.yaml.fast_reader import NEEDS_ESCAPE, is_plain
from llmtape._http.rewrite import MAX_DEPTH, TOO_DEEP

_PROSE_WIDTH = 80
_LONGEST_SIMPLE_KEY = 250  # parsers look at most 1,024 bytes ahead for a key's colon
_PLAIN_IN_FLOW = re.compile(r"[\w./=-]+")
_SPACE_AT_LINE_END = re.compile(r"[^\S\n]$", re.MULTILINE)
_LEADING_SPACE = re.compile(r"\A\s")
_LINE = re.compile(r"[^\n]*\n+|[^\n]+")
_NOT_FINITE = {"inf": ".inf", "-inf": "-.inf", "nan": ".nan"}


class OneLine(dict[str, Any]):
    """A mapping to write in flow style."""


def dump(document: dict[str, Any]) -> str:
    out: list[str] = []
    _write_block(document, "", "", 1, out)
    return "".join(out)


def _write_block(value: Any, lead: str, indent: str, depth: int, out: list[str]) -> None:
    """Write a mapping or a list. `lead` takes the place of `indent` on its first line."""
    if depth > MAX_DEPTH:
        raise FormatError(TOO_DEEP)
    inner = indent + "  "
    if isinstance(value, dict):
        for key, item in value.items():
            name = _key(key)
            if len(name) > _LONGEST_SIMPLE_KEY:
                name = f"? {name}\n{indent}"
            if _is_block(item):
                out.append(f"{lead}{name}:\n")
                below = inner if isinstance(item, dict) else indent
                _write_block(item, below, below, depth + 1, out)
            else:
                out.append(f"{lead}{name}: {_leaf(item, inner, depth + 1)}\n")
            lead = indent
    else:
        for item in value:
            if _is_block(item):
                _write_block(item, lead + "- ", inner, depth + 1, out)
            else:
                out.append(f"{lead}- {_leaf(item, inner, depth + 1)}\n")
            lead = indent


def _is_block(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value) and not isinstance(value, OneLine)
    return isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float}


def _leaf(value: Any, indent: str, depth: int) -> str:
    if not isinstance(value, str):
        return _flow(value, depth)
    is_prose = "\n" in value or (len(value) > _PROSE_WIDTH and " " in value)
    if not is_prose:
        return _one_line(value)
    if _fits_block(value):
        lines = value.removesuffix("\n").split("\n")
        header = "|" if value.endswith("\n") else "|-"
        return "\n".join([header, *(line and indent + line for line in lines)])
    first, *rest = (_escape(line) for line in _LINE.findall(value))
    # Parsers and formatters drop the space that starts a continued line, unless it is escaped.
    rest = [_LEADING_SPACE.sub(_code_point, line) for line in rest]
    return '"' + f"\\\n{indent}".join([first, *rest]) + '"'


def _fits_block(text: str) -> bool:
    """Block text can't escape, and editors and formatters trim the space at its edges."""
    return not (
        text[0].isspace()
        or text.endswith("\n\n")
        or _SPACE_AT_LINE_END.search(text)
        or NEEDS_ESCAPE.search(text)
    )


def _key(key: Any) -> str:
    if not isinstance(key, str):
        raise FormatError(f"the key {key!r} is not text")
    return _one_line(key)


def _one_line(text: str) -> str:
    if not NEEDS_ESCAPE.search(text):
        if is_plain(text):
            return text
        if '"' in text and not any(character in text for character in "'\n\t"):
            return f"'{text}'"
    return f'"{_escape(text)}"'


def _escape(text: str) -> str:
    return NEEDS_ESCAPE.sub(_code_point, encode_basestring(text)[1:-1])


def _code_point(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"


def _flow(value: Any, depth: int) -> str:
    if isinstance(value, float):
        return _float(value)
    if isinstance(value, str):
        return (
            value if _PLAIN_IN_FLOW.fullmatch(value) and is_plain(value) else f'"{_escape(value)}"'
        )
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return int.__repr__(value)
    if depth > MAX_DEPTH:
        raise FormatError(TOO_DEEP)
    if isinstance(value, list | tuple):
        return f"[{', '.join([_flow(item, depth + 1) for item in value])}]"
    if isinstance(value, dict):
        pairs = []
        for key, item in value.items():
            mark = "? " if len(_key(key)) > _LONGEST_SIMPLE_KEY else ""
            pairs.append(f"{mark}{_flow(key, depth)}: {_flow(item, depth + 1)}")
        return f"{{{', '.join(pairs)}}}"
    raise FormatError(f"a value of type {type(value).__name__} is not JSON")


def _float(value: float) -> str:
    text = float.__repr__(value)
    if "." in text:
        return text
    return _NOT_FINITE.get(text) or text.replace("e", ".0e")  # YAML 1.1 takes 1e-07 for text
