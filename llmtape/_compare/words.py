"""How two texts differ, word by word, in a time that grows in step with their length."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count, groupby
from typing import NamedTuple

# Chinese, Japanese and Thai put no spaces between words.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
# "can't" and "-1.50" are one token each.
_TOKEN = re.compile(
    rf"\s*(?:-?\d+(?:[.,:]\d+)*\b|(?:{WORD.pattern})(?:['\u2019][a-z]+)?|\S)|\s+", re.IGNORECASE
)
# This many equal tokens end a change. Long runs go first, as short ones also agree by chance.
_RUNS = (32, 8, 2, 1)
_SHORT = 40  # tokens. In a longer change, a single equal word would only clutter the marks.
_CONTEXT = 40  # characters on each side of a change
_LONGEST = 300
CUT = "…(cut)"


class Piece(NamedTuple):
    old: str
    new: str

    @property
    def is_changed(self) -> bool:
        return self.old != self.new


@lru_cache(maxsize=64)
def pieces(old: str, new: str) -> tuple[Piece, ...]:
    """They add up to both texts. Changed and unchanged ones take turns."""
    if old == new:
        return (Piece(old, new),)
    found = _split(_TOKEN.findall(old), _TOKEN.findall(new), _RUNS)
    runs = groupby(filter(any, found), key=lambda piece: piece.is_changed)
    return tuple(Piece(*map("".join, zip(*run, strict=True))) for _, run in runs)


def _split(a: list[str], b: list[str], runs: Sequence[int]) -> Iterator[Piece]:
    i = j = 0
    while i < len(a) or j < len(b):
        start = i
        while i < len(a) and j < len(b) and a[i] == b[j]:
            i, j = i + 1, j + 1
        yield _same("".join(a[start:i]))
        i_end, j_end = _end_of_change(a, i, b, j, runs[0])
        old, new, i, j = a[i:i_end], b[j:j_end], i_end, j_end
        if old and new and runs[1:] and (runs[1] > 1 or len(old) + len(new) <= _SHORT):
            yield from _split(old, new, runs[1:])
        else:
            yield from _narrowed("".join(old), "".join(new))


def _end_of_change(a: list[str], i: int, b: list[str], j: int, size: int) -> tuple[int, int]:
    """The nearest places where both have the same `size` tokens, or the same rest."""
    in_a: dict[tuple[str, ...], int] = {}
    in_b: dict[tuple[str, ...], int] = {}
    for step in count():
        p, q = min(i + step, len(a)), min(j + step, len(b))
        x, y = tuple(a[p : p + size]), tuple(b[q : q + size])
        p, q = in_a.setdefault(x, p), in_b.setdefault(y, q)
        if x in in_b or y in in_a:
            break
    return (p, in_b[x]) if x in in_b else (in_a[y], q)


def _narrowed(old: str, new: str) -> tuple[Piece, ...]:
    """The space before a word has not changed, and neither has most of a very long word."""
    start, old_end, new_end = differing_middle(old, new)
    if start + len(old) - old_end <= _CONTEXT:
        start, old_end, new_end = int(old[:1] == new[:1] == " "), len(old), len(new)
    return _same(old[:start]), Piece(old[start:old_end], new[start:new_end]), _same(old[old_end:])


def _same(text: str) -> Piece:
    return Piece(text, text)


def hunks(every: Sequence[Piece], context: int, edge: int = 0) -> list[tuple[str, list[Piece]]]:
    """Each run of changes with its context, after the text that is left out before it.

    `edge` is how many characters stay at the very start and end.
    """
    found: list[tuple[str, list[Piece]]] = [("", [])]
    for at, piece in enumerate(every):
        text = piece.old
        start, end = context if at else edge, len(text) - (context if at + 1 < len(every) else edge)
        if piece.is_changed or end - start <= context // 2:
            found[-1][1].append(piece)
            continue
        start = text.rfind(" ", start // 2, start) + 1 or start  # between words, if there are any
        end = text.find(" ", end, end + context // 2) + 1 or end
        found[-1][1].append(_same(text[:start]))
        found.append((text[start:end], [_same(text[end:])]))
    return found


def in_line(every: Sequence[Piece]) -> str:
    """As git spells a diff of words, with the text far from a change left out."""
    parts = []
    for left_out, found in hunks(every, _CONTEXT):
        parts.append("…" * bool(left_out))
        for was, now in found:
            marked = f"[-{cut(was)}-]" * bool(was) + f"{{+{cut(now)}+}}" * bool(now)
            parts.append(was if was == now else marked)
    return "".join(parts)


def cut(text: str, most: int = _LONGEST, mark: str = CUT) -> str:
    return text if len(text) <= most else text[: most - len(mark)] + mark


def shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    """Its length, by bisection, which leaves the comparing to C."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        if a[low:middle] == b[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def differing_middle(a: Sequence[str], b: Sequence[str]) -> tuple[int, int, int]:
    """Where it starts in both, and where it ends in each."""
    start = shared_start(a, b)
    end = shared_start(a[start:][::-1], b[start:][::-1])
    return start, len(a) - end, len(b) - end
