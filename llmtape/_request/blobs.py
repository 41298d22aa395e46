"""Stand-ins, of size and digest, for data that nobody reads in a cassette: base64 and uploads."""

import re
import string
from hashlib import sha256
from typing import Any

from llmtape._request.request import map_texts

_LARGE = 1024  # characters
_OPENING = "<llmtape:"
_DATA_URL = re.compile(r"data:[\w/+.;=-]{0,200};base64,")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]+={0,2}")
_FIRST_LINE = re.compile(r"[A-Za-z0-9+/]{76}\n")  # of `base64.encodebytes`
_LINES = re.compile(r"[A-Za-z0-9+/\n]+={0,2}\n?")
_STAND_IN = re.compile(rf"(?:{_DATA_URL.pattern})?{_OPENING}")

_STRIDE = 8
_ALPHABET = (string.ascii_letters + string.digits + "+/_-=\\").encode()
_IN_ALPHABET = bytes(byte in _ALPHABET for byte in range(256))
_SAMPLED_RUN = b"\1" * (_LARGE // _STRIDE)
_RAW_OPENING = _OPENING.encode()
_BOUNDARY = re.compile(r'boundary="?([^";]+)', re.IGNORECASE)
_NAME = re.compile(rb'; *name="([^"]*)"', re.IGNORECASE)
_FILENAME = re.compile(rb"; *filename\*?=", re.IGNORECASE)


def stand_in(data: bytes | memoryview, kind: str = "file") -> str:
    return f"{_OPENING}{kind} {len(data)} bytes sha256:{sha256(data).hexdigest()}>"


def is_stand_in(text: str) -> bool:
    return _STAND_IN.match(text) is not None


def is_blob(text: str) -> bool:
    """Whether it is large base64, or stands in for some."""
    return _shrink_text(text, "") != text


def may_hold_blob(raw: bytes) -> bool:
    """Whether `shrink` could change JSON that has no needless escapes. Never wrongly false."""
    if len(raw) > _LARGE and _SAMPLED_RUN in raw[::_STRIDE].translate(_IN_ALPHABET):
        return True
    return b"<" in raw and _RAW_OPENING in raw


def shrink(value: Any) -> Any:
    """A copy of a JSON value, with stand-ins for large base64."""
    return map_texts(value, _shrink_text)


def _shrink_text(text: str, field: str) -> str:
    if is_stand_in(text):  # the user's own text, which must not equal the real stand-in
        return stand_in(text.encode(errors="surrogatepass"), "text")
    if len(text) < _LARGE:
        return text
    start = url.end() if (url := _DATA_URL.match(text)) else 0
    alphabet = _LINES if _FIRST_LINE.match(text, start) else _BASE64
    if len(text) - start < _LARGE or not alphabet.fullmatch(text, start):
        return text
    return text[:start] + stand_in(memoryview(text.encode())[start:], "base64")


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
