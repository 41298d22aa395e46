"""The cassettes of one entry into a tape, and how far it has played them."""

import os
import re
import threading
from collections import deque
from copy import copy
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from llmtape._cassette.folder import version1
from llmtape._cassette.folder.names import safe_name, safe_parts
from llmtape._cassette.folder.tape_files import Query, Shelf
from llmtape._config import process
from llmtape._config.owner import Origin
from llmtape._config.settings import Settings
from llmtape._errors import CassetteError
from llmtape._http.messages import Outgoing
from llmtape._providers.apis import identify
from llmtape._request.request import Request
from llmtape._request.rules import Rules
from llmtape._run import scratch as trial
from llmtape._run.run import current_run, end_with_half_recorded
from llmtape._tape.cursor import Order

if TYPE_CHECKING:
    from llmtape._script.script import Script

NO_RULES = Rules()
TURNS_REMEMBERED = 128  # the conversations that can go on side by side and still be linked


class Deck:
    def __init__(
        self, settings: Settings, name: str | None, origin: Origin, outer: "Deck | None"
    ) -> None:
        self.settings, self.name, self.origin = settings, name, origin
        self.shelf = own_shelf(settings.cassette_dir, name, origin)
        self.shelves = shelves_to_read(settings, self.shelf) if settings.also else [self.shelf]
        self.rules = NO_RULES
        if settings.ignore or settings.mask or settings.normalize:
            self.rules = Rules(settings.ignore, settings.mask, settings.normalize)
        self.lock: threading.RLock = outer.lock if outer else threading.RLock()
        self.handwritten: Script | None = None
        self._open_shelves: list[Shelf] = (
            outer._open_shelves + self.shelves if outer else self.shelves
        )
        self._orders: dict[tuple[Shelf, str], Order] = outer._orders if outer else {}
        self._turns: dict[Shelf, deque[Query]] = outer._turns if outer else {}
        self.used: list[Path] = outer.used if outer else []  # cassettes, read or written
        # What tools gave and replay will give as [REDACTED]. Later requests must agree with that.
        self.secrets: list[re.Pattern[str]] = outer.secrets if outer else []
        self.run = current_run()
        self.run.journal.entered(settings.root, settings.cassette_dir, self.shelf, origin)
        self.mode = self._settle_once() if settings.mode == "once" else settings.mode
        self.recorded: Deck | None = None  # in a trial run, the real cassettes, which replay tools
        if (scratch := process.state.trial_dir) and self.shelf.handwritten() and self.is_empty():
            self.mode = "replay"  # The script answers, and there is no recording to compare with.
        if scratch and self.mode != "replay":
            self.recorded = copy(self)
            self.recorded.mode, self.mode = "replay", "record"
            self.shelf = trial.scratch_shelf(self.shelf, scratch)
            self.shelves = [self.shelf]

    @cached_property
    def version1_shelf(self) -> Shelf:
        function = self.origin.qualname.rpartition(".")[2]
        return version1.shelf_for(self.settings.cassette_dir, self.origin.imported_as, function)

    def apart(self) -> "Deck":
        """The same cassettes, played from their start."""
        deck = copy(self)
        deck._orders, deck.used = {}, []
        return deck

    def rules_for(self, sent: Outgoing) -> Rules:
        return Rules(mask=self.rules.mask) if sent.is_tool and self.rules else self.rules

    def order(self, query: Query) -> Order:
        key = self.shelf, query.fingerprint
        return self._orders.get(key) or self._orders.setdefault(key, Order())

    def asked_for(self) -> set[Path]:
        """The cassettes of all requests so far, also those of the tapes inside and around."""
        return {shelf.path(fingerprint) for shelf, fingerprint in list(self._orders)}

    def is_cut_short(self) -> bool:
        """After a request that got no answer, as at a rate limit, later turns only seem unused."""
        return any(order.has_failed or not order.used for order in list(self._orders.values()))

    def has_failed_call(self) -> bool:
        return any(order.has_failed for order in list(self._orders.values()))

    def note_unanswered(self, path: Path, index: int, *, live: bool) -> None:
        """The app may now take another way, so no tape that it is in can tell what is unused."""
        shelves = {*self._open_shelves, *(shelf for shelf, _ in list(self._orders))}
        tapes = [(str(shelf.folder), shelf.stem) for shelf in shelves]
        self.run.journal.note(
            "unanswered", path=str(path), index=index, live=live, tapes=tapes, mode=self.mode
        )
        if live:
            end_with_half_recorded(self.run.folder)

    def handwritten_script(self) -> "Script | None":
        """The file beside the cassettes answers only while there are none, so it hides no miss."""
        with self.lock:
            if not self.handwritten and (file := self.shelf.handwritten()) and self.is_empty():
                from llmtape._script.script import Script

                self.handwritten = Script.load(file, self.settings.root)
        return self.handwritten

    def remember(self, query: Query) -> None:
        """Note a stored request that a later one may continue."""
        if self.mode != "replay":
            turns = self._turns.setdefault(self.shelf, deque(maxlen=TURNS_REMEMBERED))
            if not (turns and turns[0].is_repeated_by(query)):
                turns.appendleft(query)

    def earlier_turns(self) -> list[Query]:
        return list(self._turns.get(self.shelf, ()))

    def is_empty(self) -> bool:
        return self.shelf.is_empty() and self.version1_shelf.is_empty()

    def has_recording_of(self, method: str, path: str, provider: str) -> bool:
        """Of that API, or of that very route where llmtape knows no API."""

        def api(method: str, path: str, provider: str) -> object:
            known = identify(method, path, provider)
            return (known.provider, known.name) if known else (method, unquote(path))

        wanted = api(method, path, provider)
        stored = (
            (by, Request(url, (), None)) for shelf in self.shelves for by, url in shelf.routes()
        )
        try:
            return any(api(sent.method, sent.path, by) == wanted for by, sent in stored)
        except CassetteError:  # It may be such a recording, and the look-up will name the damage.
            return True

    def has_older_cassettes(self) -> bool:
        return not self.version1_shelf.is_empty() or any(map(Shelf.has_version2, self.shelves))

    def note_first_recording(self) -> None:
        """Let `once` know, in every process of the run, that the tape began empty."""
        if self.is_empty():
            self.run.mark("began empty", self.shelf)

    def _settle_once(self) -> str:
        # In this order: a recorder sets the mark before it writes.
        began_empty = self.is_empty() or self.run.is_marked("began empty", self.shelf)
        return "record-missing" if began_empty else "replay"


@lru_cache(maxsize=1024)
def own_shelf(cassette_dir: Path, name: str | None, origin: Origin) -> Shelf:
    if name is None:
        folder = safe_name(origin.module, case_matters=False)
        return Shelf(cassette_dir / folder, safe_name(origin.qualname))
    return named_shelf(cassette_dir, name)


def named_shelf(cassette_dir: Path, name: str) -> Shelf:
    *folders, stem = safe_parts(name)
    return Shelf(cassette_dir.joinpath(*folders) if folders else cassette_dir, stem)


def shelves_to_read(settings: Settings, own: Shelf) -> list[Shelf]:
    """Each entry of `also` may be a name, or a path from the cassette folder or the root.

    A path is that of a cassette, of cassettes less their `_<digits>.yaml`, or of their folder.
    """
    shelves = [own]
    for text in [os.fspath(entry) for entry in settings.also]:
        if text.strip("/") and not os.path.isabs(text):
            shelves.append(named_shelf(settings.cassette_dir, text))
        for start in settings.cassette_dir, settings.root:
            path = Path(os.path.normpath(start / os.path.expanduser(text)))
            is_file = path.suffix in (".yaml", ".yml")
            shelves.append(Shelf.of(path) if is_file else Shelf(path.parent, path.name))
            if path.is_dir():
                shelves.append(Shelf(path, own.stem))
    return list(dict.fromkeys(shelves))
