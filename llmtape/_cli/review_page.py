"""A review as one web page, which loads nothing."""

import base64
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2

from llmtape._cli import review_text
from llmtape._cli.output import count, safe
from llmtape._commands.review import changes
from llmtape._commands.review.report import STATUSES, Conversation, Group, Report, TurnRow, title
from llmtape._commands.review.turns import Turn
from llmtape._compare import words
from llmtape._run.shell_hints import llmtape_command

_KINDS = changes.BEHAVIOUR | {"fact": "Number or negation"}
_STATUSES = {
    "behaviour": "Behaves differently",
    "reworded": "Reworded",
    "added": "Added",
    "removed": "Removed",
    "unused": "No longer made",
    "same": "The same",
}


class Entry(NamedTuple):
    conversation: Conversation
    id: str  # the same in each review of these cassettes
    title: str
    changes: list[changes.AnswerChange]  # the gravest first
    kinds: list[str]
    function: str
    command: str  # that shows its last cassette, if that is still there

    @classmethod
    def of(cls, conversation: Conversation, is_live: bool, folder: Path | None) -> "Entry":
        rows = conversation.rows
        found = [change for row in rows for change in row.changes]
        found.sort(key=lambda change: (not change.is_behaviour, not change.facts))
        kinds = dict.fromkeys("fact" if change.facts else change.kind for change in found)
        first = rows[0].turn
        stored = list(filter(None, (row.old if is_live else row.new for row in rows)))
        name = conversation.tape, (first.fingerprint, first.position) if first else found
        return cls(
            conversation,
            "c" + sha256(ascii(name).encode()).hexdigest()[:12],
            conversation.label or title(first.question if first else found[0].new),
            found,
            [kind for kind in kinds if kind in _KINDS],
            first.function if first else "",
            llmtape_command("show", folder, stored[-1].path.stem) if stored else "",
        )


def render(report: Report, cassette_dir: Path | None) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: safe(value) if type(value) is str else value,
    )
    template, style, script = (
        files(__package__).joinpath(f"review_page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    groups = _gathered(report.groups())
    numbers = defaultdict(list)  # of the groups that each conversation is in
    for number, group in enumerate(groups):
        for conversation, _ in group.places:
            numbers[conversation].append(number)
    ranked = sorted(report.conversations, key=lambda c: (STATUSES.index(c.status), numbers[c][:1]))
    entries = [Entry.of(each, report.is_live, cassette_dir) for each in ranked]
    return environment.from_string(template).render(
        report=report,
        entries=entries,
        entry_for={each.conversation: each for each in entries},
        groups=list(enumerate(groups)),
        group_numbers=numbers,
        labels=_KINDS | _STATUSES,
        statuses=Counter(each.conversation.status for each in entries),
        kinds=Counter(kind for each in entries for kind in each.kinds),
        is_shared_as_is=lambda change, places: all(change in row.changes for _, row in places),
        messages=_messages,
        style=style,
        script=script,
        script_hash=base64.b64encode(sha256(script.encode()).digest()).decode(),
        text=review_text,
        words=words,
        count=count,
    )


def _gathered(groups: list[Group]) -> list[Group]:
    """To keep the overview short, lone changes of one field or one tool share a row."""
    found: dict[Hashable, Group] = {}
    for change, places in groups:
        key: Hashable = change.kind, change.subject, change.field, change.verb
        if change.kind == "tool":
            key = key, *re.findall(r"(?m)^[\w.-]+(?=\()", f"{change.old}\n{change.new}")
        elif change.facts or places[1:]:
            key = change.key
        found.setdefault(key, Group(change, [])).places.extend(places)
    return sorted(found.values(), key=lambda group: group.rank)


def _messages(row: TurnRow) -> Iterator[tuple[str, str | None, str | None]]:
    """Each one's role, and its old and new text. None is for a side that lacks it."""
    if row.turn is None:
        yield "call", None, row.changes[0].new
        return
    old, new = (dict(_texts(turn)) if turn else {} for turn in (row.old, row.new))
    for key in sorted({**new, **old}, key=lambda key: key[0] in ("answer", "result")):
        yield key[0], old.get(key), new.get(key)


def _texts(turn: Turn) -> Iterator[tuple[tuple[str, int], str]]:
    if turn.system and turn.system != (turn.parent and turn.parent.system):
        yield ("system", 0), turn.system
    seen: Counter[str] = Counter()
    for message in turn.news:
        role = "call" if turn.is_apps_own else message.role
        seen[role] += 1
        lines = message.full_text, *map(changes.spelled_call, message.tool_calls)
        yield (role, seen[role]), "\n".join(filter(None, lines)) or "(no text)"
    yield ("result" if turn.is_apps_own else "answer", 0), changes.shown(turn)
