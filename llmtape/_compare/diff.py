"""How two requests differ, and which recorded one is nearest to one that missed."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import combinations
from math import inf
from operator import itemgetter
from string import punctuation
from typing import Any, TypeVar
from unicodedata import normalize

from llmtape._compare.words import differing_middle, pieces, shared_start
from llmtape._request.masks import BUILT_IN
from llmtape._request.request import StoredRequest, canonical
from llmtape._request.rules import Rules, spell_path

Path = tuple[str | int, ...]
_Pair = tuple[int | None, int | None]

_MOST_FIELDS = 10
_MOST_ALIGNED = 300  # items; the time that alignment takes can grow with their cube
_LOOK_AHEAD = 20
MISSING = object()  # in place of a field or an item that one request lacks
T = TypeVar("T")
_SETTING = 0.2  # a changed number or flag weighs as much as one changed word
_ABSENT_FIELD = 0.3
_ABSENT_ITEM = 1.0
_OTHER_ROUTE = 4.0
_FAR = 1.5  # the first pass stops measuring a candidate here
_FINALISTS = 100  # and this many are then measured in full
_SAMPLE = 400  # characters compared word by word, from where two texts part
_NO_PUNCTUATION = str.maketrans(punctuation, " " * len(punctuation))
_CONTEXT = 40  # characters on each side of a change
_LONGEST_CHANGE = 160
_MOST_CHANGES = 3
_ANCHOR = 32  # this many equal characters end a change


@dataclass(frozen=True)
class Difference:
    """A list position in `path` is the new request's, except for an item that was removed."""

    path: Path
    old: Any
    new: Any
    is_order: bool = False  # of a schema's properties, whose names `old` and `new` list


def differences(old: StoredRequest, new: StoredRequest) -> list[Difference]:
    found = []
    if old.url != new.url:
        found.append(Difference(("url",), old.url, new.url))
    if sorted(old.betas) != sorted(new.betas):
        found.append(Difference(("betas",), old.betas, new.betas))
    headers = compare(dict(old.headers), dict(new.headers), ("header",))
    return [*found, *headers, *compare(old.body, new.body, ()), *_reordered(old, new)]


def _reordered(old: StoredRequest, new: StoredRequest) -> Iterator[Difference]:
    before = old.orders
    for path, names in new.orders.items():
        was = [name for name in before.get(path, ()) if name in names]
        if was != (now := [name for name in names if name in was]):
            yield Difference(path, was, now, is_order=True)


def describe(differences: Iterable[Difference]) -> list[str]:
    """Lines for a message, of bounded length and safe to print."""
    differences = list(differences)
    lines = []
    for difference in differences[:_MOST_FIELDS]:
        path, old, new = spell_path(difference.path) or "body", difference.old, difference.new
        path = printable(path, 200)
        if difference.is_order:
            lines.append(f"{path}: the order changed: {summary(old)} -> {summary(new)}")
        elif old is MISSING:
            lines.append(f"{path}: added {summary(new)}")
        elif new is MISSING:
            lines.append(f"{path}: removed {summary(old)}")
        elif isinstance(old, str) and isinstance(new, str):
            lines += f"{path}:", *(f"  {line}" for line in excerpts(old, new))
        else:
            lines.append(f"{path}: {summary(old)} -> {summary(new)}")
    if len(differences) > _MOST_FIELDS:
        lines.append(f"and {len(differences) - _MOST_FIELDS} more")
    return lines


def suggest_masks(old: StoredRequest, new: StoredRequest) -> list[str]:
    """The fewest built-in masks that make two different requests equal, if any do."""

    def are_equal(masks: Iterable[str]) -> bool:
        rules = Rules(mask=masks)
        return rules.apply(old).fingerprint == rules.apply(new).fingerprint

    if are_equal(()) or not are_equal(BUILT_IN):
        return []
    choices = (
        masks for count in range(len(BUILT_IN)) for masks in combinations(BUILT_IN, count + 1)
    )
    return list(next(filter(are_equal, choices)))


def explain(old: StoredRequest, new: StoredRequest) -> list[str]:
    """The differences, and the mask that would hide them if there is one."""
    return describe(differences(old, new)) + mask_hints(suggest_masks(old, new))


def mask_hints(masks: Sequence[str]) -> list[str]:
    hint = f"That looks like text that changes in each run. Try mask={list(masks)!r}."
    return [hint] if masks else []


def compare(old: Any, new: Any, path: Path) -> Iterator[Difference]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from compare(old.get(name, MISSING), new.get(name, MISSING), (*path, name))
    elif isinstance(old, list) and isinstance(new, list):
        for before, after in _align(old, new):
            if after is not None:
                was = MISSING if before is None else old[before]
                yield from compare(was, new[after], (*path, after))
            elif before is not None:
                yield Difference((*path, before), old[before], MISSING)
    elif old is not new and (old != new or isinstance(old, bool) != isinstance(new, bool)):
        yield Difference(path, old, new)


def _align(old: list[Any], new: list[Any]) -> Iterator[_Pair]:
    """Pair the positions of items that changed. One that was added or removed has no partner."""
    a, b = ([canonical([item]) for item in items] for items in (old, new))
    for before, after in _changed_ranges(a, b):
        if len(before) <= len(after):
            yield from _pair(old, before, new, after)
        else:
            yield from ((i, j) for j, i in _pair(new, after, old, before))


def _changed_ranges(a: list[str], b: list[str]) -> Iterator[tuple[range, range]]:
    start, a_end, b_end = differing_middle(a, b)
    if max(a_end, b_end) - start > _MOST_ALIGNED:
        yield range(start, a_end), range(start, b_end)
        return
    matcher = SequenceMatcher(None, a[start:a_end], b[start:b_end], autojunk=False)
    for tag, i, i_end, j, j_end in matcher.get_opcodes():
        if tag != "equal":
            yield range(start + i, start + i_end), range(start + j, start + j_end)


def _pair(few: list[Any], places: range, many: list[Any], others: range) -> Iterator[_Pair]:
    """Give each of `places`, in order, the most similar of `others` that leaves enough."""
    start = others.start
    for left, place in zip(range(len(places), 0, -1), places, strict=True):
        choices = range(start, others.stop - left + 1)[:_LOOK_AHEAD]
        _, best = min((distance(few[place], many[other]), other) for other in choices)
        yield from ((None, skipped) for skipped in range(start, best))
        yield place, best
        start = best + 1
    yield from ((None, skipped) for skipped in range(start, others.stop))


def nearest(
    target: StoredRequest, candidates: Iterable[tuple[T, StoredRequest]]
) -> list[tuple[T, float]]:
    """Best first. Distances far down a long list are estimates."""
    rough = [(how_far(target, request, _FAR), label, request) for label, request in candidates]
    rough.sort(key=itemgetter(0))
    finalists = [(label, how_far(target, request)) for _, label, request in rough[:_FINALISTS]]
    finalists.sort(key=itemgetter(1))
    return finalists + [(label, max(at, finalists[-1][1])) for at, label, _ in rough[_FINALISTS:]]


def how_far(a: StoredRequest, b: StoredRequest, limit: float = inf) -> float:
    total = _SETTING * ((a.betas != b.betas) + (a.headers != b.headers))
    if a.url != b.url:
        total += _SETTING if _route(a) == _route(b) else _OTHER_ROUTE
    return total + distance(a.body, b.body, limit - total)


def distance(a: Any, b: Any, limit: float = inf) -> float:
    """The sum over changed values, each weighing up to 1. It stops once past `limit`."""
    if type(a) is str and type(b) is str:
        return _text_distance(a, b) if a != b else 0.0
    if type(a) is dict and type(b) is dict:
        total = _ABSENT_FIELD * len(a.keys() ^ b.keys())
        pairs: Iterable[tuple[Any, Any]] = [(a[name], b[name]) for name in a if name in b]
    elif type(a) is list and type(b) is list:
        total = _ABSENT_ITEM * abs(len(a) - len(b))
        pairs = _line_up(a, b) if total else zip(a, b, strict=True)
    elif isinstance(a, dict | list) or isinstance(b, dict | list):
        return 0.0 if a == b else _ABSENT_ITEM
    else:
        return 0.0 if a == b else _SETTING
    for x, y in pairs:
        if total > limit:
            break
        if x != y:
            total += distance(x, y, limit - total)
    return total


def _route(request: StoredRequest) -> tuple[str, str]:
    """The kind of call, apart from host and model. Gemini's streams have a route of their own."""
    last = request.path.rpartition("/")[2].rpartition(":")[2]
    return request.method, last.lower().removeprefix("stream")


def _line_up(a: list[Any], b: list[Any]) -> Iterable[tuple[Any, Any]]:
    """Pair items from the front and, once the ends agree, from the back."""
    shorter, same = min(len(a), len(b)), 0
    while same < shorter and a[-1 - same] == b[-1 - same]:
        same += 1
    return zip(a[: shorter - same], b, strict=False)


def _text_distance(a: str, b: str) -> float:
    """Grows with the number of changed words, and a little with their share of the text."""
    start = shared_start(a, b) if max(len(a), len(b)) > _SAMPLE else 0
    a_words, b_words = _words(a[start : start + _SAMPLE]), _words(b[start : start + _SAMPLE])
    if max(len(a), len(b)) > start + _SAMPLE:
        # The last word of each sample is cut. Unless the rest is equal, all words count.
        tail = min(len(a), len(b)) - start - _SAMPLE // 2
        if tail > 0 and a.endswith(b[-tail:]):
            a_words, b_words = _words(a[start:-tail][:_SAMPLE]), _words(b[start:-tail][:_SAMPLE])
        else:
            a_words, b_words = _words(a), _words(b)
    changed = max(len(a_words ^ b_words) / 2, 0.5)
    share = min(1.0, changed * 6 / max(len(a), len(b)))
    return 0.9 * changed / (changed + 3) + 0.1 * share


@lru_cache(maxsize=1024)
def _words(text: str) -> frozenset[str]:
    """Without punctuation, so that compact JSON is not one word."""
    return frozenset(text.translate(_NO_PUNCTUATION).split())


def printable(text: str, limit: int) -> str:
    if len(text) > limit:
        text = f"{text[: limit // 2]}…{text[-limit // 2 :]}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def summary(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False, default=str), _LONGEST_CHANGE)


def excerpts(old: str, new: str) -> Iterator[str]:
    """A pair of lines for each of the first few changes, with the text around it."""
    spans = _changed_spans(old, new)
    for old_at, new_at, old_end, new_end in spans[:_MOST_CHANGES]:
        removed, added = old[old_at:old_end], new[new_at:new_end]
        only_spaces = "".join(removed.split()) == "".join(added.split())
        # Such as a combining accent against an accented letter, which look the same.
        only_marks = normalize("NFKC", old[max(0, old_at - 1) : old_end]) == normalize(
            "NFKC", new[max(0, new_at - 1) : new_end]
        )
        yield "- " + _in_context(old, old_at, old_end, only_spaces, only_marks)
        yield "+ " + _in_context(new, new_at, new_end, only_spaces, only_marks)
    if spans[_MOST_CHANGES:]:
        yield "and more further on"


def _changed_spans(old: str, new: str) -> list[tuple[int, ...]]:
    """Where each starts in both texts, and where it ends. Changes close together are one."""
    spans: list[tuple[int, ...]] = []
    i = j = 0
    for piece in pieces(old, new):
        if piece.is_changed:
            start, old_end, new_end = differing_middle(*piece)
            goes_on = spans and i + start - spans[-1][2] < _ANCHOR
            starts = spans.pop()[:2] if goes_on else (i + start, j + start)
            spans.append((*starts, i + old_end, j + new_end))
        i, j = i + len(piece.old), j + len(piece.new)
    return spans


def _in_context(text: str, start: int, end: int, show_spaces: bool, show_codes: bool) -> str:
    before, change, after = text[:start], text[start:end], text[end:]
    if len(before) > _CONTEXT:
        before = "…" + before[-_CONTEXT:]
    if len(after) > _CONTEXT:
        after = after[:_CONTEXT] + "…"
    before, change, after = (part.replace("\\", "\\\\") for part in (before, change, after))
    if show_codes:
        change = change.encode("ascii", "backslashreplace").decode()
    if show_spaces:
        change = change.replace(" ", "·")
    return '"' + "".join(printable(part, _LONGEST_CHANGE) for part in (before, change, after)) + '"'
