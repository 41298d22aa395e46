"""How two texts differ, word by word."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

# Chinese, Japanese and Thai put no spaces between words.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_TOKEN = re.compile(rf"\s*(?:{WORD.pattern}|\S)|\s+")
_MOST_COMPARED = 4000  # tokens. The time grows with their square, so more count as one change.
_CONTEXT = 40  # characters on each side of a change
_LONGEST = 300


class Piece(NamedTuple):
    old: str
    new: str

    @property
    def is_changed(self) -> bool:
        return self.old != self.new


@lru_cache(maxsize=256)
def pieces(old: str, new: str) -> tuple[Piece, ...]:
    """They add up to both texts."""
    if old == new:
        return (Piece(old, new),)
    a, b = _TOKEN.findall(old), _TOKEN.findall(new)
    start, i, j = differing_middle(a, b)
    middle = [(start, i, start, j)]
    if 2 < i + j - 2 * start <= _MOST_COMPARED:
        matcher = SequenceMatcher(None, a[start:i], b[start:j])
        middle = [
            (start + p, start + q, start + r, start + s) for _, p, q, r, s in matcher.get_opcodes()
        ]
    spans = [(0, start, 0, start), *middle, (i, len(a), j, len(b))]
    found = (Piece("".join(a[p:q]), "".join(b[r:s])) for p, q, r, s in spans)
    return tuple(part for piece in found for part in _space_apart(piece) if part.old or part.new)


def in_line(old: str, new: str) -> str:
    """As git spells a diff of words, with the text far from a change left out."""
    found, parts = pieces(old, new), []
    for at, piece in enumerate(found):
        if piece.is_changed:
            parts += [
                f"[-{cut(piece.old)}-]" * bool(piece.old),
                f"{{+{cut(piece.new)}+}}" * bool(piece.new),
            ]
            continue
        before = _CONTEXT * any(each.is_changed for each in found[max(0, at - 2) : at])
        after = _CONTEXT * any(each.is_changed for each in found[at + 1 : at + 3])
        text = piece.old
        is_short = len(text) <= before + after + 3
        parts.append(text if is_short else f"{text[:before]}…{text[len(text) - after :]}")
    return "".join(parts).replace("\n", "\\n")


def cut(text: str, most: int = _LONGEST) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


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


def _space_apart(piece: Piece) -> Iterator[Piece]:
    """The space before a changed word has not changed."""
    if piece.is_changed and piece.old[:1] == piece.new[:1] == " ":
        yield Piece(" ", " ")
        piece = Piece(piece.old[1:], piece.new[1:])
    yield piece
