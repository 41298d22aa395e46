"""Two readings of the clock may share a second in one run and not in the next."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from hashlib import sha256
from itertools import combinations, permutations
from typing import NamedTuple

from llmtape._request.request import StoredRequest, spelled

_PLACEHOLDER = re.compile(r"\\u00ab(\d+):datetime\\u00bb")  # as `spelled` writes it
_TIME = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?(?: ?([AP])M\b)?(?P<zone>Z| ?[+-][\d:]+)?")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_DAY = 24 * 3600


class Readings(NamedTuple):
    """The masked datetimes of a request."""

    outline: bytes  # a digest of the request, whichever of them are equal
    placeholders: list[str]  # each occurrence
    values: dict[str, str]  # by placeholder, those of the other masks too

    @classmethod
    def of(cls, after_rules: StoredRequest, values: dict[str, str]) -> "Readings":
        text = spelled(after_rules)
        found = [f"«{number}:datetime»" for number in _PLACEHOLDER.findall(text)]
        outline = sha256(_PLACEHOLDER.sub("«»", text).encode()).digest()
        return cls(outline, [each for each in found if each in values], values)

    def agree_with(self, other: "Readings") -> bool:
        """Whether two that are equal in one request are under a minute apart in the other."""
        if self.outline != other.outline or len(self.placeholders) != len(other.placeholders):
            return False
        pairs = dict.fromkeys(zip(self.placeholders, other.placeholders, strict=True))
        return all(
            _are_close(self.values[a], self.values[b])
            and _are_close(other.values[c], other.values[d])
            for (a, c), (b, d) in combinations(pairs, 2)
            if a == b or c == d
        )

    def values_for(self, other: "Readings") -> dict[str, str]:
        """This request's values, under the placeholders that the other has in their places."""
        pairs = zip(other.placeholders[::-1], self.placeholders[::-1], strict=True)
        return self.values | {theirs: self.values[ours] for theirs, ours in pairs}


def _are_close(one: str, other: str) -> bool:
    if one == other:
        return True
    first, second = _TIME.search(one), _TIME.search(other)
    assert first and second
    if first["zone"] != second["zone"]:
        return False
    apart = {abs(a - b) for a in _moments(first) for b in _moments(second)}
    # A clock that shows no seconds jumps by a whole minute.
    return any(gap < 60 or (gap == 60 and not (first[3] or second[3])) for gap in apart)


def _moments(time: re.Match[str]) -> Iterator[float]:
    """In seconds, for each way to read the date around the time: 3/1/2025 has two."""
    hour = int(time[1]) % 12 + 12 * (time[4] == "P") if time[4] else int(time[1])
    seconds = hour * 3600 + int(time[2]) * 60 + float(time[3] or 0)
    text = time.string[: time.start()] + time.string[time.end() :]
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    year = max(numbers)
    numbers.remove(year)
    months = [number for number, name in enumerate(_MONTHS, 1) if name in text]
    for month, day in permutations(numbers) if "/" in text else [(*months, *numbers)]:
        with suppress(ValueError):
            yield date(year, month, day).toordinal() * _DAY + seconds
