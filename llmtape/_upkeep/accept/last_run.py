"""The misses of the last run, and the cassettes that could answer them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from llmtape._cassette.conversation import exact_fingerprint
from llmtape._cassette.shelf import Query, Shelf
from llmtape._request import diff
from llmtape._request.request import Request, fingerprint
from llmtape._request.rules import Rules
from llmtape._tape.journal import last_run_folder
from llmtape._upkeep.accept.parts import dialogue
from llmtape._upkeep.catalog import Catalog, real
from llmtape._upkeep.stored import Stored, ancestors, readable
from llmtape._upkeep.summary import summarize


class Miss:
    def __init__(self, event: dict[str, Any]) -> None:
        self.kind: str = event["kind"]
        self.function: str = event["function"]
        self.test: str = event["test"].rpartition(" (")[0]
        self.message: str = event["message"]
        self.shelf = Shelf(Path(event["folder"]).resolve(), event["stem"])
        self.shelves = [self.shelf, *(Shelf(Path(f).resolve(), stem) for f, stem in event["also"])]
        sent = event["request"]
        self.request = Request(sent["url"], tuple(sent["betas"]), sent["body"])
        self.rules = Rules.from_description(event["rules"])
        self.query = Query(self.request, self.rules)
        self.dialogue = dialogue(self.request, self.rules)

    def differences(self, stored: Stored) -> list[diff.Difference]:
        return diff.differences(self.rules.apply(stored.request).request, self.query.after_rules)


class LastRun:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.misses: list[Miss] = []
        self.used: set[Path] = set()
        self.entered: set[Shelf] = set()
        self._intact = cache(_intact)
        self._shelves: dict[Shelf, list[Stored]] = {}
        self._ruled: dict[tuple[Path, Rules], Query] = {}
        folder = last_run_folder(catalog.folder)
        self.exists = folder is not None
        if folder is None:
            return
        run = summarize(folder)
        self.used = set(map(real, run.used))
        self.entered = {Shelf(shelf.folder.resolve(), shelf.stem) for shelf in run.entered}
        distinct = {(e["folder"], e["stem"], e["fingerprint"]): e for e in run.misses}
        misses = map(Miss, distinct.values())
        self.misses = [m for m in misses if m.shelf.folder.is_relative_to(catalog.folder)]

    @cached_property
    def all_shelves(self) -> dict[Shelf, list[Path]]:
        shelves = defaultdict(list)
        for path in self.catalog.paths:
            shelves[Shelf.of(path)].append(path)
        return dict(shelves)

    def on(self, shelf: Shelf) -> list[Stored]:
        """The cassettes whose request is whole and as it was recorded."""
        if shelf not in self._shelves:
            paths = self.all_shelves.get(shelf) or shelf.paths()
            self._shelves[shelf] = [stored for path in paths if (stored := self._intact(path))]
        return self._shelves[shelf]

    def unhit(self, shelf: Shelf) -> list[Stored]:
        return [stored for stored in self.on(shelf) if stored.path not in self.used]

    def ancestors(self, cassettes: Iterable[Stored]) -> set[Path]:
        return ancestors(cassettes, self._intact)

    def query(self, stored: Stored, rules: Rules) -> Query:
        if (stored.path, rules) not in self._ruled:
            self._ruled[stored.path, rules] = Query(stored.request, rules)
        return self._ruled[stored.path, rules]

    def nearest(self, miss: Miss, *, unhit: bool = False) -> Stored | None:
        on = self.unhit if unhit else self.on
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
