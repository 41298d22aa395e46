"""Whole numbers on one short line: `7 4..6 9*3` is 7, 4, 5, 6, 9, 9, 9."""

import re
from itertools import islice, repeat

from llmtape._cassette.faults import Fault

_SHORTEST_RUN = 4
_DIGITS = {str(number): number for number in range(100)}  # a look-up is faster than int()
_TERM = re.compile(r"([0-9]{1,18})(?:(\*|\.\.)([0-9]{1,18}))?")


def fits(value: object) -> bool:
    return type(value) is int and 0 <= value < 10**18


def write(numbers: list[int]) -> str:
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


def read(series: object, most: int, *keys: str | int) -> list[int]:
    """Up to `most` numbers of a series. `keys` say where it stands, for errors."""
    numbers: list[int] = []
    for term in str(series).split()[:most]:
        if term in _DIGITS:
            numbers.append(_DIGITS[term])
            continue
        match = _TERM.fullmatch(term)
        if not match:
            raise Fault(f"expected numbers such as `7 4..6 9*3`, not {term!r:.40}", *keys)
        first, last = int(match[1]), int(match[3] or 1)
        terms = range(first, last + 1) if match[2] == ".." else repeat(first, last)
        numbers += islice(terms, max(0, most - len(numbers)))
    return numbers[:most]
