"""A review as one web page, which loads nothing and has no script."""

from collections import Counter
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

import jinja2

from llmtape._cli.output import money, safe
from llmtape._cli.review_text import token_change
from llmtape._commands.review import changes
from llmtape._commands.review.report import STATUSES, Conversation, Report, TurnRow
from llmtape._commands.review.turns import Turn
from llmtape._compare import words

_LONGEST = 20_000  # characters of one message
_STATUS_LABELS = {
    "behaviour": "Behaves differently",
    "reworded": "Reworded",
    "added": "Added",
    "removed": "Removed",
    "same": "The same",
}


class Line(NamedTuple):
    """A message on both sides."""

    role: str
    pieces: tuple[words.Piece, ...]
    has_old: bool
    has_new: bool

    @property
    def is_shared(self) -> bool:
        return self.has_old and self.has_new and not any(p.is_changed for p in self.pieces)


def render(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: safe(value) if type(value) is str else value,
    )
    template = files(__package__).joinpath("review_page.html").read_text("utf-8")
    conversations = sorted(report.conversations, key=lambda each: STATUSES.index(each.status))
    tags = {each: _tags(each) for each in conversations}
    counted = Counter(tag for own in tags.values() for tag in own)
    # The filters, in order. "behaviour" is named first only to put it before its kinds.
    labels = {"behaviour": "", **changes.BEHAVIOUR, **_STATUS_LABELS}
    return environment.from_string(template).render(
        report=report,
        conversations=conversations,
        tags=tags,
        labels=changes.KINDS | _STATUS_LABELS,
        filters=[(tag, label, counted[tag]) for tag, label in labels.items() if counted[tag]],
        lines=_lines,
        pieces=words.pieces,
        money=money,
        token_change=token_change,
    )


def _tags(conversation: Conversation) -> list[str]:
    """What the filter goes by."""
    kinds = (change.kind for row in conversation.rows for change in row.changes)
    return [conversation.status, *dict.fromkeys(k for k in kinds if k in changes.BEHAVIOUR)]


def _lines(row: TurnRow) -> Iterator[Line]:
    if row.turn is None:
        yield _line("tool", None, row.changes[0].new)
        return
    old, new = (_texts(turn) if turn else {} for turn in (row.old, row.new))
    for role in dict.fromkeys([*new, *old]):
        yield _line(role, old.get(role), new.get(role))


def _texts(turn: Turn) -> dict[str, str]:
    is_tool = turn.api == "tool"
    is_result = any(message.tool_results for message in turn.news)
    asker = "call" if is_tool else "tool result" if is_result else "user"
    return {asker: turn.question, "result" if is_tool else "answer": changes.shown(turn)}


def _line(role: str, old: str | None, new: str | None) -> Line:
    a, b = (
        words.cut(text if text is not None else old or new or "", _LONGEST) for text in (old, new)
    )
    return Line(role, words.pieces(a, b), old is not None, new is not None)
