"""Pack an event stream: its text in one place, and each shape of event once.

Key names only guide what is grouped and what reads as text. Any stream comes back the same.
"""

import re
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count, groupby, pairwise
from typing import Any

from llmtape._cassette import json_text
from llmtape._cassette.streams.layouts import layout_for
from llmtape._cassette.streams.unpack import PADDING, WHOLE
from llmtape._http.framing import AWS, SSE, Framing

_TEXT_KEYS = frozenset(
    {"arguments", "content", "delta", "partial_json", "reasoning", "refusal", "text", "thinking"}
    | {"bytes", "completion", "generation", "input", "outputText", "response", "tool_plan"}
)
_WHOLE_KEYS = _TEXT_KEYS | {"message"}
_LABELS = ("type", "event_type", "index", "thought", "done")
_WORD = re.compile(r"[A-Za-z0-9_+/=:.-]*")
_LONGEST_WORD = 32_000  # Longer base64 stays a string of its own, which a side file can take.
_SHORTEST_RUN = 4
_FEWEST_TO_INTERLEAVE = 4  # fewer events of a shape read better each in its own place

Keys = tuple[str | int, ...]


@dataclass(slots=True, eq=False)
class _Leaf:
    parent: Any
    keys: Keys
    value: Any
    owner: tuple[Any, ...]  # the labels around it, which say what block or choice it belongs to
    position: int  # of its event
    marker: str | None = None

    def mark(self, marker: str) -> None:
        self.parent[self.keys[-1]] = self.marker = marker


@dataclass(slots=True)
class _Event:
    entry: dict[str, Any]
    leaves: list[_Leaf] = field(default_factory=list)
    outline: list[Any] = field(default_factory=list)  # all but the leaves' values


def pack(content: bytes, framing: Framing = SSE) -> dict[str, Any]:
    """Raises ValueError for a stream whose data is not UTF-8."""
    layout, blocks = layout_for(framing), framing.split(content)
    newline = "\r\n" if framing is not AWS and blocks and blocks[0].endswith(b"\r\n") else "\n"
    events = [_event(entry, at) for at, entry in enumerate(layout.entries(blocks, newline))]
    leaves = [leaf for event in events for leaf in event.leaves]
    # No slot may get a name that the stream's own strings already have.
    strings = json_text.render([event.entry for event in events]).decode()
    taken = set(re.findall(r'"\$(\w+)', strings))

    padding = _mark_padding(leaves, taken) if framing is AWS else {}
    texts = _mark_texts(leaves, taken)
    groups = _group(events)
    columns = _mark_columns(events, groups, leaves, taken)
    numbers = {name: column for name, column in columns.items() if all(map(fits_series, column))}
    sections = {
        "framing": layout.name,
        "text": {name: "".join(pieces) for name, pieces in texts.items()},
        "newline": newline if newline != "\n" else None,
        "events": _runs(events, groups),
        "cuts": {name: write_series(list(map(len, pieces))) for name, pieces in texts.items()},
        "numbers": {name: write_series(column) for name, column in numbers.items()},
        "values": {
            name: _values(column) for name, column in columns.items() if name not in numbers
        },
        "padding": padding,
    }
    return {name: section for name, section in sections.items() if section or name == "events"}


def _event(entry: dict[str, Any], position: int) -> _Event:
    event = _Event(entry)
    for key, value in entry.items():
        if key == "data" and type(value) is not str:
            _walk(value, (), (entry.get("event"),), event, position)
        else:
            event.outline.append((key, repr(value)))
    return event


def _is_label(key: str | int, value: Any) -> bool:
    is_named = key in _LABELS or str(key).endswith(("_index", "BlockIndex"))
    return is_named and type(value) in (str, int, bool)


def _walk(node: Any, keys: Keys, owner: tuple[Any, ...], event: _Event, position: int) -> None:
    items = list(node.items() if type(node) is dict else enumerate(node))
    labels = {key: repr(value) for key, value in items if _is_label(key, value)}
    owner += tuple(labels.items())
    event.outline.append((keys, type(node), *(key for key, _ in items), *labels.items()))
    for key, value in items:
        if type(value) is dict or (type(value) is list and dict in map(type, value)):
            _walk(value, (*keys, key), owner, event, position)
        elif key not in labels:
            event.leaves.append(_Leaf(node, (*keys, key), value, owner, position))


def _new_name(keys: Keys, taken: set[str]) -> str:
    last = next((key for key in reversed(keys) if type(key) is str), "")
    stem = last if re.fullmatch(r"[A-Za-z]\w{0,40}", last, re.ASCII) else "value"
    names = (f"{stem}_{number}" for number in count(2))
    name = stem if stem not in taken else next(name for name in names if name not in taken)
    taken.add(name)
    return name


def _mark_padding(leaves: list[_Leaf], taken: set[str]) -> dict[str, str]:
    """Only its length is stored."""
    pads = [leaf for leaf in leaves if leaf.keys == ("p",) and type(leaf.value) is str]
    if not pads or not all(PADDING.startswith(leaf.value) for leaf in pads):
        return {}
    name = _new_name(("p",), taken)
    for leaf in pads:
        leaf.mark(f"${name}")
    return {name: write_series([len(leaf.value) for leaf in pads])}


def _mark_texts(leaves: list[_Leaf], taken: set[str]) -> dict[str, list[str]]:
    """Give a slot to the pieces of each text, and to the later events that repeat it whole."""
    strings = [leaf for leaf in leaves if type(leaf.value) is str and not leaf.marker]
    places = defaultdict(list)
    for leaf in strings:
        places[leaf.keys, leaf.owner].append(leaf)
    texts = {}
    finished = defaultdict(list)
    for (keys, _), members in places.items():
        pieces = [leaf.value for leaf in members]
        if _is_text(keys, pieces):
            name = _new_name(keys, taken)
            texts[name] = pieces
            finished["".join(pieces)].append((members[-1].position, name))
            for leaf in members:
                leaf.mark(f"${name}")
    for leaf in strings:
        if not leaf.marker and leaf.keys[-1] in _WHOLE_KEYS and leaf.value in finished:
            earlier = [end for end in finished[leaf.value] if end[0] < leaf.position]
            if earlier:
                leaf.mark(f"${max(earlier)[1]}{WHOLE}")
    return texts


def _is_text(keys: Keys, pieces: list[str]) -> bool:
    filled = [piece for piece in pieces if piece]
    if any(piece.startswith("$base64") for piece in filled):
        return False
    if keys[-1] in _TEXT_KEYS:
        return len(filled) >= (1 if "delta" in keys else 2)
    return len(set(filled)) > 1 and not all(map(_WORD.fullmatch, filled))


def _group(events: list[_Event]) -> list[list[int]]:
    """The positions of the events that share an entry, in order of first appearance."""
    shapes = [(*event.outline, *(leaf.marker for leaf in event.leaves)) for event in events]
    totals = Counter(shapes)
    groups: dict[object, list[int]] = defaultdict(list)
    for _, run in groupby(range(len(shapes)), shapes.__getitem__):
        positions = list(run)
        shape = shapes[positions[0]]
        groups[shape if totals[shape] >= _FEWEST_TO_INTERLEAVE else positions[0]] += positions
    return list(groups.values())


def _mark_columns(
    events: list[_Event], groups: list[list[int]], leaves: list[_Leaf], taken: set[str]
) -> dict[str, list[Any]]:
    """Give a slot to each leaf that varies within its group, and list its values in order."""
    names: dict[Keys, str] = {}
    varying: set[_Leaf] = set()
    for group in groups:
        for column in zip(*(events[position].leaves for position in group), strict=True):
            if not column[0].marker and len({repr(leaf.value) for leaf in column}) > 1:
                varying.update(column)
    columns = defaultdict(list)
    for leaf in leaves:
        if leaf in varying:
            if leaf.keys not in names:
                names[leaf.keys] = _new_name(leaf.keys, taken)
            leaf.mark(f"${names[leaf.keys]}")
            columns[names[leaf.keys]].append(leaf.value)
    return columns


def _values(column: list[Any]) -> list[Any] | str:
    are_words = all(type(value) is str and _WORD.fullmatch(value) for value in column)
    return " ".join(column) if are_words and max(map(len, column)) < _LONGEST_WORD else column


def _runs(events: list[_Event], groups: list[list[int]]) -> list[dict[str, Any]]:
    placed: list[int] = []  # the positions of the groups above
    for group in groups:
        ranks = [position - bisect_left(placed, position) for position in group]
        turns = [1]
        for previous, rank in pairwise(ranks):
            if rank == previous + 1:
                turns[-1] += 1
            else:
                turns += [rank - previous - 1, 1]
        if len(turns) > 1:
            events[group[0]].entry["turns"] = write_series(turns)
        elif len(group) > 1:
            events[group[0]].entry["times"] = len(group)
        for position in group:
            insort(placed, position)
    return [events[group[0]].entry for group in groups]


def fits_series(value: object) -> bool:
    return type(value) is int and 0 <= value < 10**18


def write_series(numbers: list[int]) -> str:
    """Whole numbers on one short line: `7 4..6 9*3` is 7, 4, 5, 6, 9, 9, 9."""
    terms = []
    start = 0
    while start < len(numbers):
        first, end = numbers[start], start + 1
        step = 1 if numbers[end : end + 1] == [first + 1] else 0
        while end < len(numbers) and numbers[end] == numbers[end - 1] + step:
            end += 1
        if end - start < _SHORTEST_RUN:
            terms.append(str(first))
            start += 1
        else:
            terms.append(f"{first}..{numbers[end - 1]}" if step else f"{first}*{end - start}")
            start = end
    return " ".join(terms)
