"""What a run did, from its journal."""

from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.folder.view import CassetteView
from llmtape._config.process import PYTEST
from llmtape._errors import CassetteError
from llmtape._providers.cost import Prices
from llmtape._run.journal import read_journal, still_unanswered
from llmtape._run.miss import Miss
from llmtape._run.prune_guard import GUESTS


class Total(NamedTuple):
    calls: int
    tokens: int
    known_cost: float
    unpriced: int  # calls with no known price

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.known_cost


def short_name(files: TapeFiles) -> str:
    """The same in any cassette folder: which one a test uses shows only once it runs."""
    return f"{files.folder.name}/{files.stem}"


class Summary:
    """Folders are resolved, so two links to one cassette give the same path."""

    def __init__(self, run_folder: Path) -> None:
        self._folder, real = run_folder, cache(Path.resolve)
        self.entered: dict[TapeFiles, set[str]] = {}  # with the programs that entered it
        self.misses: list[Miss] = []
        self.borrowed: list[Miss] = []  # under `accept -- CMD`
        self.live: list[tuple[str | None, str]] = []  # each call's warning and test
        self.failures: dict[str, list[str]] = defaultdict(list)  # by the id of a `CommandTape`
        self._given: dict[str, Counter[tuple[str, int]]] = defaultdict(Counter)
        events = list(read_journal(run_folder))
        self.has_unsaved_answer = any(event["live"] for event in still_unanswered(events))
        # By `review --live`: the calls of an API that llmtape doesn't know.
        self.unchecked = {event["request"] for event in events if event["event"] == "unchecked"}
        self.also: dict[TapeFiles, set[TapeFiles]] = defaultdict(set)  # under that too
        self.is_torn = any(event["event"] == "torn" for event in events)
        for event in events:
            if event["event"] == "entered":
                files = TapeFiles(real(Path(event["folder"])), event["stem"])
                self.entered.setdefault(files, set()).add(event.get("program", ""))
            elif event["event"] == "also":
                own, *also = (TapeFiles(real(Path(f)), s) for f, s in (event["of"], *event["also"]))
                self.also[own].update(also)
            elif event["event"] == "live":
                self.live.append((event["warning"], event["test"]))
            elif event["event"] == "failed":
                self.failures[event["command"]].append(event["message"])
            elif event["event"] in ("miss", "borrowed") and "offers" in event["miss"]:  # not 0.3's
                misses = self.misses if event["event"] == "miss" else self.borrowed
                misses.append(Miss.from_json(event["miss"]))
            elif event["event"] in ("replayed", "recorded", "overridden"):
                self._given[event["event"]][event["path"], event["index"]] += 1
        paths = (Path(path) for given in self._given.values() for path, _ in given)
        self.used: set[Path] = {real(path.parent) / path.name for path in paths}
        # A call that got no answer ends a conversation early, so its later turns only seem unused.
        # A later success proves nothing: it may be another conversation's, and not a retry.
        tapes = (tape for event in events for tape in event.get("tapes", ()))
        self.cut_short = {TapeFiles(real(Path(folder)), stem) for folder, stem in tapes}
        self.cut_short.update(files for miss in self.misses for files in miss.tapes)
        tapes = (tape for event in events for tape in event.get("tool_tapes", ()))
        self.ran_tools = {TapeFiles(real(Path(folder)), stem) for folder, stem in tapes}
        passed = {event["test"]: event["own"] for event in events if event["event"] == "passed"}
        absent = [e for e in events if e["event"] == "expected" and e["test"] not in passed]
        self.left_out: set[str] = {event["test"] for event in absent}  # tests and test files
        self.read_by_left_out: set[str] = {name for event in absent for name in event["reads"]}
        self.own_tapes: set[str] = {name for own in passed.values() for name in own}
        # Only its plugin can vouch that pytest has run all its tests.
        self.programs = {name for names in self.entered.values() for name in names} - {PYTEST}
        self.programs |= {PYTEST} if passed else set()

    def add_use_beside(self, since: float) -> None:
        """Count what other runs have used too: a child with a clean environment is one.

        The tapes that they entered don't count, as nothing says that they passed or were whole.
        """
        guests = Summary(self._folder / GUESTS)
        self.is_torn |= guests.is_torn
        self._add_use(guests)
        for other in self._folder.parent.glob("*"):
            with suppress(OSError):  # Old runs are swept away at any time.
                times = (journal.stat().st_mtime for journal in other.glob("*.jsonl"))
                if other != self._folder and max(times, default=0) > since:
                    self._add_use(Summary(other))

    def _add_use(self, other: "Summary") -> None:
        self.used |= other.used
        self.cut_short |= other.cut_short
        self.ran_tools |= other.ran_tools

    def total(self, source: str) -> Total:
        """Of the model calls that were "replayed" or "recorded", as their cassettes tell."""
        tokens, price_list, read = 0, Prices(), lru_cache(maxsize=1)(CassetteView)
        calls = self._given[source].total()
        dollars, unpriced = 0.0, 0
        for (path, index), times in sorted(self._given[source].items()):
            try:
                stored = read(Path(path))
                call = stored.call(stored.cassette.responses[index])
            except (CassetteError, IndexError):  # changed since, as in a temporary folder
                unpriced += times
                continue
            calls -= times * stored.kind.is_apps_own
            tokens += times * call.usage.total_tokens
            price = price_list.of(call)
            dollars += times * (price or 0)
            unpriced += times * (price is None)
        return Total(calls, tokens, dollars, unpriced)
