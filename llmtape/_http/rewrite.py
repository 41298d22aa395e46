"""Rewrites the text in JSON and in answers, also where a string holds JSON or events split text."""

import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from llmtape._errors import CassetteError
from llmtape._http.framing import AWS, Event, compact
from llmtape._http.messages import Answer

# Where a text lies: the names of the fields around it, outermost first, and these marks.
Place = tuple[str, ...]
ITEM = "[item]"  # an item of a list
HELD = "[held]"  # what follows is inside JSON that a string holds
NAME = "[name]"  # the name of a field
OTHER = "[other]"  # no string: a number, or binary data
_ANY_FLOAT = " "  # Only its place can make a float a secret, so a vector takes one look.
MAX_DEPTH = 200
TOO_DEEP = f"values are nested deeper than the limit of {MAX_DEPTH} levels"

_OPENING = re.compile(r'\s*(?:(?P<object>(?:\[\s*)*\{\s*")|[\["])')
# The closing quote is optional because a token limit can cut tool arguments short.
_LITERAL = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"?', re.DOTALL)
_COLON = re.compile(r"\s*:")
_ESCAPE = re.compile(
    r'\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]'
)
# Fields that hold a tool call's arguments as an object. These arrive whole.
ARGUMENTS = frozenset({"args", "arguments", "input"})
_LABELS = frozenset({"type", "id", "role", "name", "format"})  # repeated, not continued
# Streamed text that is not called `text` and lies in no `delta`, by the place of its field.
_CONTINUED = {
    (): ("response", "thinking", "generation", "outputText", "completion"),  # Ollama, `invoke`
    ("message",): ("content", "thinking"),  # Ollama's chat
    ("tool_call_delta",): ("parameters",),  # Cohere's first API
}


class Splice(NamedTuple):
    """`text` goes in the place of what lies between `start` and `end`."""

    start: int
    end: int
    text: str


# Returns edits that are in order and don't overlap.
Finder = Callable[[str, Place], list[Splice]]


def field_names(place: Place) -> list[str]:
    return [name for name in place if name not in (ITEM, HELD, NAME, OTHER)]


def holds_json(text: str) -> bool:
    opening = _OPENING.match(text)
    if not opening or opening["object"]:
        return bool(opening)
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def unescape(literal: str) -> str:
    return _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), literal)


def find_edits(text: str, place: Place, find: Finder) -> list[Splice]:
    """What `find` wants changed. It sees held JSON string by string, free of escapes."""
    edits = find(text, place)
    if not holds_json(text) or (edits and edits[0][:2] == (0, len(text))):
        return edits
    return list(_held_edits(text, (*place, HELD), find))


def apply_edits(text: str, edits: Iterable[Splice]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end, replacement in edits:
        pieces += text[done:start], replacement
        done = end
    return "".join([*pieces, text[done:]]) if pieces else text


def rewrite_text(text: str, find: Finder, place: Place = ()) -> str:
    return apply_edits(text, find_edits(text, place, find))


def rewrite_value(value: Any, find: Finder, place: Place = ()) -> Any:
    """A copy of a JSON value, with the edits made."""
    if isinstance(value, str):
        return rewrite_text(value, find, place)
    if isinstance(value, dict):
        return rewrite_fields(
            {name: rewrite_value(item, find, (*place, name)) for name, item in value.items()},
            find,
            place,
        )
    if isinstance(value, list):
        place = (*place, ITEM)
        if value and type(value[0]) is float and not find(_ANY_FLOAT, (*place, OTHER)):
            return [v if type(v) is float else rewrite_value(v, find, place) for v in value]
        return [rewrite_value(item, find, place) for item in value]
    if type(value) is float and (edits := find(_ANY_FLOAT, (*place, OTHER))):
        return edits[0].text
    if type(value) is int and (edits := find(str(value), (*place, OTHER))):
        text = apply_edits(str(value), edits)
        return int(text) if text.isdecimal() else text
    return value


def rewrite_fields(fields: dict[str, Any], find: Finder, place: Place) -> dict[str, Any]:
    """Edit the names of fields. Names that become equal are numbered, so no value is lost."""
    place = (*place, NAME)
    if not any(find(name, place) for name in fields):
        return fields
    names = {name: apply_edits(name, find(name, place)) for name in fields}
    taken = {name for name, new in names.items() if name == new}
    for name in sorted(names.keys() - taken):
        new, number = names[name], 1
        while names[name] in taken:
            number += 1
            names[name] = f"{new} {number}"
        taken.add(names[name])
    return {names[name]: value for name, value in fields.items()}


def _held_edits(text: str, place: Place, find: Finder) -> Iterator[Splice]:
    done, previous = 0, ITEM
    for literal in _LITERAL.finditer(text):
        between = text[done : literal.start()]
        yield from _shifted(find(between, (*place, OTHER)), done)
        name = previous if between.strip(" \n\r\t") == ":" else ITEM
        name = NAME if name == ITEM and _COLON.match(text, literal.end()) else name
        previous = unescape(literal[1])
        if edits := find_edits(previous, (*place, name), find):
            yield from _shifted(_escaped(edits, literal[1]), literal.start(1))
        done = literal.end()
    yield from _shifted(find(text[done:], (*place, OTHER)), done)


def _shifted(edits: Iterable[Splice], offset: int) -> Iterator[Splice]:
    return (Splice(start + offset, end + offset, text) for start, end, text in edits)


def _escaped(edits: list[Splice], literal: str) -> Iterator[Splice]:
    """Turn edits to a literal's value into edits to its spelling."""
    escapes = list(_ESCAPE.finditer(literal))
    extra = [0, *accumulate(len(escape[0]) - 1 for escape in escapes)]
    positions = [escape.start() - before for escape, before in zip(escapes, extra, strict=False)]
    for start, end, text in edits:
        yield Splice(
            start + extra[bisect_left(positions, start)],
            end + extra[bisect_left(positions, end)],
            json.dumps(text, ensure_ascii=False)[1:-1],
        )


class _Piece(NamedTuple):
    """A string that a later event may continue."""

    holder: dict[str, Any]
    name: str


_Channels = dict[tuple[Place, tuple[Any, ...]], list[_Piece]]


def rewrite(answer: Answer, find: Finder) -> bytes:
    """The answer's content with the edits made. An event with no edit keeps its bytes."""
    with within_depth():
        if answer.framing.is_stream:
            return _rewrite_stream(answer, find)
        try:
            text = answer.content.decode()
        except UnicodeDecodeError:
            return _rewrite_other(answer.content, find)
        if answer.is_file or (value := parse_container(text)) is None:
            return rewrite_text(text, find).encode()
        rewritten = rewrite_value(value, find)
        if rewritten == value:
            return answer.content
        edited = rewrite_text(text, find)  # keeps the spacing, which a later request may quote
        return (edited if parse_container(edited) == rewritten else compact(rewritten)).encode()


@contextmanager
def within_depth() -> Iterator[None]:
    """Around a walk over JSON from outside, which Python gives up only far past our limit."""
    try:
        yield
    except RecursionError:
        raise CassetteError(f"This can't be stored: its {TOO_DEEP}.") from None


def parse_container(text: str | bytes) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict | list) else None


def _rewrite_other(content: bytes, find: Finder) -> bytes:
    text = rewrite_text(content.decode(errors="surrogateescape"), find, (OTHER,))
    return text.encode(errors="surrogateescape")


def _rewrite_stream(answer: Answer, find: Finder) -> bytes:
    framing = answer.framing
    events = framing.events(answer.content)
    said = {at: {"text": events[at].data or ""} for at in _plain_chunks(answer, events)}
    if edits := find_edits("".join(each["text"] for each in said.values()), ("text",), find):
        _spread(edits, [_Piece(each, "text") for each in said.values()])
    others = ["" if at in said else event.data or "" for at, event in enumerate(events)]
    texts = _rewrite_events(others, find)
    for at, each in said.items():
        texts[at] = each["text"]
    return b"".join(
        framing.with_data(event, data, lambda labels: rewrite_text(labels, find, (OTHER,)))
        if event.data
        else _rewrite_other(event.raw, find)
        for event, data in zip(events, texts, strict=True)
    )


def _plain_chunks(answer: Answer, events: list[Event]) -> list[int]:
    """The places of the chunks of a Bedrock agent, which hold its words with no JSON around."""
    chunks = [at for at, event in enumerate(events) if event.name == "chunk" and event.data]
    is_plain = answer.framing is AWS and (
        "x-amzn-bedrock-agent-content-type" in answer.headers
        or any(parse_container(events[at].data or "") is None for at in chunks)
    )
    return chunks if is_plain else []


def _rewrite_events(texts: list[str], find: Finder) -> list[str]:
    find = lru_cache(maxsize=256)(find)  # events repeat most of their strings
    events = [parse_container(text) for text in texts]
    channels: _Channels = defaultdict(list)
    copies = []
    for event in events:
        kind = (
            str(event.get("type") or event.get("event_type")) if isinstance(event, dict) else None
        )
        copies.append(_collect(event, (), (kind,), channels, find))
    for (place, (kind, *_)), pieces in channels.items():
        if kind and "_arguments" in kind:  # Only the event's type says that these are a tool's.
            place = ("arguments", *place)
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
    return name.endswith(("index", "Index")) or name in ("thought", "jsonPath", "item_id")


def _is_continued(place: Place, name: str) -> bool:
    if place[:1] == ("trace",):  # Each of an agent's traces is whole.
        return False
    if name in ("delta", "text", "stringValue") or name in _CONTINUED.get(place, ()):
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
