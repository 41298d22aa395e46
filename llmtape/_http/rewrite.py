"""Rewrites the text in an answer of any provider, also where a stream splits it."""

import base64
import json
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from llmtape._http import sse
from llmtape._http.answer import Answer
from llmtape._http.edits import (
    ITEM,
    OTHER,
    Edit,
    Finder,
    Place,
    apply_edits,
    find_edits,
    rewrite_fields,
    rewrite_text,
    rewrite_value,
)

# Fields that hold a tool call's arguments as an object. These arrive whole.
ARGUMENTS = frozenset({"args", "arguments", "input"})
_LABELS = frozenset({"type", "id", "role", "name", "format"})  # repeated, not continued
_PRELUDE = struct.Struct(">II")  # of an AWS frame: its length, and that of its headers


class _Piece(NamedTuple):
    """A string that a later event may continue."""

    holder: dict[str, Any]
    name: str


_Channels = dict[tuple[Place, tuple[Any, ...]], list[_Piece]]


def rewrite(answer: Answer, find: Finder) -> bytes:
    """The answer's content with the edits made. An event with no edit keeps its bytes."""
    if answer.is_event_stream:
        return _rewrite_sse(answer.content, find)
    if is_aws_stream(answer):
        return _rewrite_frames(answer.content, find)
    try:
        text = answer.content.decode()
    except UnicodeDecodeError:
        text = answer.content.decode(errors="surrogateescape")
        return rewrite_text(text, find, (OTHER,)).encode(errors="surrogateescape")
    if (value := _parse(text)) is None:
        return rewrite_text(text, find).encode()
    rewritten = rewrite_value(value, find)
    return answer.content if rewritten == value else _dump(rewritten).encode()


def is_aws_stream(answer: Answer) -> bool:
    return answer.headers.get("content-type", "").startswith("application/vnd.amazon.eventstream")


def _parse(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict | list) else None


def _dump(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _rewrite_sse(content: bytes, find: Finder) -> bytes:
    events = sse.parse(content)
    blocks = []
    texts = _rewrite_events([event.data or "" for event in events], find)
    for event, data in zip(events, texts, strict=True):
        before, found, after = event.raw.rpartition(event.data or event.raw)
        if event.data and found:
            block = rewrite_text(before, find, (OTHER,)) + data + after
        elif event.data and data != event.data:  # it spans several lines
            block = sse.render(data, event.name).decode(errors="surrogateescape")
        else:
            block = rewrite_text(event.raw, find, (OTHER,))
        blocks.append(block)
    return "".join(blocks).encode(errors="surrogateescape")


def _rewrite_frames(content: bytes, find: Finder) -> bytes:
    """Bedrock's frames hold JSON, whose `bytes` field, if any, is the event in base64."""
    frames, done = [], 0
    while len(content) - done >= 16:
        length, header_length = _PRELUDE.unpack_from(content, done)
        if not 16 + header_length <= length <= len(content) - done:
            break
        frame = content[done : done + length]
        frames.append((frame, frame[12 : 12 + header_length], frame[12 + header_length : -4]))
        done += length
    events = [_unwrap(payload) for _, _, payload in frames]
    texts = _rewrite_events([text for text, _ in events], find)
    rebuilt = [
        frame if new == old else _frame(headers, new, wrapper)
        for (frame, headers, _), (old, wrapper), new in zip(frames, events, texts, strict=True)
    ]
    return b"".join(rebuilt) + content[done:]


def _unwrap(payload: bytes) -> tuple[str, dict[str, Any] | None]:
    try:
        wrapper = json.loads(payload)
        return base64.b64decode(wrapper["bytes"]).decode(errors="surrogateescape"), wrapper
    except (ValueError, LookupError, TypeError):
        return payload.decode(errors="surrogateescape"), None


def _frame(headers: bytes, event: str, wrapper: dict[str, Any] | None) -> bytes:
    payload = event.encode(errors="surrogateescape")
    if wrapper is not None:
        payload = _dump({**wrapper, "bytes": base64.b64encode(payload).decode()}).encode()
    prelude = _PRELUDE.pack(16 + len(headers) + len(payload), len(headers))
    message = prelude + zlib.crc32(prelude).to_bytes(4, "big") + headers + payload
    return message + zlib.crc32(message).to_bytes(4, "big")


def _rewrite_events(texts: list[str], find: Finder) -> list[str]:
    find = lru_cache(maxsize=256)(find)  # events repeat most of their strings
    events = [_parse(text) for text in texts]
    channels: _Channels = defaultdict(list)
    copies = []
    for event in events:
        kind = str(event.get("type")) if isinstance(event, dict) else None
        copies.append(_collect(event, (), (kind,), channels, find))
    for (place, _), pieces in channels.items():
        joined = "".join(holder[name] for holder, name in pieces)
        if edits := find_edits(joined, place, find):
            _spread(edits, pieces)
    return [
        rewrite_text(text, find) if event is None else text if copy == event else _dump(copy)
        for text, event, copy in zip(texts, events, copies, strict=True)
    ]


def _collect(
    value: Any, place: Place, lane: tuple[Any, ...], channels: _Channels, find: Finder
) -> Any:
    """Copy an event, editing whole strings now and filing the pieces of others by channel.

    `lane` tells apart texts that share a place, such as two interleaved tool calls.
    """
    if isinstance(value, list):
        by_position = place[-1:] != ("parts",)  # Gemini's parts continue one another
        copies = []
        for position, item in enumerate(value):
            numbered = by_position and not (isinstance(item, dict) and "index" in item)
            item_lane = (*lane, position) if numbered and position else lane
            copies.append(_collect(item, (*place, ITEM), item_lane, channels, find))
        return copies
    if not isinstance(value, dict) or (place and place[-1] in ARGUMENTS):
        return rewrite_value(value, find, place)
    # Gemini leaves out an index of 0.
    lane += tuple(sorted((n, str(v)) for n, v in value.items() if v and _names_lane(n)))
    copy: dict[str, Any] = {}
    for name, item in rewrite_fields(value, find, place).items():
        if isinstance(item, str) and _is_continued(place, name):
            copy[name] = item
            channels[(*place, name), lane].append(_Piece(copy, name))
        else:
            copy[name] = _collect(item, (*place, name), lane, channels, find)
    return copy


def _names_lane(name: str) -> bool:
    return name.endswith(("index", "Index")) or name in ("thought", "jsonPath")


def _is_continued(place: Place, name: str) -> bool:
    if name in ("delta", "text", "stringValue"):
        return True
    return name not in _LABELS and "delta" in place


def _spread(edits: list[Edit], pieces: list[_Piece]) -> None:
    """Make edits to the joined text. A replacement goes where the text it replaces began."""
    pending, start = edits[::-1], 0
    for number, (holder, name) in enumerate(pieces, 1):
        text = holder[name]
        holder[name] = apply_edits(text, _take(pending, start, len(text), number == len(pieces)))
        start += len(text)


def _take(pending: list[Edit], offset: int, length: int, is_last: bool) -> Iterator[Edit]:
    while pending and (pending[-1].start < offset + length or is_last):
        start, end, text = pending.pop()
        yield Edit(start - offset, min(end - offset, length), text)
        if end > offset + length:
            pending.append(Edit(offset + length, end, ""))
            return
