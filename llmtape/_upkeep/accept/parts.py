"""A request in two parts, what was said and the setup around it, and the masked values in them.

A carried-over request takes the masked values of the recorded one, so its answers can stay.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from llmtape._request.masks import Masker
from llmtape._request.request import Request, canonical, map_texts
from llmtape._request.rules import Rules
from llmtape._wire.apis import identify

_HISTORIES = ("messages", "input", "contents")
_WHOLE_BODY = ""
Masks = tuple[str, ...]
_Clues = tuple[object, ...]


class Parts(NamedTuple):
    setup: dict[str, Any]  # the address, the leading system messages, the tools and the settings
    said: dict[str, Any]  # by field of the body

    @classmethod
    def of(cls, request: Request) -> "Parts":
        setup: dict[str, Any] = {"url": request.url, "betas": list(request.betas), "body": {}}
        known = identify(request.method, request.path, "openai")
        if not (known and isinstance(request.body, dict)):
            # In another API, any field may be the user's words.
            return cls(setup, {_WHOLE_BODY: request.body, "path": request.url.partition("/")[2]})
        said = {}
        for field, value in request.body.items():
            if field in _HISTORIES and isinstance(value, list):
                setup["body"][field] = leading = list(takewhile(_is_system, value))
                said[field] = value[len(leading) :]
            elif field in known.dialogue_fields:
                said[field] = value
            else:
                setup["body"][field] = value
        return cls(setup, said)

    def request(self) -> Request:
        body = dict(self.setup["body"])
        for field, value in self.said.items():
            body[field] = body.get(field, []) + value if isinstance(value, list) else value
        betas = tuple(self.setup["betas"])
        return Request(self.setup["url"], betas, self.said.get(_WHOLE_BODY, body))

    @property
    def turns(self) -> int:
        return sum(len(value) for value in self.said.values() if isinstance(value, list))


def api(request: Request) -> str:
    """Requests of one API lay their setup out alike."""
    known = identify(request.method, request.path, "openai")
    return known.name if known else request.path


def counted(request: Request, rules: Rules) -> Parts:
    """The parts without the fields that are ignored."""
    return Parts.of(Rules(rules.ignore).apply(request).request if rules.ignore else request)


def dialogue(request: Request, rules: Rules) -> tuple[str, ...]:
    """Equal for requests that differ only in their setup."""
    return *answer_form(request), masked(counted(request, rules).said, rules.mask)[0]


def answer_form(request: Request) -> tuple[str, ...]:
    """Requests that differ in this can't read each other's answers."""
    body = request.body if isinstance(request.body, dict) else {}
    action = request.path.rpartition("/")[2].rpartition(":")[2]
    is_stream = bool(body.get("stream")) or "alt=sse" in request.url
    return request.method, action, str(is_stream), str(body.get("n") or 1)


def _is_system(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") in ("system", "developer")


def masked(value: Any, masks: Masks) -> tuple[str, list[str]]:
    """A text that is equal for values that differ only in what is masked, and what is masked."""
    masker = Masker(masks)
    return canonical([masker.body(value) if masks else value]), list(masker.placeholders)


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
