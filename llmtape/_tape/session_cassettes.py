"""The cassettes of one entry into a tape, and how far it has played them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from copy import copy
from functools import lru_cache
from operator import truediv
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmtape._cassette import upgrade
from llmtape._cassette.folder.names import safe_name, safe_parts
from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._config import process
from llmtape._config.owner import TapeOwner
from llmtape._config.settings import Settings
from llmtape._http.kinds import MODEL_CALL
from llmtape._http.messages import SentRequest
from llmtape._request.redact import Secrets
from llmtape._request.rules import Rules
from llmtape._run.program import current_program
from llmtape._run.run import current_run, end_with_half_recorded
from llmtape._run.scratch import scratch_files
from llmtape._tape.cursor import AnswerCursor

if TYPE_CHECKING:
    from llmtape._run.miss import Miss
    from llmtape._script.script import Script

NO_RULES = Rules()
TURNS_REMEMBERED = 128  # the conversations that can go on side by side and still be linked
# One object for all the tests of a file, as a new path is slow to hash and to spell.
_inside = lru_cache(maxsize=256, typed=True)(truediv)


class SessionCassettes:
    def __init__(
        self,
        settings: Settings,
        name: str | None,
        owner: TapeOwner,
        outer: "SessionCassettes | None",
    ) -> None:
        self.settings, self.name, self.owner = settings, name, owner
        self.files = own_files(settings.cassette_dir, name, owner)
        self.own_tapes = [self.files, _former_files(settings.cassette_dir, owner)]
        self.tapes = self.own_tapes  # those that are read
        if settings.also:
            self.tapes = list(dict.fromkeys(tapes_to_read(settings, self.files) + self.own_tapes))
        self.rules = NO_RULES
        if settings.ignore or settings.mask or settings.normalize:
            self.rules = Rules(settings.ignore, settings.mask, settings.normalize)
        self.lock: threading.RLock = outer.lock if outer else threading.RLock()
        self.handwritten: Script | None = None
        self._open_tapes: list[TapeFiles] = outer._open_tapes + self.tapes if outer else self.tapes
        self._cursors: dict[tuple[TapeFiles, str], AnswerCursor] = outer._cursors if outer else {}
        self._turns: dict[TapeFiles, deque[MatchKey]] = outer._turns if outer else {}
        # The GETs that were recorded, and whether each has replaced another entry's answer.
        self.polls: dict[Path, bool] = outer.polls if outer else {}
        self.used: list[Path] = outer.used if outer else []  # cassettes, read or written
        # The requests that have borrowed an answer, by its cassette.
        self.loans: dict[Path, Miss] = outer.loans if outer else {}
        self.secrets: Secrets = outer.secrets if outer else Secrets()
        self.run = current_run()
        self.program = current_program(settings.root)
        self.run.journal.entered(settings.root, settings.cassette_dir, self.files, self.program)
        self.mode = self._settle_once() if settings.mode == "once" else settings.mode
        # Asked where no cassette answers: each takes the `Lookup`, and gives a `Hit` or None.
        self.further_sources: list[Callable[[Any], Any]] = []
        # Asked about a request before it is sent or gets an old answer, and about a new answer.
        self.why_not_stored: Callable[..., str] = lambda *call: ""
        self.always_reads_also = False  # even in `record`
        self._replayed_in_review: SessionCassettes | None = None
        if process.state.trial_dir:
            self._record_aside(process.state.trial_dir)

    def _record_aside(self, scratch: str) -> None:
        """For `review --live`: the models answer afresh, and the real files give the rest."""
        if self.files.handwritten() and self.is_empty():
            self.mode = "replay"  # The script answers, and there is no recording to compare with.
        if self.mode != "replay":
            self._replayed_in_review = copy(self)
            self._replayed_in_review.mode, self.mode = "replay", "record"
            if also := [(str(t.folder), t.stem) for t in self.tapes if t not in self.own_tapes]:
                self.run.journal.note(
                    "also", of=(str(self.files.folder), self.files.stem), also=also
                )
            self.files = scratch_files(self.files, scratch)
            self.tapes = self.own_tapes = [self.files]

    @property
    def for_apps_own(self) -> "SessionCassettes":
        return self._replayed_in_review or self

    def replaying(self, *, moves_on: bool = True) -> "SessionCassettes":
        """The same cassettes at the same place, whatever the mode."""
        cassettes = copy(self.for_apps_own)
        cassettes.mode = "replay"
        if not moves_on:
            cassettes._cursors = {key: copy(each) for key, each in list(self._cursors.items())}
        return cassettes

    def apart(self) -> "SessionCassettes":
        """The same cassettes, played from their start."""
        cassettes = copy(self)
        cassettes._cursors, cassettes.polls, cassettes.used = {}, {}, []
        return cassettes

    def rules_for(self, sent: SentRequest) -> Rules:
        if not self.rules or sent.kind is MODEL_CALL:
            return self.rules
        return Rules(**{name: getattr(self.rules, name) for name in sent.kind.rules})

    def cursor(self, fingerprint: str) -> AnswerCursor:
        place = self.files, fingerprint
        return self._cursors.get(place) or self._cursors.setdefault(place, AnswerCursor())

    @property
    def has_several_requests(self) -> bool:
        return len(self._cursors) > 1

    def asked_for(self) -> set[Path]:
        """The cassettes of all requests so far, also those of the tapes inside and around."""
        return {files.path(fingerprint) for files, fingerprint in list(self._cursors)}

    def is_cut_short(self) -> bool:
        """After a request that got no answer, as at a rate limit, later turns only seem unused."""
        return any(cursor.has_failed or not cursor.used for cursor in list(self._cursors.values()))

    def has_failed_call(self) -> bool:
        return any(cursor.has_failed for cursor in list(self._cursors.values()))

    def note_unanswered(self, path: Path, index: int, *, live: bool) -> None:
        """The app may now take another way, so no tape that it is in can tell what is unused."""
        tapes = {*self._open_tapes, *(files for files, _ in list(self._cursors))}
        names = [(str(files.folder), files.stem) for files in tapes]
        self.run.journal.note(
            "unanswered", path=str(path), index=index, live=live, tapes=names, mode=self.mode
        )
        if live:
            end_with_half_recorded(self.run.folder)

    def note_ran_tools(self) -> None:
        """For `prune`: the next run may be without `run_tools`."""
        tapes = [(str(files.folder), files.stem) for files in self.tapes]
        self.run.journal.note("ran tools", tool_tapes=tapes)

    def handwritten_script(self) -> "Script | None":
        """The file beside the cassettes answers only while there are none, so it hides no miss."""
        with self.lock:
            if not self.handwritten and (file := self.files.handwritten()) and self.is_empty():
                from llmtape._script.script import Script

                self.handwritten = Script.load(file, self.settings.root)
        return self.handwritten

    def remember(self, key: MatchKey) -> None:
        """Note a stored request that a later one may continue."""
        if self.mode != "replay":
            turns = self._turns.setdefault(self.files, deque(maxlen=TURNS_REMEMBERED))
            if not (turns and turns[0].is_repeated_by(key)):
                turns.appendleft(key)

    def earlier_turns(self) -> list[MatchKey]:
        return list(self._turns.get(self.files, ()))

    def is_empty(self) -> bool:
        return all(map(TapeFiles.is_empty, self.own_tapes))

    def note_first_recording(self) -> None:
        """Let `once` know, in every process of the run, that the tape began empty."""
        if self.is_empty():
            self.run.mark("began empty", self.files)

    def _settle_once(self) -> str:
        # In this order: a recorder sets the mark before it writes.
        began_empty = self.is_empty() or self.run.is_marked("began empty", self.files)
        return "record-missing" if began_empty else "replay"


@lru_cache(maxsize=1024)
def own_files(cassette_dir: Path, name: str | None, owner: TapeOwner) -> TapeFiles:
    if name is None:
        folder = safe_name(owner.module, case_matters=False)
        return TapeFiles(_inside(cassette_dir, folder), safe_name(owner.qualname))
    return named_files(cassette_dir, name)


@lru_cache(maxsize=1024)
def _former_files(cassette_dir: Path, owner: TapeOwner) -> TapeFiles:
    return TapeFiles(cassette_dir, upgrade.former_stem(owner.imported_as, owner.qualname))


def named_files(cassette_dir: Path, name: str) -> TapeFiles:
    *folders, stem = safe_parts(name)
    return TapeFiles(cassette_dir.joinpath(*folders) if folders else cassette_dir, stem)


def tapes_to_read(settings: Settings, own: TapeFiles) -> list[TapeFiles]:
    others = (files for entry in settings.also for files in tapes_named_by(entry, settings, own))
    return list(dict.fromkeys([own, *others]))


def tapes_named_by(
    entry: str | os.PathLike[str], settings: Settings, own: TapeFiles
) -> Iterator[TapeFiles]:
    """An entry of `also` may be a name, a test of the same module, or a path.

    A path starts at the cassette folder or the root. It is that of a cassette, of cassettes less
    their `_<digits>.yaml`, or of their folder.
    """
    text = os.fspath(entry)
    if text.strip("/") and not os.path.isabs(text):
        yield named_files(settings.cassette_dir, text)
        in_class = f"{own.stem.rpartition('.')[0]}.{text}".lstrip(".")
        yield from (TapeFiles(own.folder, safe_name(name)) for name in (in_class, text))
    for start in settings.cassette_dir, settings.root:
        path = Path(os.path.normpath(start / os.path.expanduser(text)))
        is_file = path.suffix in (".yaml", ".yml")
        yield TapeFiles.of(path) if is_file else TapeFiles(path.parent, path.name)
        if path.is_dir():
            yield TapeFiles(path, own.stem)
