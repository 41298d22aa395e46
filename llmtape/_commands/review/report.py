"""The comparison of two sides, which each form of the review prints."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette.folder.catalog import Progress
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.folder.view import made_inside
from llmtape._cassette.python_values.spelling import spelled_tool_call
from llmtape._cassette.upgrade import former_stem
from llmtape._commands.review import changes, edits
from llmtape._commands.review.changes import AnswerChange, Comparer
from llmtape._commands.review.edits import RequestChange
from llmtape._commands.review.pairing import TurnPairing
from llmtape._commands.review.turns import Turn, TurnReader, link
from llmtape._compare.free_text import FreeText
from llmtape._compare.words import cut, shared_start
from llmtape._config.settings import Settings
from llmtape._run.miss import Miss
from llmtape._run.summary import Summary, Total

STATUSES = ("behaviour", "reworded", "added", "removed", "unused", "same")
Files = Mapping[str, list[Path]]  # by the name of their tape
_LABEL = 48  # characters, in a terminal's line
_TITLE = 200


@dataclass(eq=False)
class TurnRow:
    """A turn on one side or on both."""

    old: Turn | None
    new: Turn | None
    changes: list[AnswerChange] = field(default_factory=list)
    is_unused: bool = False  # Its cassette is still there, but the last run did not use it.

    @property
    def turn(self) -> Turn | None:
        return self.new or self.old

    @property
    def number(self) -> int:
        return self.turn.number if self.turn else 1

    @property
    def status(self) -> str:
        if self.changes:
            return "behaviour" if self.changes[0].is_behaviour else "reworded"
        if self.is_unused:
            return "unused"
        return "same" if self.old and self.new else "added" if self.new else "removed"


@dataclass(eq=False)
class Conversation:
    tape: str
    rows: list[TurnRow]
    label: str = ""  # what tells it from the tape's others

    @property
    def status(self) -> str:
        return min((row.status for row in self.rows), key=STATUSES.index)

    def place_of(self, row: TurnRow) -> str:
        turn = f", turn {row.number}" if self.rows[-1].number > 1 else ""
        label = cut(self.label, _LABEL, "…")
        return self.tape + (f' "{label}"' if label else "") + turn


class Group(NamedTuple):
    """A change, and all the calls that have it."""

    change: AnswerChange
    places: list[tuple[Conversation, TurnRow]]

    @property
    def rank(self) -> tuple[int, ...]:
        """Behaviour, then another number or negation, and within each the most shared."""
        return not self.change.is_behaviour, not self.change.facts, -len(self.places)


class Report:
    def __init__(self, old_name: str, new_name: str, run: Summary, is_live: bool) -> None:
        """`run` made the new side. A live one has only the calls that its command reached."""
        self.old_name, self.new_name, self._run, self.is_live = old_name, new_name, run, is_live
        self.conversations: list[Conversation] = []
        self.unchecked: Counter[tuple[str, str]] = Counter()  # calls, by their place and the reason
        self._edits: dict[Hashable, list[RequestChange]] = defaultdict(list)  # one for each call
        self._reader, self._free_text = TurnReader(), FreeText(Settings({}).review_wording)

    def compare(self, old: Files, new: Files, progress: Progress) -> None:
        """Tapes whose files are the same on both sides are left out."""
        old, new = _with_former_names_joined(old, new)
        tapes = sorted(new if self.is_live else old.keys() | new.keys(), key=_in_natural_order)
        files = {tape: (old.get(tape, []), new.get(tape, [])) for tape in tapes}
        kept = {tape: set() if self.is_live else _equal_files(*f) for tape, f in files.items()}
        files = {t: both for t, both in files.items() if max(map(len, both)) > len(kept[t])}
        paths = Counter(path for both in files.values() for side in both for path in side)
        read = {path: list(self._reader.turns(path)) for path in progress(list(paths))}

        def turns(path: Path) -> list[Turn]:
            """Each tape that reads a file through `also` links its turns in its own way."""
            return [replace(t, children=[]) for t in read[path]] if paths[path] > 1 else read[path]

        used = set() if self.is_live else self._run.used
        for tape, both in files.items():
            before, now = ([turn for path in side for turn in turns(path)] for side in both)
            if self.is_live:  # No other call takes the place of a sub-agent's, which was not made.
                asked = {turn.fingerprint for turn in now}
                before = [t for t in before if t.fingerprint in asked or t.path not in self._inside]
            for turn in *before, *now:
                turn.is_kept = turn.path.name in kept[tape]
            link(before)
            link(now)
            rows = list(self._rows(before, now, TurnPairing(before, now, used)))
            self._find_unused(tape, rows, used)
            self._add_tape(tape, rows)

    def add_unchecked(self, recorded: Mapping[str, list[Turn]]) -> None:
        """Of all the recorded model calls, those that a live review has not compared."""
        compared = {(row.old.path, row.old.position) for _, row in self.rows() if row.old}
        for tape, turns in recorded.items():
            for turn in turns:
                if turn.is_apps_own or (turn.path, turn.position) in compared:
                    continue
                if turn.path in self._inside:
                    why = "inside a taped tool, which was replayed"
                elif turn.path not in self._run.used:
                    why = "not made by the command"
                elif turn.request.url in self._run.unchecked:
                    why = f"replayed, as llmtape doesn't know the API of {turn.request.url}"
                else:
                    why = "replayed"
                self.unchecked[tape, why] += 1

    def add_miss(self, tape: str, miss: Miss) -> None:
        """Of a call that a live review replays."""
        request = miss.request
        what = "calls a tool" if request.is_tool else "makes a request"
        call = spelled_tool_call(request.url, request.body) if request.is_tool else request.url
        change = AnswerChange("tool", f"{what} that has no recording, and ends there", "", call)
        self.conversations.append(Conversation(tape, [TurnRow(None, None, [change])]))

    @property
    def edits(self) -> list[tuple[RequestChange, int]]:
        """Each with the number of its calls: the model first, and then the most shared."""
        shared = sorted(self._edits.values(), key=len, reverse=True)
        found = [(alike[0], len(alike)) for alike in shared]
        return sorted(found, key=lambda each: (*edits.FIRST, each[0].what).index(each[0].what))

    def groups(self) -> list[Group]:
        found: dict[Hashable, Group] = {}
        for conversation, row in self.rows():
            for key, change in {c.key: c for c in row.changes}.items():
                found.setdefault(key, Group(change, [])).places.append((conversation, row))
        return sorted(found.values(), key=lambda group: group.rank)

    def suggested_wording(self) -> list[str]:
        """All of `review_wording`, if more entries would make some answers mere rewordings."""
        rows = (row for _, row in self.rows("behaviour"))
        needed = ([each.suggestion for each in row.changes if each.is_behaviour] for row in rows)
        new = sorted({entry for entries in needed if all(entries) for entry in entries})
        return new and self._free_text.entries + new

    def rows(self, *statuses: str) -> list[tuple[Conversation, TurnRow]]:
        every = ((each, row) for each in self.conversations for row in each.rows)
        return [(each, row) for each, row in every if not statuses or row.status in statuses]

    def counts(self) -> dict[str, int]:
        counted = Counter(row.status for _, row in self.rows())
        return {status: counted[status] for status in STATUSES}

    def carried_over(self) -> int:
        """The answers that are the same only because `accept` copied them."""
        rows = (row for _, row in self.rows("same") if row.new and not row.new.is_kept)
        return sum("carried_over" in row.new.metadata for row in rows if row.new)

    def totals(self) -> tuple[Total, Total]:
        return _totals([row for _, row in self.rows()])

    def totals_by_tape(self) -> dict[str, tuple[Total, Total]]:
        by_tape = defaultdict(list)
        for conversation, row in self.rows():
            by_tape[conversation.tape].append(row)
        return {tape: _totals(rows) for tape, rows in by_tape.items()}

    def _rows(self, old: list[Turn], new: list[Turn], pairing: TurnPairing) -> Iterator[TurnRow]:
        twins = {old_turn: new_turn for new_turn, old_turn in pairing.twins.items()}
        gone: set[Turn] = set()  # Their files may still be there, but no run can reach them.
        for turn in sorted(old, key=lambda turn: turn.number):
            if successor := pairing.new_for.get(turn):
                for key, edit in {e.key: e for e in edits.between(turn, successor)}.items():
                    self._edits[key].append(edit)
                yield TurnRow(turn, successor, Comparer(self._free_text).between(turn, successor))
            elif self._is_gone(turn, gone, pairing):
                gone.add(turn)
            elif turn.is_kept:
                yield TurnRow(turn, twins[turn])
        for turn in (turn for turn in old if turn in gone):
            parent = turn.parent
            ends_early = parent and parent not in gone and gone.issuperset(parent.children)
            is_first = parent and ends_early and turn in parent.children[:1]
            yield TurnRow(turn, None, [_fewer_turns(turn)] if is_first else [])
        for turn in (turn for turn in new if not (turn.is_kept or turn in pairing.old_for)):
            before = pairing.counterpart(turn.parent)
            goes_on = before and not before.children and (turn.follows or not turn.position)
            yield TurnRow(None, turn, [_more_turns(turn)] if goes_on else [])

    def _is_gone(self, turn: Turn, gone: set[Turn], pairing: TurnPairing) -> bool:
        parent = turn.parent
        if not (turn.is_kept or self.is_live) or parent in gone:
            return True
        if parent is None or (successor := pairing.new_for.get(parent)) is None:
            return False
        if self.is_live:  # What a tape reads through `also` may go on further than its own calls.
            return TapeFiles.of(turn.path).stem == TapeFiles.of(successor.path).stem
        return (successor.fingerprint, successor.said) != (parent.fingerprint, parent.said)

    def _find_unused(self, tape: str, rows: list[TurnRow], used: Set[Path]) -> None:
        """Only a run that used the tape's new cassettes can tell that of the unchanged ones."""
        run, turns = self._run, [(row, row.new) for row in rows if row.new]
        knows = any(new.path in used for _, new in turns if not new.is_kept)
        is_edited = any(r.old and r.old.fingerprint != new.fingerprint for r, new in turns)
        for row, new in turns:
            if not new.is_kept or new.path in used:
                continue
            if knows and TapeFiles.of(new.path) not in run.cut_short:
                has_run = new.is_apps_own and run.ran_tools
                row.is_unused = not (has_run or new.path in self._inside)
            elif is_edited:
                self.unchecked[tape, "not recorded again, and perhaps no longer made"] += 1

    @cached_property
    def _inside(self) -> set[Path]:
        return made_inside(self._run.used)

    def _add_tape(self, tape: str, rows: list[TurnRow]) -> None:
        row_of = {turn: row for row in rows for turn in (row.old, row.new) if turn}
        by_start: dict[TurnRow, list[TurnRow]] = {}
        starts: dict[TurnRow, TurnRow] = {}
        for row in sorted(rows, key=lambda row: row.number):
            assert row.turn
            earlier = row_of.get(row.turn.parent) if row.turn.parent else None
            starts[row] = starts.get(earlier, row) if earlier else row
            by_start.setdefault(starts[row], []).append(row)
        found = [Conversation(tape, rows) for rows in by_start.values()]
        if len(found) > 1:
            _label(found)
        self.conversations += sorted(found, key=lambda each: _in_natural_order(each.label))


def _with_former_names_joined(old: Files, new: Files) -> tuple[Files, Files]:
    """The tape app/ask also reads `app__ask`, or `__main____ask` if app.py is run."""
    heirs = defaultdict(list)
    for tape in new if any("__" in name and "/" not in name for name in old) else ():
        module, _, function = tape.rpartition("/")
        for each in {module, "__main__"} if module else ():
            heirs[former_stem(each, function)].append(tape)

    def joined(files: Files) -> Files:
        found: dict[str, list[Path]] = defaultdict(list)
        for tape, paths in files.items():
            found[heirs[tape][0] if len(heirs.get(tape, ())) == 1 else tape] += paths
        return found

    return joined(old), joined(new)


def _equal_files(old: list[Path], new: list[Path]) -> set[str]:
    by_name = {path.name: path for path in old}
    shared = (path for path in new if path.name in by_name)
    return {path.name for path in shared if _are_equal(path, by_name[path.name])}


def _are_equal(one: Path, other: Path) -> bool:
    """Git may check a file out with other line ends than llmtape wrote it with."""
    try:
        a, b = one.read_bytes(), other.read_bytes()
    except OSError:  # Reading it as a cassette will say what is wrong.
        return False
    return a == b or a.replace(b"\r\n", b"\n") == b.replace(b"\r\n", b"\n")


def _totals(rows: list[TurnRow]) -> tuple[Total, Total]:
    """Unused calls count on neither side, as the run may only have left their test out."""
    rows = [row for row in rows if not row.is_unused]
    return _total(row.old for row in rows), _total(row.new for row in rows)


def _total(turns: Iterable[Turn | None]) -> Total:
    found = [turn for turn in turns if turn and not turn.is_apps_own]
    prices = [turn.cost for turn in found if turn.cost is not None]
    return Total(len(found), sum(t.tokens for t in found), sum(prices), len(found) - len(prices))


def _in_natural_order(text: str) -> str:
    """So that 2 comes before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), text.casefold())


def _length(turn: Turn) -> int:
    line = [turn]
    for each in line:  # grows as it goes
        line += each.children
    return max(each.number for each in line)


def _more_turns(first: Turn) -> AnswerChange:
    headline = f"takes {_length(first)} turns, not {first.number - 1}"
    return AnswerChange("turns", headline, "", changes.shown(first))


def _fewer_turns(first: Turn) -> AnswerChange:
    taken = first.number - 1
    headline = f"ends after {taken} turn{'s' * (taken > 1)}, not {_length(first)}"
    return AnswerChange("turns", headline, changes.shown(first))


def _label(conversations: list[Conversation]) -> None:
    """By the opening question, less the first words that all of them have."""
    turns = {each: each.rows[0].turn for each in conversations}
    questions = {each: turn.question.split() for each, turn in turns.items() if turn}
    asked = [questions[each] for each, turn in turns.items() if turn and turn.kind == "text"]
    shared = asked[0][: shared_start(min(asked), max(asked))] if len(asked) > 1 else []
    shared = shared if len(shared) > 2 else []  # Fewer words are no template.
    for each, question in questions.items():
        is_long = len(" ".join(question)) > _LABEL and question[: len(shared)] == shared
        rest = question[len(shared) :] if is_long else question
        each.label = "…" * (0 < len(rest) < len(question)) + title(" ".join(rest or question))


def title(question: str) -> str:
    """A long prompt may have its question at either end."""
    text = " ".join(question.split())
    start, end = text[: _TITLE // 2].rsplit(" ", 1)[0], text[-_TITLE // 2 :].split(" ", 1)[-1]
    return text if len(text) <= _TITLE else f"{start} … {end}"
