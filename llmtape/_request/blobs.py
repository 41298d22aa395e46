"""Stand-ins, of size and digest, for data that nobody reads in a cassette."""

import re
import string
from hashlib import sha256
from typing import Any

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


def stand_in(data: bytes | memoryview, kind: str = "file") -> str:
    return f"{_OPENING}{kind} {len(data)} bytes sha256:{sha256(data).hexdigest()}>"


def is_stand_in(text: str) -> bool:
    return _STAND_IN.match(text) is not None


def may_hold_blob(raw: bytes) -> bool:
    """Whether `shrink` could change JSON that has no needless escapes. Never wrongly false."""
    if len(raw) > _LARGE and _SAMPLED_RUN in raw[::_STRIDE].translate(_IN_ALPHABET):
        return True
    return b"<" in raw and _RAW_OPENING in raw


def shrink(value: Any) -> Any:
    """A copy of a JSON value, with stand-ins for large base64."""
    if isinstance(value, str):
        return _shrink_text(value)
    if isinstance(value, dict):
        return {name: shrink(item) for name, item in value.items()}
    if isinstance(value, list):
        return [shrink(item) for item in value]
    return value


def _shrink_text(text: str) -> str:
    if is_stand_in(text):  # the user's own text, which must not equal the real stand-in
        return stand_in(text.encode(errors="surrogatepass"), "text")
    if len(text) < _LARGE:
        return text
    start = url.end() if (url := _DATA_URL.match(text)) else 0
    alphabet = _LINES if _FIRST_LINE.match(text, start) else _BASE64
    if len(text) - start < _LARGE or not alphabet.fullmatch(text, start):
        return text
    return text[:start] + stand_in(memoryview(text.encode())[start:], "base64")
