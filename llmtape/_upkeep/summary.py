"""What a run did, from its journal."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette.shelf import Shelf
from llmtape._errors import CassetteError
from llmtape._tape.journal import read_journal


class _Total(NamedTuple):
    tokens: int
    dollars: float | None


class Summary:
    """Tokens and dollars are read from the cassettes, when they are first asked for."""

    def __init__(self, events: Iterator[dict[str, Any]]) -> None:
        self.functions: dict[Shelf, str] = {}  # one that entered each
        self.left_out: set[str] = set()  # names of tests that did not run; "" where unknown
        self.misses: list[dict[str, Any]] = []
        self._given: dict[str, Counter[tuple[str, int]]] = defaultdict(Counter)
        for event in events:
            if event["event"] == "entered":
                self.functions[Shelf(Path(event["folder"]), event["stem"])] = event["function"]
            elif event["event"] == "left out":
                self.left_out.add(event["test"])
            elif event["event"] == "missed":
                self.misses.append(event)
            elif event["event"] in ("replayed", "recorded"):
                self._given[event["event"]][event["path"], event["index"]] += 1
        self.entered: set[Shelf] = set(self.functions)
        self.used: set[Path] = {Path(path) for given in self._given.values() for path, _ in given}
        self.replayed: int = self._given["replayed"].total()
        self.recorded: int = self._given["recorded"].total()
        self.missed: int = len(self.misses)

    @property
    def tokens(self) -> int:
        """Of the replayed and the recorded calls together."""
        return self._replayed.tokens + self._recorded.tokens

    @property
    def spent(self) -> float | None:
        """Dollars for the recorded calls. None if any has no known price."""
        return self._recorded.dollars

    @property
    def saved(self) -> float | None:
        """Dollars that the replayed calls would have cost. None if any has no known price."""
        return self._replayed.dollars

    @cached_property
    def _replayed(self) -> _Total:
        return _total(self._given["replayed"])

    @cached_property
    def _recorded(self) -> _Total:
        return _total(self._given["recorded"])


def summarize(run_folder: Path) -> Summary:
    return Summary(read_journal(run_folder))


def used_beside(run_folder: Path, since: float) -> set[Path]:
    """The cassettes that other runs have used: a child with a clean environment is one."""
    used: set[Path] = set()
    for other in run_folder.parent.glob("*"):
        with suppress(OSError):  # Old runs are swept away at any time.
            if other != run_folder and other.stat().st_mtime > since:
                used |= summarize(other).used
    return used


def _total(given: Counter[tuple[str, int]]) -> _Total:
    from llmtape._upkeep.stored import Stored
    from llmtape._wire.cost import Prices, total

    tokens, price_list = 0, Prices()
    prices: list[float | None] = []
    stored = None
    for (path, index), times in sorted(given.items()):
        try:
            if stored is None or stored.path != Path(path):
                stored = Stored(Path(path))
            call = stored.call(stored.cassette.responses[index])
        except (CassetteError, IndexError):  # changed since, as in a temporary folder
            prices.append(None)
            continue
        tokens += times * call.usage.total_tokens
        price = price_list.of(call)
        prices.append(price and times * price)
    return _Total(tokens, total(prices))
