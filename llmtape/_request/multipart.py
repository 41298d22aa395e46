"""Reads a multipart form into fields, with a stand-in for each file."""

import re
from typing import Any

from llmtape._request.blobs import shrink, stand_in

_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)
_NAME = re.compile(rb'; *name="([^"]*)"', re.IGNORECASE)
_FILENAME = re.compile(rb"; *filename\*?=", re.IGNORECASE)


def read_form(content_type: str, content: bytes) -> dict[str, Any] | None:
    """The fields by name, a repeated one as a list. None if `content` is no whole form."""
    boundary = _BOUNDARY.search(content_type)
    if not boundary:
        return None
    delimiter = b"\r\n--" + boundary[1].encode()
    if not content.startswith(delimiter[2:]):
        return None
    fields: dict[str, list[str]] = {}
    start = len(delimiter) - 2
    while not content.startswith(b"--", start):
        end = content.find(delimiter, start)
        head_end = content.find(b"\r\n\r\n", start, end)
        if end < 0 or head_end < 0:
            return None
        head, data = content[start:head_end], memoryview(content)[head_end + 4 : end]
        name = _NAME.search(head)
        is_file = not name or _FILENAME.search(head)
        value = stand_in(data) if is_file else shrink(_text(data))
        fields.setdefault(_text(name[1]) if name else "", []).append(value)
        start = end + len(delimiter)
    return {name: items[0] if len(items) == 1 else items for name, items in sorted(fields.items())}


def _text(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "surrogateescape")
