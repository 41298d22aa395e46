"""Which changes of text may be only a rewording, and which of those to read first."""

import re
from collections.abc import Iterable

from llmtape._compare.diff import MISSING, Difference
from llmtape._compare.words import UNSPACED, Piece
from llmtape._request.rules import parse_path, spell_path

_FEW_WORDS = 5
_SENTENCE = 4  # words
_WORD = re.compile(rf"[{UNSPACED}]{{1,3}}|[^\s{UNSPACED}]+")
_FINAL_MARKS = " .,;:!?…\u3002\uff01\uff1f"
_FACT = re.compile(
    r"(?<!\w)-\d+(?:[.,:]\d+)*|\d+(?:[.,:]\d+)*|\b(?:"
    r"(?P<not>not|cannot|unable|\w+n['\u2019]t)|no|never|none|nothing|nobody|neither|nor|without"
    r"|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|fif)teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:four|six|seven|eigh|nine)teen"
    r"|half|twice|hundred|thousand|[mb]illion)\b",
    re.IGNORECASE,
)


def is_another_short_answer(old: str, new: str) -> bool:
    a, b = (" ".join(text.casefold().split()).rstrip(_FINAL_MARKS) for text in (old, new))
    return a != b and min(_length(a), _length(b)) <= _FEW_WORDS


def changed_facts(edits: Iterable[Piece]) -> list[Piece]:
    """The numbers and negations of each edit that changes them. "can't" equals "can not"."""
    found = []
    for edit in edits:
        sides = [list(_FACT.finditer(text)) for text in edit]
        old, new = ([each.lastgroup or each[0].lower() for each in side] for side in sides)
        if old != new:
            found.append(Piece(*(" ".join(each[0] for each in side) for side in sides)))
    return found


class FreeText:
    """The fields that `review_wording` names."""

    def __init__(self, entries: Iterable[str]) -> None:
        self.entries = list(entries)
        self._paths = [parse_path(entry) for entry in self.entries]

    def covers(self, change: Difference) -> bool:
        """Not if the field is new, gone or empty. A list may gain or lose a text."""
        values, path = [change.old, change.new], change.path
        if path and isinstance(path[-1], int):
            values = [value for value in values if value is not MISSING]
        return all(isinstance(value, str) and value.strip() for value in values) and any(
            len(entry) <= len(path)
            and all(step in ("*", str(name)) for step, name in zip(entry, path, strict=False))
            for entry in self._paths
        )


def suggestion(change: Difference) -> str:
    """The entry for a field that holds a sentence, or else nothing."""
    if not all(isinstance(v, str) and _length(v) >= _SENTENCE for v in (change.old, change.new)):
        return ""
    return spell_path("*" if isinstance(step, int) else step for step in change.path)


def _length(text: str) -> int:
    return len(_WORD.findall(text))
