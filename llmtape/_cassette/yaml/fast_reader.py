"""A fast reader for the few forms of YAML that our writer uses.

It gives what `yaml.safe_load` gives, or nothing. It reports no errors: whatever it is unsure of
is left to the general reader.
"""

import json
import re
from functools import lru_cache
from typing import Any

from llmtape._http.rewrite import MAX_DEPTH

# What YAML forbids or takes for a line break, and the marks that reorder text on a screen.
NEEDS_ESCAPE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)
_SAFE_ASCII = bytes([9, 10, *range(32, 127)])
_RESERVED = frozenset(["null", "true", "false", "yes", "no", "on", "off"])
_CONSTANTS = {"null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+(?:e[-+][0-9]+)?)?")
_EXPONENT = re.compile(r"\.[0-9]+e[-+]")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")  # JSON joins a pair of these, and YAML doesn't
_FLOW_PAIR = re.compile(r'([\w.-]{1,250}): ([\w./=-]+|"[^"]*")')
_LONGEST_HEAD = 250
_scan_json = json.JSONDecoder().raw_decode


def is_plain(text: str) -> bool:
    """Whether every parser reads this as the same text without quotes, escapes aside."""
    return (
        (text[:1].isalpha() or text[:1] in ("$", "/"))
        and ": " not in text
        and " #" not in text
        and "\t" not in text
        and "\n" not in text
        and text[-1] != ":"
        and not text[-1].isspace()
        and (len(text) > 5 or text.lower() not in _RESERVED)
    )


def is_safe_text(data: bytes) -> bool:
    """Whether this is UTF-8 with no character that needs an escape."""
    unusual = data.translate(None, _SAFE_ASCII)
    if not unusual:
        return True
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return not NEEDS_ESCAPE.search(unusual.decode())


def load(data: bytes) -> dict[str, Any] | None:
    try:
        return _read_lines(data.decode().split("\n")) if is_safe_text(data) else None
    except (ValueError, LookupError):
        return None


def _read_lines(lines: list[str]) -> dict[str, Any]:
    if lines.pop() or not lines:
        raise ValueError
    lines.reverse()
    root: dict[str, Any] = {}
    # `node` is the open collection. A mapping's level is twice the column of its keys, and a
    # list's is one more than twice that of its dashes, as it may share a column with its key.
    node: Any = root
    level = 0
    parents: list[tuple[Any, int]] = []
    waiting: str | None = None  # the key whose collection starts on the next line

    while lines:
        line = lines.pop()
        start, dashes, key, value, text = (_common_line if len(line) < 64 else _line)(line)

        if waiting is not None:
            if start <= level or len(parents) + dashes > MAX_DEPTH - 3:
                raise ValueError
            parents.append((node, level))
            node[waiting] = node = [] if dashes else {}
            level, waiting = start, None
        elif start != level:
            while start < level:
                node, level = parents.pop()
            if start != level:
                raise ValueError

        if dashes:
            if len(parents) + dashes > MAX_DEPTH - 3:
                raise ValueError
            for _ in range(dashes - 1):
                parents.append((node, level))
                node.append(node := [])
                level += 4
            if key is None:
                node.append(_compound(text, level // 2 + 2, lines) if text else value)
                continue
            parents.append((node, level))
            node.append(node := {})
            level += 3

        if key is None or key in node:
            raise ValueError
        if text is None:
            waiting = key
        else:
            node[key] = _compound(text, level // 2 + 2, lines) if text else value

    if waiting is not None:
        raise ValueError
    return root


def _line(line: str) -> tuple[int, int, str | None, Any, str | None]:
    """A line's level, its number of dashes, its key, its scalar, and any text still to read.

    That text is empty after a scalar, and None after a key whose value is on the next lines.
    """
    head, colon, text = line.partition(": ")
    key = None
    if len(head) < _LONGEST_HEAD:
        if colon:
            start, dashes, key = _head(head)
        elif line[-1] == ":":
            start, dashes, key = _head(line[:-1])
            if key is not None:
                return start, dashes, key, None, None
    if key is None:
        start, dashes, text = _split(line)
    if text[0] in "[{|" or (text[0] == '"' and text[-1] == "\\"):
        return start, dashes, key, None, text
    return start, dashes, key, _scalar(text), ""


# Most short lines, such as `role: assistant`, and nearly all keys are in every cassette.
_common_line = lru_cache(maxsize=4096)(_line)


@lru_cache(maxsize=4096)
def _head(head: str) -> tuple[int, int, str | None]:
    start, dashes, key = _split(head)
    if is_plain(key):
        return start, dashes, key
    if len(key) > 1 and key[0] == key[-1] == '"' and '"' not in key[1:-1]:
        return start, dashes, _quoted(key)
    return start, dashes, None


def _split(line: str) -> tuple[int, int, str]:
    text = line.lstrip(" ")
    dashes = 0
    while text.startswith("- ", 2 * dashes):
        dashes += 1
    return 2 * (len(line) - len(text)) + bool(dashes), dashes, text[2 * dashes :]


def _scalar(text: str) -> Any:
    if text[0] == '"':
        return _quoted(text)
    if text[0] <= "9" and (number := _NUMBER.fullmatch(text)):
        return float(text) if number[1] else int(text)
    if is_plain(text):
        return text
    if text[0] == "'" and text.find("'", 1) == len(text) - 1:
        return text[1:-1]
    return _CONSTANTS[text]


def _compound(text: str, column: int, lines: list[str]) -> Any:
    """A flow collection, or text that may go on in the next lines at `column`."""
    if text[0] == "[":
        return _vector(text)
    if text[0] == "{" and text[-1] == "}":
        return _flow_mapping(text[1:-1])
    if text in ("|", "|-"):
        return _block_text(column, lines) + ("\n" if text == "|" else "")
    if text[0] == '"':
        return _quoted(_continued(text, column, lines))
    raise ValueError


def _json(text: str) -> Any:
    value, end = _scan_json(text)
    if end != len(text):
        raise ValueError
    return value


def _quoted(text: str) -> Any:
    if "\\u" in text and _SURROGATE.search(text):
        raise ValueError
    return _json(text)


def _continued(text: str, column: int, lines: list[str]) -> str:
    parts = []
    while text.endswith("\\n\\"):
        parts.append(text[:-1])
        line = lines.pop()
        text = line.lstrip(" ")
        if len(line) - len(text) != column:
            raise ValueError
    return "".join(parts) + text


def _vector(text: str) -> Any:
    if text == "[]":
        return []
    if text[1:-1].encode().translate(None, b"0123456789.e+-, "):
        raise ValueError
    if "e" in text and text.count("e") != len(_EXPONENT.findall(text)):
        raise ValueError
    return _json(text)


def _flow_mapping(text: str) -> dict[str, Any]:
    mapping = {}
    for pair in text.split(", ") if text else ():
        match = _FLOW_PAIR.fullmatch(pair)
        if not match or not is_plain(key := match[1]) or key in mapping:
            raise ValueError
        mapping[key] = _scalar(match[2])
    return mapping


def _block_text(column: int, lines: list[str]) -> str:
    indent = " " * column
    block = []
    while lines and (not lines[-1] or lines[-1].startswith(indent)):
        block.append(lines.pop()[column:])
    if not block[0] or block[0][0].isspace():
        raise ValueError
    return "\n".join(block).rstrip("\n")
