"""How two requests differ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import Enum
from itertools import combinations
from typing import Any

from llmtape._request.distance import distance, nearest
from llmtape._request.excerpt import excerpts, printable, summary
from llmtape._request.ignore import spell_path
from llmtape._request.masks import BUILT_IN
from llmtape._request.request import Request, canonical
from llmtape._request.rules import Rules

__all__ = ["MISSING", "Difference", "describe", "differences", "nearest", "suggest_masks"]

Path = tuple[str | int, ...]
_Pair = tuple[int | None, int | None]

_MOST_FIELDS = 10
_MOST_ALIGNED = 300  # items; the time that alignment takes can grow with their cube
_LOOK_AHEAD = 20


class _Missing(Enum):
    MISSING = "MISSING"


MISSING = _Missing.MISSING


@dataclass(frozen=True)
class Difference:
    """A list position in `path` is the new request's, except for an item that was removed."""

    path: Path
    old: Any
    new: Any
    in_body: bool = True  # false for the request's own ("url",) and ("betas",)


def differences(old: Request, new: Request) -> list[Difference]:
    found = []
    if old.url != new.url:
        found.append(Difference(("url",), old.url, new.url, in_body=False))
    if sorted(old.betas) != sorted(new.betas):
        found.append(Difference(("betas",), old.betas, new.betas, in_body=False))
    return [*found, *_compare(old.body, new.body, ())]


def describe(differences: Iterable[Difference]) -> list[str]:
    """Lines for a message, of bounded length and safe to print."""
    differences = list(differences)
    lines = []
    for difference in differences[:_MOST_FIELDS]:
        path, old, new = spell_path(difference.path) or "body", difference.old, difference.new
        path = printable(path, 200)
        if old is MISSING:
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


def suggest_masks(old: Request, new: Request) -> list[str]:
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


def explain(old: Request, new: Request) -> list[str]:
    """The differences, and the mask that would hide them if there is one."""
    lines = describe(differences(old, new))
    if lines and (masks := suggest_masks(old, new)):
        lines.append(mask_hint(masks))
    return lines


def mask_hint(masks: list[str]) -> str:
    return f"That looks like text that changes in each run. Try mask={masks!r}."


def _compare(old: Any, new: Any, path: Path) -> Iterator[Difference]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _compare(old.get(name, MISSING), new.get(name, MISSING), (*path, name))
    elif isinstance(old, list) and isinstance(new, list):
        for before, after in _align(old, new):
            if after is not None:
                was = MISSING if before is None else old[before]
                yield from _compare(was, new[after], (*path, after))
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
    start, a_end, b_end = 0, len(a), len(b)
    while start < min(a_end, b_end) and a[start] == b[start]:
        start += 1
    while start < min(a_end, b_end) and a[a_end - 1] == b[b_end - 1]:
        a_end, b_end = a_end - 1, b_end - 1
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
