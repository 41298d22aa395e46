"""Rewrites the text in an answer of any provider, also where a stream splits it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from llmtape._http.edits import (
    ITEM,
    OTHER,
    Finder,
    Place,
    Splice,
    apply_edits,
    find_edits,
    rewrite_fields,
    rewrite_text,
    rewrite_value,
)
from llmtape._http.framing import Framing, compact
from llmtape._http.messages import Answer

# Fields that hold a tool call's arguments as an object. These arrive whole.
ARGUMENTS = frozenset({"args", "arguments", "input"})
_LABELS = frozenset({"type", "id", "role", "name", "format"})  # repeated, not continued


class _Piece(NamedTuple):
    """A string that a later event may continue."""

    holder: dict[str, Any]
    name: str


_Channels = dict[tuple[Place, tuple[Any, ...]], list[_Piece]]


def rewrite(answer: Answer, find: Finder) -> bytes:
    """The answer's content with the edits made. An event with no edit keeps its bytes."""
    if answer.framing.is_stream:
        return _rewrite_stream(answer.content, answer.framing, find)
    try:
        text = answer.content.decode()
    except UnicodeDecodeError:
        return _rewrite_other(answer.content, find)
    if (value := _parse(text)) is None:
        return rewrite_text(text, find).encode()
    rewritten = rewrite_value(value, find)
    return answer.content if rewritten == value else compact(rewritten).encode()


def _parse(text: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict | list) else None


def _rewrite_other(content: bytes, find: Finder) -> bytes:
    text = rewrite_text(content.decode(errors="surrogateescape"), find, (OTHER,))
    return text.encode(errors="surrogateescape")


def _rewrite_stream(content: bytes, framing: Framing, find: Finder) -> bytes:
    events = framing.events(content)
    texts = _rewrite_events([event.data or "" for event in events], find)
    return b"".join(
        framing.with_data(event, data, lambda labels: rewrite_text(labels, find, (OTHER,)))
        if event.data
        else _rewrite_other(event.raw, find)
        for event, data in zip(events, texts, strict=True)
    )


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
        rewrite_text(text, find) if event is None else text if copy == event else compact(copy)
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


def _spread(edits: list[Splice], pieces: list[_Piece]) -> None:
    """Make edits to the joined text. A replacement goes where the text it replaces began."""
    pending, start = edits[::-1], 0
    for number, (holder, name) in enumerate(pieces, 1):
        text = holder[name]
        holder[name] = apply_edits(text, _take(pending, start, len(text), number == len(pieces)))
        start += len(text)


def _take(pending: list[Splice], offset: int, length: int, is_last: bool) -> Iterator[Splice]:
    while pending and (pending[-1].start < offset + length or is_last):
        start, end, text = pending.pop()
        yield Splice(start - offset, min(end - offset, length), text)
        if end > offset + length:
            pending.append(Splice(offset + length, end, ""))
            return
