"""A review as lines for a terminal, as Markdown and as JSON."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from llmtape._cli.output import count, money, safe
from llmtape._commands.review import changes
from llmtape._commands.review.edits import RequestChange
from llmtape._commands.review.report import Report, Totals
from llmtape._compare import words

_MOST_EDITS = 10
_MOST_LINES = 8  # of one answer
_ROOM = 14_000  # characters for each part of the Markdown. GitHub allows a comment 65,536.


def sections(report: Report) -> dict[str, list[str]]:
    found = {
        "Requests": list(_requests(report)),
        "Behaviour": list(_behaviour(report)),
        "Reworded": list(_reworded(report)),
        "Added or removed": list(_added_or_removed(report)),
    }
    return {title: lines for title, lines in found.items() if lines}


def summary(report: Report) -> str:
    if not report.conversations:
        return "No cassette has changed."
    counts, (old, new) = report.counts(), report.totals()
    differing = counts["behaviour"]
    parts = [f"{differing:,} behave{'s' * (differing == 1)} differently"]
    parts += [f"{counts['reworded']:,} reworded", f"{counts['same']:,} the same"]
    if carried := report.carried_over():
        parts[-1] += f" ({carried:,} carried over, which no model has seen)"
    parts += [f"{counts[status]:,} {status}" for status in ("added", "removed") if counts[status]]
    cost = f", cost {money(old.cost)} -> {money(new.cost)}" if old.cost and new.cost else ""
    return f"{', '.join(parts)}. Tokens {token_change(old, new)}{cost}"


def token_change(old: Totals, new: Totals) -> str:
    return f"{new.tokens / old.tokens - 1:+.0%}" if old.tokens else f"{new.tokens:+,}"


def markdown(report: Report) -> str:
    """All that comes from a cassette is in code blocks, where no mark or mention has a meaning."""
    parts = ["### llmtape review", summary(report).replace("$", "\\$")]
    for title, lines in sections(report).items():
        text = ""
        for at, line in enumerate(lines):
            if len(text) + len(line) > _ROOM:
                text += f"… and {count(len(lines) - at, 'more line')}. See llmtape review --html.\n"
                break
            text += safe(line) + "\n"
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
        unindented = re.sub(r"(?m)^  ([-+] )", r"\1", text)  # so that they get their colours
        block = f"{fence}diff\n{unindented}{fence}"
        if title in ("Requests", "Behaviour"):
            parts += [f"**{title}**", block]
        else:
            parts += [f"<details><summary>{title}</summary>", block, "</details>"]
    return "\n\n".join(parts)


def as_json(report: Report) -> dict[str, Any]:
    def sides(totals: tuple[Totals, Totals]) -> dict[str, Any]:
        return {"old": totals[0]._asdict(), "new": totals[1]._asdict()}

    return {
        "summary": report.counts() | {"carried_over": report.carried_over()},
        "total": sides(report.totals()),
        "requests": [
            {"what": edit.what, "old": edit.old, "new": edit.new, "calls": calls}
            for edit, calls in report.edits
        ],
        "calls": [
            {
                "tape": conversation.tape,
                "label": conversation.label,
                "turn": row.number,
                "status": row.status,
                "changes": [{"kind": each.kind, "text": each.headline} for each in row.changes],
                **{
                    side: turn and {"cassette": turn.path.stem, "answer": changes.shown(turn)}
                    for side, turn in {"old": row.old, "new": row.new}.items()
                },
            }
            for conversation, row in report.rows()
        ],
        "tapes": {tape: sides(totals) for tape, totals in report.totals_by_tape().items()},
    }


def _requests(report: Report) -> Iterator[str]:
    edits = report.edits
    for edit, calls in edits[:_MOST_EDITS]:
        yield _one_line(f"{edit.what} {_edit(edit)}, in {count(calls, 'call')}")
    if len(edits) > _MOST_EDITS:
        yield f"and {count(len(edits) - _MOST_EDITS, 'more edit')}"


def _edit(edit: RequestChange) -> str:
    if edit.is_prose:
        return f'"{words.cut(words.in_line(edit.old, edit.new), 1000)}"'
    return f"{edit.old} -> {edit.new}"


def _behaviour(report: Report) -> Iterator[str]:
    for conversation, row in report.rows("behaviour"):
        for change in row.changes:
            yield _one_line(f"{conversation.place_of(row)}: {change.headline}")
            for sign, text in ("-", change.old), ("+", change.new):
                lines = text.splitlines()
                shown = lines[:_MOST_LINES] + ["…"] * (len(lines) > _MOST_LINES)
                yield from (f"  {sign} {words.cut(line)}" for line in shown)


def _reworded(report: Report) -> Iterator[str]:
    brief: Counter[tuple[str, str]] = Counter()
    for conversation, row in report.rows("reworded"):
        change = row.changes[0]
        if change.kind == "wording":
            diff = words.cut(words.in_line(change.old, change.new), 1000)
            yield _one_line(f"{conversation.place_of(row)}: {diff}")
        else:
            brief[conversation.tape, change.headline] += 1
    for (tape, headline), calls in brief.items():
        yield _one_line(f"{tape}: {headline}, in {count(calls, 'call')}")


def _added_or_removed(report: Report) -> Iterator[str]:
    for conversation, row in report.rows("added", "removed"):
        yield _one_line(f"{conversation.place_of(row)}: {row.status}")


def _one_line(text: str) -> str:
    return text.replace("\n", "\\n")
