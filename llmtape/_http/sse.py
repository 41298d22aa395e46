"""Server-sent events, to and from bytes."""

import re
from itertools import pairwise
from typing import NamedTuple

_LINE_END = re.compile(r"\r\n|\r|\n")
_BLANK_LINE = re.compile(rb"\r?\n\n|\r?\n\r\n?|\r\r\n?")


class Event(NamedTuple):
    name: str | None
    data: str | None  # None for a block with no data line, such as a comment
    raw: str  # the block as it arrived, with its closing blank line


def split(content: bytes) -> list[bytes]:
    """Cut a stream after each blank line. The pieces add up to `content`."""
    cuts = [0, *(blank.end() for blank in _BLANK_LINE.finditer(content)), len(content)]
    return [content[start:end] for start, end in pairwise(cuts) if start < end]


def parse(content: bytes) -> list[Event]:
    return [_parse_block(block.decode(errors="surrogateescape")) for block in split(content)]


def render(data: str, name: str | None = None) -> bytes:
    head = f"event: {name}\n" if name is not None else ""
    lines = "".join(f"data: {line}\n" for line in data.split("\n"))
    return f"{head}{lines}\n".encode(errors="surrogateescape")


def _parse_block(block: str) -> Event:
    name, data = None, []
    for line in _LINE_END.split(block):
        field, _, value = line.partition(":")
        if field == "event":
            name = value.removeprefix(" ")
        elif field == "data":
            data.append(value.removeprefix(" "))
    return Event(name, "\n".join(data) if data else None, block)
