"""The comparison of two sides, which each form of the review prints."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette.folder.catalog import Progress
from llmtape._cassette.python_values.spelling import spelled_tool_call
from llmtape._cassette.upgrade import former_stem
from llmtape._commands.review import changes, edits
from llmtape._commands.review.changes import BEHAVIOUR, AnswerChange
from llmtape._commands.review.edits import RequestChange
from llmtape._commands.review.pairing import TurnPairing
from llmtape._commands.review.turns import Turn, TurnReader, link
from llmtape._compare.words import cut, shared_start
from llmtape._http.kinds import SERVICE
from llmtape._providers.cost import total
from llmtape._request.redact import Redactor
from llmtape._run.miss import Miss

STATUSES = ("behaviour", "reworded", "added", "removed", "same")
Files = Mapping[str, list[Path]]  # by the name of their tape
_LABEL = 48  # characters


@dataclass(eq=False)
class TurnRow:
    """A turn on one side or on both."""

    old: Turn | None
    new: Turn | None
    changes: list[AnswerChange] = field(default_factory=list)

    @property
    def turn(self) -> Turn | None:
        return self.new or self.old

    @property
    def number(self) -> int:
        return self.turn.number if self.turn else 1

    @property
    def status(self) -> str:
        if self.changes:
            return "behaviour" if self.changes[0].kind in BEHAVIOUR else "reworded"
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
        return self.tape + (f' "{self.label}"' if self.label else "") + turn


class Totals(NamedTuple):
    calls: int
    tokens: int
    cost: float | None

    @classmethod
    def of(cls, turns: Iterable[Turn | None]) -> "Totals":
        found = [turn for turn in turns if turn and turn.api != SERVICE]
        return cls(len(found), sum(t.tokens for t in found), total([t.cost for t in found]))


class Report:
    def __init__(self, old_name: str, new_name: str, is_live: bool = False) -> None:
        """A live run has only the calls that its command reached, and removes nothing."""
        self.old_name, self.new_name, self._is_live = old_name, new_name, is_live
        self.conversations: list[Conversation] = []
        self._edits: dict[Hashable, RequestChange] = {}
        self._edit_counts: Counter[Hashable] = Counter()

    def compare(
        self, old: Files, new: Files, redactor: Redactor, used: Set[Path], progress: Progress
    ) -> None:
        """Tapes whose files are the same on both sides are left out."""
        old, new = _with_former_names_joined(old, new)
        tapes = new.keys() if self._is_live else old.keys() | new.keys()
        files = {tape: (old.get(tape, []), new.get(tape, [])) for tape in sorted(tapes)}
        kept = {
            tape: set() if self._is_live else _equal_files(*both) for tape, both in files.items()
        }
        files = {t: both for t, both in files.items() if max(map(len, both)) > len(kept[t])}
        reader = TurnReader(redactor)
        paths = [path for both in files.values() for side in both for path in side]
        read = {path: list(reader.turns(path)) for path in progress(paths)}
        for tape, both in files.items():
            before, now = ([turn for path in side for turn in read[path]] for side in both)
            for turn in *before, *now:
                turn.is_kept = turn.path.name in kept[tape]
            link(before)
            link(now)
            self._add_tape(tape, list(self._rows(before, now, TurnPairing(before, now, used))))

    def add_miss(self, tape: str, miss: Miss) -> None:
        """Of a call that a live review replays."""
        request = miss.request
        what = "calls a tool" if request.is_tool else "makes a request"
        call = spelled_tool_call(request.url, request.body) if request.is_tool else request.url
        change = AnswerChange("tool", f"{what} that has no recording, and ends there", "", call)
        self.conversations.append(Conversation(tape, [TurnRow(None, None, [change])]))

    @property
    def edits(self) -> list[tuple[RequestChange, int]]:
        """Each with the number of its calls, the most shared first."""
        return [(self._edits[key], count) for key, count in self._edit_counts.most_common()]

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

    def totals(self) -> tuple[Totals, Totals]:
        return _totals([row for _, row in self.rows()])

    def totals_by_tape(self) -> dict[str, tuple[Totals, Totals]]:
        by_tape = defaultdict(list)
        for conversation, row in self.rows():
            by_tape[conversation.tape].append(row)
        return {tape: _totals(rows) for tape, rows in by_tape.items()}

    def _rows(self, old: list[Turn], new: list[Turn], pairing: TurnPairing) -> Iterator[TurnRow]:
        twins = {old_turn: new_turn for new_turn, old_turn in pairing.twins.items()}
        gone: set[Turn] = set()  # Their files may still be there, but no run can reach them.
        for turn in sorted(old, key=lambda turn: turn.number):
            if successor := pairing.new_for.get(turn):
                self._note_edits(turn, successor)
                yield TurnRow(turn, successor, changes.between(turn, successor))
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
            goes_on = before and not before.children and not turn.position
            yield TurnRow(None, turn, [_more_turns(turn)] if goes_on else [])

    def _is_gone(self, turn: Turn, gone: set[Turn], pairing: TurnPairing) -> bool:
        parent = turn.parent
        if not (turn.is_kept or self._is_live) or parent in gone:
            return True
        if parent is None or (successor := pairing.new_for.get(parent)) is None:
            return False
        is_same = (successor.fingerprint, successor.said) == (parent.fingerprint, parent.said)
        return self._is_live or not is_same

    def _note_edits(self, old: Turn, new: Turn) -> None:
        for key, edit in {edit.key: edit for edit in edits.between(old, new)}.items():
            self._edits.setdefault(key, edit)
            self._edit_counts[key] += 1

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
        self.conversations += sorted(found, key=lambda each: each.label)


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


def _totals(rows: list[TurnRow]) -> tuple[Totals, Totals]:
    return Totals.of(row.old for row in rows), Totals.of(row.new for row in rows)


def _length(turn: Turn) -> int:
    line = [turn]
    for each in line:  # grows as it goes
        line += each.children
    return max(each.number for each in line)


def _more_turns(first: Turn) -> AnswerChange:
    return AnswerChange(
        "turns", f"takes {_length(first)} turns, not {first.number - 1}", "", changes.shown(first)
    )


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
    for each, question in questions.items():
        is_long = len(" ".join(question)) > _LABEL and question[: len(shared)] == shared
        rest = question[len(shared) :] if is_long else question
        each.label = cut("…" * (0 < len(rest) < len(question)) + " ".join(rest or question), _LABEL)
