"""AWS's binary event stream, in which Bedrock wraps Anthropic's events."""

import base64
import json
import struct
import zlib
from collections.abc import Iterator

CONTENT_TYPE = "application/vnd.amazon.eventstream"

_LENGTHS = struct.Struct(">II")  # of the whole frame, and of its headers
_PRELUDE = 12  # the two lengths and their checksum
_CHECKSUM = 4
_STRING = 7  # the type of a header's value
_HEADERS = b"".join(
    bytes([len(name)]) + name + struct.pack(">BH", _STRING, len(value)) + value
    for name, value in [
        (b":event-type", b"chunk"),
        (b":content-type", b"application/json"),
        (b":message-type", b"event"),
    ]
)


def frame(data: bytes) -> bytes:
    payload = json.dumps({"bytes": base64.b64encode(data).decode()}).encode()
    size = _PRELUDE + len(_HEADERS) + len(payload) + _CHECKSUM
    return _checked(_checked(_LENGTHS.pack(size, len(_HEADERS))) + _HEADERS + payload)


def unframe(content: bytes) -> Iterator[bytes]:
    """The data of each chunk, up to the first frame that is not a whole chunk."""
    start = 0
    while start + _PRELUDE <= len(content):
        size, headers = _LENGTHS.unpack_from(content, start)
        payload = content[start : start + size][_PRELUDE + headers : -_CHECKSUM]
        try:
            yield base64.b64decode(json.loads(payload)["bytes"])
        except (ValueError, KeyError, TypeError):
            return
        start += size


def _checked(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
