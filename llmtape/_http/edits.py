"""Edits to the strings of a JSON value, and to JSON held in those strings."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple


class Splice(NamedTuple):
    """`text` goes in the place of what lies between `start` and `end`."""

    start: int
    end: int
    text: str


# Where a text lies: the names of the fields around it, outermost first, and these marks.
Place = tuple[str, ...]
ITEM = "[item]"  # an item of a list
HELD = "[held]"  # what follows is inside JSON that a string holds
OTHER = "[other]"  # no string value: a field's name, a number or binary data

# Returns edits that are in order and don't overlap.
Finder = Callable[[str, Place], list[Splice]]

_OPENING = re.compile(r'\s*(?:(?P<object>(?:\[\s*)*\{\s*")|[\["])')
# The closing quote is optional because a token limit can cut tool arguments short.
_LITERAL = re.compile(r'"([^"\\]*(?:\\.[^"\\]*)*)"?', re.DOTALL)
_ESCAPE = re.compile(
    r'\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]'
)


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
        return [item if type(item) is float else rewrite_value(item, find, place) for item in value]
    if type(value) is int and (edits := find(str(value), (*place, OTHER))):
        text = apply_edits(str(value), edits)
        return int(text) if text.isdecimal() else text
    return value


def rewrite_fields(fields: dict[str, Any], find: Finder, place: Place) -> dict[str, Any]:
    """Splice the names of fields. Names that become equal are numbered, so no value is lost."""
    place = (*place, OTHER)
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
