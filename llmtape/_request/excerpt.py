"""Short, printable views of long values and of the changes between them."""

import json
from collections.abc import Iterator
from typing import Any
from unicodedata import normalize

_CONTEXT = 40  # characters on each side of a change
_LONGEST_CHANGE = 160
_MOST_CHANGES = 3
_ANCHOR = 32  # this many equal characters end a change


def common_prefix(a: str, b: str) -> int:
    """Its length, by bisection, which leaves the comparing to C."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        if a.startswith(b[low:middle], low):
            low = middle
        else:
            high = middle - 1
    return low


def printable(text: str, limit: int) -> str:
    if len(text) > limit:
        text = f"{text[: limit // 2]}…{text[-limit // 2 :]}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def summary(value: Any) -> str:
    return printable(json.dumps(value, ensure_ascii=False, default=str), _LONGEST_CHANGE)


def excerpts(old: str, new: str) -> Iterator[str]:
    """A pair of lines for each of the first few changes, with the text around it."""
    old_at = new_at = 0
    for shown in range(_MOST_CHANGES + 1):
        same = common_prefix(old[old_at:], new[new_at:])
        old_at, new_at = old_at + same, new_at + same
        if old_at == len(old) and new_at == len(new):
            return
        if shown == _MOST_CHANGES:
            yield "and more further on"
            return
        old_end, new_end = _end_of_change(old, old_at, new, new_at)
        removed, added = old[old_at:old_end], new[new_at:new_end]
        only_spaces = "".join(removed.split()) == "".join(added.split())
        # Such as a combining accent against an accented letter, which look the same.
        only_marks = normalize("NFKC", old[max(0, old_at - 1) : old_end]) == normalize(
            "NFKC", new[max(0, new_at - 1) : new_end]
        )
        yield "- " + _in_context(old, old_at, old_end, only_spaces, only_marks)
        yield "+ " + _in_context(new, new_at, new_end, only_spaces, only_marks)
        old_at, new_at = old_end, new_end


def _end_of_change(old: str, old_at: int, new: str, new_at: int) -> tuple[int, int]:
    """Where the texts agree again. Steps double, so a long change costs few searches."""
    skip = 0
    old_end, new_end = len(old), len(new)
    while old_at + skip + _ANCHOR <= len(old):
        anchor = old[old_at + skip : old_at + skip + _ANCHOR]
        # Repetitive text also agrees far away, so look nearby only.
        found = new.find(anchor, new_at, new_at + 2 * (skip + _ANCHOR))
        if found >= 0:
            old_end, new_end = old_at + skip + _ANCHOR, found + _ANCHOR
            break
        skip = skip * 2 + 8
    same = common_prefix(old[old_at:old_end][::-1], new[new_at:new_end][::-1])
    return old_end - same, new_end - same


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
