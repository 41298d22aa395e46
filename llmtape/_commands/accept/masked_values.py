"""A carried-over request takes the masked values of the recorded one, so its answers can stay."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from llmtape._compare.split_request import Masks
from llmtape._request.masks import Masker
from llmtape._request.request import map_texts

_Clues = tuple[object, ...]


def counterparts(new: Any, old: Any, masks: Masks) -> dict[str, str]:
    """The value in `old` for each in `new`, or the value itself where none is clearly meant."""
    news, olds = list(_occurrences(new, masks, ())), list(_occurrences(old, masks, ()))
    pairs: dict[str, str] = {}
    for clue in range(4):
        ours, theirs = _by_clue(news, clue, set(pairs)), _by_clue(olds, clue, set(pairs.values()))
        taken = set(pairs.values())
        for key, values in ours.items():
            if len(values) == len(theirs[key]) == 1:
                (value,), (other,) = values, theirs[key]
                if value not in pairs and other not in taken:
                    pairs[value] = other
                    taken.add(other)
    return {value: pairs.get(value, value) for value, _ in news}


def substitute(value: Any, pairs: dict[str, str]) -> Any:
    if all(one == other for one, other in pairs.items()):
        return value
    pattern = re.compile("|".join(map(re.escape, sorted(pairs, key=len, reverse=True))))
    return map_texts(value, lambda text, _: pattern.sub(lambda m: pairs[m[0]], text), ["model"])


def _by_clue(
    occurrences: list[tuple[str, _Clues]], clue: int, settled: set[str]
) -> dict[object, set[str]]:
    values = defaultdict(set)
    for value, clues in occurrences:
        if value not in settled:
            values[clues[clue]].add(value)
    return values


def _occurrences(value: Any, masks: Masks, place: _Clues) -> Iterator[tuple[str, _Clues]]:
    """Each masked value with what identifies it, from the surest clue to the weakest."""
    if isinstance(value, dict | list) and masks:
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            if name != "model":
                yield from _occurrences(item, masks, (*place, name))
    elif isinstance(value, str):
        masker = Masker(masks)
        text = masker.body(value)
        for found, placeholder in masker.placeholders.items():
            mask = placeholder.partition(":")[2]
            word_before = re.findall(r"\w+", text.partition(placeholder)[0][-80:].lower())[-1:]
            yield found, ((place, text, placeholder), found, (mask, *word_before), mask)
