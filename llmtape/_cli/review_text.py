"""A review as lines for a terminal, as Markdown and as JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from typing import Any

from llmtape._cli.output import count, money, safe
from llmtape._commands.review import changes
from llmtape._commands.review.changes import AnswerChange
from llmtape._commands.review.report import Group, Report, TurnRow
from llmtape._commands.review.turns import Turn
from llmtape._compare.words import CUT, cut, in_line, pieces
from llmtape._run.summary import Total

_MOST_LISTED = 30  # edits, or calls that were not checked
_MOST_LINES = 8  # of one answer, or changes of one call
_LONGEST = 1000  # characters of a line
_BRIEF = 300  # characters of a value that is shown whole, and not as a diff
_ROOM = 10_000  # characters for each part of the Markdown. GitHub allows a comment 65,536.
_THE_REST = "The rest is in llmtape review --html FILE, and in --json."
_STATUSES = {"added": "added", "removed": "removed", "unused": "not made in the last run"}


def sections(report: Report) -> dict[str, list[str]]:
    groups = report.groups()
    found = {
        "Requests": _first(_MOST_LISTED, _requests(report)),
        "Behaviour": list(_changes(each for each in groups if each.change.is_behaviour)),
        "Reworded": list(_changes(each for each in groups if not each.change.is_behaviour)),
        "Added or removed": list(_added_or_removed(report)),
        "Not checked": _first(_MOST_LISTED, unchecked(report)),
        "Notes": list(filter(None, [why_unpriced(report)])),
    }
    if setting := wording_setting(report):
        found["Notes"] += ["If these fields are free text, add to [tool.llmtape]:", setting]
    if any(CUT in line for lines in found.values() for line in lines):
        found["Notes"].append(f"Some of this was cut. {_THE_REST}")
    return {k: [line.replace("\n", "\\n") for line in lines] for k, lines in found.items() if lines}


def summary(report: Report) -> str:
    if not report.conversations:
        return "No cassette has changed."
    (old, new), cost = report.totals(), ""
    if old.known_cost or new.known_cost:
        cost = f", cost {spelled_cost(old)} -> {spelled_cost(new)}"
        cost += f" ({cost_ratio(old, new)})" if cost_ratio(old, new) else ""
    return f"{call_counts(report)}. Tokens {token_change(old, new)}{cost}"


def call_counts(report: Report) -> str:
    counts = report.counts()
    differing = counts["behaviour"]
    parts = [f"{differing:,} behave{'s' * (differing == 1)} differently"]
    parts += [f"{counts['reworded']:,} reworded", f"{counts['same']:,} the same"]
    if carried := report.carried_over():
        parts[-1] += f" ({carried:,} carried over, which no model has seen)"
    parts += [f"{counts[status]:,} {name}" for status, name in _STATUSES.items() if counts[status]]
    if report.is_live and report.unchecked:
        parts.append(f"{report.unchecked.total():,} not checked")
    return ", ".join(parts)


def token_change(old: Total, new: Total) -> str:
    return f"{new.tokens / old.tokens - 1:+.0%}" if old.tokens else f"{new.tokens:+,}"


def spelled_cost(totals: Total) -> str:
    if totals.unpriced and not totals.known_cost:
        return "unknown"
    return "at least " * bool(totals.unpriced) + money(totals.known_cost)


def cost_ratio(old: Total, new: Total) -> str:
    """Empty where a sum leaves a call out."""
    return f"{new.cost / old.cost:,.2f}x" if old.cost and new.cost is not None else ""


def why_unpriced(report: Report) -> str:
    turns = (turn for _, row in report.rows() for turn in (row.old, row.new))
    models = sorted({turn.model or turn.api for turn in turns if turn and turn.cost is None})
    if models and not find_spec("genai_prices"):
        return "For costs, install llmtape's [cost] extra."
    return f"No price is known for calls of {', '.join(models)}." if models else ""


def wording_setting(report: Report) -> str:
    entries = report.suggested_wording()
    return f"review_wording = {json.dumps(entries, ensure_ascii=False)}" if entries else ""


def unchecked(report: Report) -> Iterator[str]:
    """The calls that the command made come first."""
    found = sorted(report.unchecked.items(), key=lambda each: each[0][1])
    return (f"{tape}: {count(calls, 'call')} {why}" for (tape, why), calls in found)


def markdown(report: Report) -> str:
    """All that comes from a cassette is in code blocks, where no mark or mention has a meaning."""
    parts = ["### llmtape review", summary(report).replace("$", "\\$")]
    for title, lines in sections(report).items():
        text = ""
        for at, line in enumerate(lines):
            if len(text) + len(line) > _ROOM:
                text += f"{CUT} {count(len(lines) - at, 'more line')}. {_THE_REST}\n"
                break
            text += safe(line) + "\n"
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
        unindented = re.sub(r"(?m)^  ([-+] )", r"\1", text)  # so that they get their colours
        block = f"{fence}diff\n{unindented}{fence}"
        if title not in ("Reworded", "Added or removed"):
            parts += [f"**{title}**", block]
        else:
            parts += [f"<details><summary>{title}</summary>", block, "</details>"]
    return "\n\n".join(parts)


def as_json(report: Report) -> dict[str, Any]:
    def sides(totals: tuple[Total, Total]) -> dict[str, Any]:
        old, new = (each._asdict() | {"cost": each.cost} for each in totals)
        return {"old": old, "new": new}

    def told(change: AnswerChange) -> dict[str, str]:
        return {"kind": change.kind, "text": change.headline, "old": change.old, "new": change.new}

    def answer(turn: Turn) -> dict[str, str]:
        return {
            "cassette": turn.path.stem,
            "function": turn.function,
            "answer": changes.shown(turn),
        }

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
                "changes": list(map(told, row.changes)),
                "old": row.old and answer(row.old),
                "new": row.new and answer(row.new),
            }
            for conversation, row in report.rows()
        ],
        "not_checked": [
            {"tape": tape, "why": why, "calls": calls}
            for (tape, why), calls in report.unchecked.items()
        ],
        "review_wording": report.suggested_wording(),
        "tapes": {tape: sides(totals) for tape, totals in report.totals_by_tape().items()},
    }


def _requests(report: Report) -> Iterator[str]:
    for edit, calls in report.edits:
        text = cut(in_line(pieces(edit.old, edit.new)), _LONGEST)
        if not edit.is_prose and max(len(edit.old), len(edit.new)) <= _BRIEF:
            text = f"{edit.old} -> {edit.new}"
        quote = '"' * edit.is_prose
        yield f"{edit.what} {quote}{text}{quote}, in {count(calls, 'call')}"


def _changes(groups: Iterable[Group]) -> Iterator[str]:
    told: Counter[TurnRow] = Counter()
    for change, ((conversation, row), *others) in groups:
        place = conversation.place_of(row)
        told[row] += not others
        if not others and told[row] > _MOST_LINES:
            yield from [f"{place}: {CUT}"] * (told[row] == _MOST_LINES + 1)
            continue
        if change.kind == "wording":
            subject = f"{change.headline}: " if change.subject else ""
            yield f"{place}{_facts(change)}: {subject}{cut(in_line(change.pieces), _LONGEST)}"
        else:
            yield f"{place}: {change.headline}"
            yield from () if change.is_brief else _old_and_new(change)
        if others:
            places = "; ".join(each.place_of(row) for each, row in others)
            yield f"  and in {count(len(others), 'more call')}: {cut(places)}"


def _facts(change: AnswerChange) -> str:
    facts = "; ".join(
        f"{old} -> {new}" if old and new else f"drops {old}" if old else f"adds {new}"
        for old, new in change.facts
    )
    return facts and f" ({cut(facts)})"


def _old_and_new(change: AnswerChange) -> list[str]:
    old, new = change.old, change.new
    if any(len(text) > _BRIEF or text.count("\n") >= _MOST_LINES for text in (old, new)):
        return [f"  ~ {cut(in_line(change.pieces), _LONGEST)}"]
    sides = ("-", old), ("+", new)
    return [f"  {sign} {line}" for sign, text in sides if text for line in text.split("\n")]


def _added_or_removed(report: Report) -> Iterator[str]:
    for conversation, row in report.rows(*_STATUSES):
        what = "no longer made, or left out of the last run" if row.is_unused else row.status
        yield f"{conversation.place_of(row)}: {what}"


def _first(most: int, lines: Iterable[str]) -> list[str]:
    every = list(lines)
    return every[:most] + [f"{CUT} {len(every) - most:,} more"] * (len(every) > most)
