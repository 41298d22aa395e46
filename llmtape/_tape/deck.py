"""The cassettes of one entry into a tape, and how far it has played them."""

from __future__ import annotations

import threading
from collections import deque
from functools import cached_property
from typing import TYPE_CHECKING

from llmtape._cassette.shelf import Found, Query, Shelf
from llmtape._request.rules import Rules
from llmtape._tape import places
from llmtape._tape.run import current_run

if TYPE_CHECKING:
    from llmtape._script.script import Script
    from llmtape._tape.claims import Claim
    from llmtape._tape.origin import Origin
    from llmtape._tape.settings import Settings

NO_RULES = Rules()
_TURNS_REMEMBERED = 128  # the conversations that can go on side by side and still be linked


class Position:
    """How many answers to one request the outermost tape has used."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.used = 0
        self.found: Found | None = None  # kept, so that N answers take one read
        self.claim: Claim | None = None  # while it is being recorded


class Deck:
    def __init__(
        self, settings: Settings, name: str | None, origin: Origin, outer: Deck | None
    ) -> None:
        self.settings, self.name, self.origin = settings, name, origin
        self.shelf = places.own_shelf(settings.cassette_dir, name, origin)
        self.rules = NO_RULES
        if settings.ignore or settings.mask or settings.normalize:
            self.rules = Rules(settings.ignore, settings.mask, settings.normalize)
        self.lock = threading.Lock()
        self.handwritten: Script | None = None
        self._positions: dict[tuple[Shelf, str], Position] = outer._positions if outer else {}
        self._turns: dict[Shelf, deque[Query]] = outer._turns if outer else {}
        self.run = current_run()
        self.run.journal.entered(settings.cassette_dir, self.shelf, origin.function_name)
        self.mode = self._settle_once() if settings.mode == "once" else settings.mode

    @cached_property
    def also(self) -> list[Shelf]:
        starts = self.settings.cassette_dir, self.settings.root
        found = (places.other_shelves(entry, self.shelf, starts) for entry in self.settings.also)
        return [shelf for shelves in found for shelf in shelves]

    @cached_property
    def version1_shelf(self) -> Shelf:
        from llmtape._cassette import version1

        function = self.origin.qualname.rpartition(".")[2]
        return version1.shelf_for(self.settings.cassette_dir, self.origin.imported_as, function)

    def position(self, query: Query) -> Position:
        key = self.shelf, query.fingerprint
        return self._positions.get(key) or self._positions.setdefault(key, Position())

    def remember(self, query: Query) -> None:
        """Note a stored request that a later one may continue."""
        if self.mode != "replay":
            self._turns.setdefault(self.shelf, deque(maxlen=_TURNS_REMEMBERED)).appendleft(query)

    def earlier_turns(self) -> list[Query]:
        return list(self._turns.get(self.shelf, ()))

    def is_empty(self) -> bool:
        return self.shelf.is_empty() and self.version1_shelf.is_empty()

    def note_first_recording(self) -> None:
        """Let `once` know, in every process of the run, that the tape began empty."""
        if self.is_empty():
            self.run.mark("began empty", self.shelf)

    def _settle_once(self) -> str:
        # In this order: a recorder sets the mark before it writes.
        began_empty = self.is_empty() or self.run.is_marked("began empty", self.shelf)
        return "record-missing" if began_empty else "replay"
