"""How a body divides into events, and how events make up a body."""

import base64
import json
import re
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple


class Event(NamedTuple):
    name: str | None
    data: str | None  # None for a block that has none, such as a comment
    raw: bytes  # the block as it arrived
    is_error: bool = False  # the framing itself marks it as one


class Framing:
    """A whole body, such as JSON, which is one event. The framings of streams build on it."""

    content_type = "application/json"
    is_stream = False

    def split(self, content: bytes) -> list[bytes]:
        """One block for each event. The blocks add up to `content`."""
        return [content]

    def read(self, block: bytes) -> Event:
        return Event(None, _text(block), block)

    def write(self, data: str, name: str | None = None) -> bytes:
        return _bytes(data)

    def with_data(self, event: Event, data: str, edit_labels: Callable[[str], str]) -> bytes:
        """The event's block, with other data. `edit_labels` may change the text around that."""
        return event.raw if data == event.data else self.write(data, event.name)

    def events(self, content: bytes) -> list[Event]:
        return list(map(self.read, self.split(content)))


class _JsonLines(Framing):
    content_type = "application/x-ndjson"
    is_stream = True

    def split(self, content: bytes) -> list[bytes]:
        return content.splitlines(keepends=True)

    def read(self, block: bytes) -> Event:
        return Event(None, _text(block).rstrip("\r\n"), block)

    def write(self, data: str, name: str | None = None) -> bytes:
        return _bytes(f"{data}\n")


class _ServerSentEvents(Framing):
    content_type = "text/event-stream; charset=utf-8"
    is_stream = True
    _LINE_END = re.compile(r"\r\n|\r|\n")
    _BLANK_LINE = re.compile(rb"\r?\n\n|\r?\n\r\n?|\r\r\n?")
    _USUAL_BLANK_LINE = re.compile(rb"\n\n")  # many times faster

    def split(self, content: bytes) -> list[bytes]:
        blank_line = self._BLANK_LINE if b"\r" in content else self._USUAL_BLANK_LINE
        return _cut(content, [blank.end() for blank in blank_line.finditer(content)])

    def read(self, block: bytes) -> Event:
        name, data = None, []
        for line in self._LINE_END.split(_text(block)):
            field, _, value = line.partition(":")
            if field == "event":
                name = value.removeprefix(" ")
            elif field == "data":
                data.append(value.removeprefix(" "))
        return Event(name, "\n".join(data) if data else None, block, name == "error")

    def write(self, data: str, name: str | None = None) -> bytes:
        head = f"event: {name}\n" if name is not None else ""
        return _bytes(head + "".join(f"data: {line}\n" for line in data.split("\n")) + "\n")

    def with_data(self, event: Event, data: str, edit_labels: Callable[[str], str]) -> bytes:
        before, found, after = _text(event.raw).rpartition(event.data or "")
        if found:
            return _bytes(edit_labels(before) + data + after)
        # The data spans several lines.
        return _bytes(edit_labels(after)) if data == event.data else self.write(data, event.name)


class _AwsEventStream(Framing):
    """Binary frames around JSON. A `chunk` holds the model's own event, in base64 under `bytes`."""

    content_type = "application/vnd.amazon.eventstream"
    is_stream = True
    _LENGTHS = struct.Struct(">II")  # of the whole frame, and of its headers
    _START, _END = 12, 4  # bytes: those lengths with their checksum, and the frame's checksum
    _TEXT_HEADER = rb"(?s):(%b)\x07\0(.)"  # its name, the type "text", and the text's length

    def split(self, content: bytes) -> list[bytes]:
        ends = [0]
        while length := self._lengths(content, ends[-1])[0]:
            ends.append(ends[-1] + length)
        return _cut(content, ends)

    def read(self, block: bytes) -> Event:
        if not self._lengths(block, 0)[0]:
            return Event(None, None, block)
        headers, data, _ = self._open(block)
        name = self._header(headers, b"event-type|exception-type|error-code")
        is_error = self._header(headers, b"message-type") in ("exception", "error")
        return Event(name, data, block, is_error)

    def write(self, data: str, name: str | None = None) -> bytes:
        """With no name, a `chunk` that holds the data in base64."""
        headers = self.write_headers(self.usual_headers("event", name or "chunk"))
        return self._wrapped(headers, data, None if name else {})

    def with_data(self, event: Event, data: str, edit_labels: Callable[[str], str]) -> bytes:
        headers, _, wrapper = self._open(event.raw)
        edited = wrapper
        if wrapper and wrapper.keys() - {"bytes", "p"}:  # such as the sources that an agent cites
            with suppress(ValueError):
                edited = json.loads(edit_labels(compact(wrapper | {"bytes": ""})))
                edited["bytes"] = wrapper["bytes"]
        is_same = data == event.data and edited == wrapper
        return event.raw if is_same else self._wrapped(headers, data, edited)

    def frame(self, headers: bytes, payload: bytes) -> bytes:
        length = self._START + len(headers) + len(payload) + self._END
        start = _with_checksum(self._LENGTHS.pack(length, len(headers)))
        return _with_checksum(start + headers + payload)

    def unframe(self, frame: bytes) -> tuple[bytes, bytes]:
        """The headers and the payload."""
        middle = self._START + self._lengths(frame, 0)[1]
        return frame[self._START : middle], frame[middle : -self._END]

    def usual_headers(self, kind: str, name: str) -> dict[str, str]:
        """Of an `event` or an `exception`, in Bedrock's order."""
        return {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}

    def write_headers(self, headers: dict[str, str]) -> bytes:
        """Raises OverflowError if a name or a value is too long."""
        return b"".join(
            _sized(name.encode(), 1) + b"\x07" + _sized(value.encode(), 2)
            for name, value in headers.items()
        )

    def read_headers(self, data: bytes) -> dict[str, str]:
        """Raises ValueError unless all are text, as Bedrock's are."""
        headers = {}
        while data:
            name, data = data[1 : 1 + data[0]], data[1 + data[0] :]
            if not data.startswith(b"\x07"):
                raise ValueError("a header is not text")
            end = 3 + int.from_bytes(data[1:3], "big")
            headers[name.decode()], data = data[3:end].decode(), data[end:]
        return headers

    def _lengths(self, content: bytes, start: int) -> tuple[int, int]:
        """Zeros, unless a whole frame starts here."""
        room, overhead = len(content) - start, self._START + self._END
        frame, headers = self._LENGTHS.unpack_from(content, start) if room >= overhead else (0, 0)
        return (frame, headers) if overhead + headers <= frame <= room else (0, 0)

    def _header(self, headers: bytes, names: bytes) -> str | None:
        found = re.search(self._TEXT_HEADER % names, headers)
        return _text(headers[found.end() :][: ord(found[2])]) if found else None

    def _open(self, frame: bytes) -> tuple[bytes, str, dict[str, object] | None]:
        """The headers, the data, and the JSON that holds the data in base64 if any does."""
        headers, payload = self.unframe(frame)
        if b'"bytes"' in payload:
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                wrapper = json.loads(payload)
                return headers, _text(base64.b64decode(wrapper["bytes"])), wrapper
        return headers, _text(payload), None

    def _wrapped(self, headers: bytes, data: str, wrapper: dict[str, object] | None) -> bytes:
        payload = _bytes(data)
        if wrapper is not None:
            payload = compact(wrapper | {"bytes": base64.b64encode(payload).decode()}).encode()
        return self.frame(headers, payload)


WHOLE, JSON_LINES, SSE, AWS = Framing(), _JsonLines(), _ServerSentEvents(), _AwsEventStream()
_STREAMS = {each.content_type.partition(";")[0]: each for each in (JSON_LINES, SSE, AWS)}
_STREAMS["application/stream+json"] = JSON_LINES  # Cohere's


def framing_for(media_type: str) -> Framing:
    return _STREAMS.get(media_type, WHOLE)


def compact(value: object) -> str:
    """JSON as providers send it."""
    return json.dumps(value, separators=(",", ":"))


def _cut(content: bytes, places: list[int]) -> list[bytes]:
    ranges = pairwise([0, *places, len(content)])
    return [content[start:end] for start, end in ranges if start < end]


def _sized(data: bytes, width: int) -> bytes:
    return len(data).to_bytes(width, "big") + data


def _with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4, "big")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
