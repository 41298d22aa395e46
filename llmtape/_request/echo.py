"""Echoes: masked values that an answer repeats, which replay brings up to date."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from llmtape._http.kinds import SERVICE
from llmtape._http.messages import Answer
from llmtape._http.rewrite import (
    ARGUMENTS,
    HELD,
    ITEM,
    NAME,
    OTHER,
    Place,
    Splice,
    holds_json,
    rewrite,
    rewrite_text,
)
from llmtape._request.masks import pattern_of

# Inside these, and in a service's answer, every field is the user's, even one named `id`.
_USERS_DATA = ARGUMENTS | {HELD, "metadata", "returned", "raised"}
_TOOL_ARGUMENTS = ARGUMENTS | {"partial_json", "partialArgs"}
_DISTINCT = 4  # characters
_PROVIDERS_FIELD = re.compile(
    r"(?:.*_)?(?:id|type|reason|signature|fingerprint|tier|at)|.*(?:Id|Type|Reason|Signature|Time)"
    r"|model|modelVersion|object|role|status|created|updated|obfuscation"
    r"|data|b64_json|embedding|encrypted_\w+|redactedContent|p"
)
# An agent's answer names its session and its memory in these. The app chose both.
_HEADERS = ("x-amz-bedrock-agent-session-id", "x-amz-bedrock-agent-memory-id")
_JOINED = re.compile(r"(?<=[A-Za-z0-9])(?!(?<=\d)T\d\d:)[A-Za-z0-9]")  # T parts a date and a time
_IN_DECIMAL = re.compile(r"(?<=\d)\.\d|(?<=\d\.)\d")


def echoed(answer: Answer, values: dict[str, str], provider: str = "") -> dict[str, str]:
    """Those of `values`, by placeholder, that the answer repeats."""
    seen: set[str] = set()

    def note(text: str, place: Place) -> list[Splice]:
        seen.update(value for _, value in _echoes(text, place, values.values(), provider))
        return []

    if values:
        rewrite(answer, note)
        for name in _HEADERS:
            note(answer.headers.get(name, ""), ())
    return {placeholder: value for placeholder, value in values.items() if value in seen}


def swap(
    answer: Answer,
    recorded: dict[str, str],
    current: dict[str, str],
    on_kept: Callable[[str], object] = str,
    provider: str = "",
) -> Answer:
    """The answer with each recorded value replaced by the current one of its placeholder.

    `on_kept` is told of each short value that was left as it is.
    """
    # Unchanged values stay in, so that a shorter value is not found inside one of them.
    swaps = {value: current.get(placeholder, value) for placeholder, value in recorded.items()}
    if all(old == new for old, new in swaps.items()):
        return answer
    masks = {value: placeholder for placeholder, value in recorded.items()}

    def find(text: str, place: Place) -> list[Splice]:
        found = []
        for at, old in _echoes(text, place, swaps, provider):
            if len(old) >= _DISTINCT or _is_meant(text, place, (at, at + len(old)), masks[old]):
                found.append(Splice(at, at + len(old), swaps[old]))
            elif old != swaps[old] and not holds_json(text):  # which is seen again piece by piece
                on_kept(old)
        return found

    headers = {
        name: rewrite_text(value, find) if name in _HEADERS else value
        for name, value in answer.headers.items()
    }
    swapped = replace(answer, headers=headers, content=rewrite(answer, find))
    return answer if swapped == answer else swapped


def _is_meant(text: str, place: Place, span: tuple[int, int], placeholder: str) -> bool:
    """A short value also occurs by chance, as the 1 in "1 item" does."""
    is_whole = span == (0, len(text)) or place[-1:] == (OTHER,)  # the latter is a number
    if is_whole and NAME not in place and not _TOOL_ARGUMENTS.isdisjoint(place[:-1]):
        return True
    return any(match.span() == span for match in pattern_of(placeholder).finditer(text))


def _echoes(
    text: str, place: Place, values: Iterable[str], provider: str
) -> Iterator[tuple[int, str]]:
    """Each whole occurrence and its position: the leftmost, then the longest."""
    found = [(at, value) for value in values if value in text for at in _whole(text, value)]
    if not found or (provider != SERVICE and _is_providers_field(place)):
        return
    done = 0
    for at, value in sorted(found, key=lambda echo: (echo[0], -len(echo[1]))):
        if at >= done:
            yield at, value
            done = at + len(value)


def _whole(text: str, value: str) -> Iterator[int]:
    inside = (_JOINED, _IN_DECIMAL) if value.isdecimal() else (_JOINED,)
    at = text.find(value) if value else -1
    while at >= 0:
        if not any(test.match(text, edge) for test in inside for edge in (at, at + len(value))):
            yield at
        at = text.find(value, at + 1)


def _is_providers_field(place: Place) -> bool:
    if not place or not _USERS_DATA.isdisjoint(place[:-1]):
        return False
    name = next((name for name in reversed(place) if name != ITEM), "")
    return name in (NAME, OTHER) or _PROVIDERS_FIELD.fullmatch(name) is not None
