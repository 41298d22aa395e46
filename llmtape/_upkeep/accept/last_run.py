"""The misses of the last run, and the cassettes that could answer them."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from llmtape._cassette.conversation import exact_fingerprint
from llmtape._cassette.shelf import Query, Shelf
from llmtape._request import diff
from llmtape._request.request import fingerprint
from llmtape._request.rules import Rules
from llmtape._tape.journal import last_run_folder
from llmtape._tape.miss import Miss
from llmtape._upkeep.catalog import Catalog
from llmtape._upkeep.stored import Stored, ancestors, readable
from llmtape._upkeep.summary import Summary


class LastRun:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.misses: list[Miss] = []
        self.used: set[Path] = set()
        self.entered: dict[Shelf, str] = {}
        self._intact = cache(_intact)
        self._shelves: dict[Shelf, list[Stored]] = {}
        self._ruled: dict[tuple[Path, Rules], Query] = {}
        folder = last_run_folder(catalog.folder)
        self.exists = folder is not None
        if folder is None:
            return
        run = Summary(folder)
        self.used, self.entered = run.used, run.entered
        distinct = {(miss.shelf, miss.fingerprint): miss for miss in run.misses}.values()
        self.misses = [m for m in distinct if m.shelf.folder.is_relative_to(catalog.folder)]

    def on(self, shelf: Shelf) -> list[Stored]:
        """The cassettes whose request is whole and as it was recorded."""
        if shelf not in self._shelves:
            paths = self.catalog.shelves.get(shelf) or shelf.paths()
            self._shelves[shelf] = [stored for path in paths if (stored := self._intact(path))]
        return self._shelves[shelf]

    def unused(self, shelf: Shelf) -> list[Stored]:
        return [stored for stored in self.on(shelf) if stored.path not in self.used]

    def ancestors(self, cassettes: Iterable[Stored]) -> set[Path]:
        return ancestors(cassettes, self._intact)

    def query(self, stored: Stored, rules: Rules) -> Query:
        if (stored.path, rules) not in self._ruled:
            self._ruled[stored.path, rules] = Query(stored.request, rules)
        return self._ruled[stored.path, rules]

    def differences(self, miss: Miss, stored: Stored) -> list[diff.Difference]:
        return diff.differences(self.query(stored, miss.rules).after_rules, miss.query.after_rules)

    def nearest(self, miss: Miss, *, unused: bool = False) -> Stored | None:
        on = self.unused if unused else self.on
        candidates = [
            (stored, self.query(stored, miss.rules).after_rules)
            for shelf in miss.shelves
            for stored in on(shelf)
        ]
        return diff.nearest(miss.query.after_rules, candidates)[0][0] if candidates else None


def _intact(path: Path) -> Stored | None:
    stored = readable(path)
    if stored is None or stored.cassette.version == 1:
        return None
    request = stored.whole_request
    is_intact = request and fingerprint(request) == exact_fingerprint(stored.cassette.request)
    return stored if is_intact else None
