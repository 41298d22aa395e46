"""Which changes of text may be only a rewording, and which of those to read first."""

import re
from collections.abc import Iterable

from llmtape._compare.diff import Difference
from llmtape._compare.words import UNSPACED, Piece
from llmtape._request.rules import spell_path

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


def suggestion(change: Difference) -> str:
    """The entry for a field that holds a sentence, or else nothing."""
    if not all(isinstance(v, str) and _length(v) >= _SENTENCE for v in (change.old, change.new)):
        return ""
    return spell_path("*" if isinstance(step, int) else step for step in change.path)


def _length(text: str) -> int:
    return len(_WORD.findall(text))
