"""The order of a request's answers, and who in a run may record that request just now."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal

from llmtape._cassette.folder.tape_files import Found
from llmtape._run.run import Run
from llmtape._util import cache_folder


class Claim:
    """Makes other tapes wait for a recording, so that they don't pay for it too.

    It is a file lock, which the system frees if the process dies.
    """

    def __init__(self, run: Run, path: Path) -> None:
        from filelock import FileLock, Timeout

        cache_folder.make_folder(run.folder)
        self.thread, self._path = threading.get_ident(), path
        self._lock = FileLock(run.marker("claim", path), thread_local=False)
        with cache_folder.writing(), suppress(Timeout):
            self._lock.acquire(blocking=False)
            claims[path] = self

    @property
    def is_held(self) -> bool:
        return claims.get(self._path) is self

    def release(self) -> None:
        if self.is_held:
            del claims[self._path]
            self._lock.release()


claims: dict[Path, Claim] = {}  # those that this process holds, by cassette

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=claims.clear)


class Order:
    """Which answer identical requests get next, counted from the start of the outermost tape.

    Calls that overlap are saved in the order they started, as replay gives them. Callers hold the
    deck's `lock`.
    """

    def __init__(self) -> None:
        self.used = 0
        self.has_failed = False  # a live call has left no answer
        self.unplayed: Found | None = None  # has the next answer, so that N answers take one read
        # Has an answer that `refresh` won't replay. From then on, live calls save as in `record`.
        self.outdated: Found | None = None
        self._claim: Claim | None = None
        self._calls: dict[object, Literal["live", "saved", "unsaved"]] = {}  # under that claim

    @property
    def is_recording(self) -> bool:
        return "live" in self._calls.values()

    def played(self, found: Found, at: int) -> None:
        self.used = at + 1
        has_next = self.used < len(found.answers) and "settles_tie" not in found.cassette.request
        self.unplayed = found if has_next else None

    def take_over(self, other: "Order") -> None:
        """Go on where the answers of an older cassette have run out."""
        self.used = max(self.used, other.used)

    def rival(self, path: Path) -> Claim | None:
        """Another tape's claim, if it is in this process."""
        claim = claims.get(path)
        return None if claim is self._claim else claim

    def claim(self, run: Run, path: Path) -> bool:
        self._claim = Claim(run, path)
        return self._claim.is_held

    def start(self, call: object) -> None:
        self._calls[call] = "live"

    def place_for(self, call: object) -> int:
        """Before the answers of calls that started later but ended sooner."""
        later = list(self._calls.values())[list(self._calls).index(call) :]
        return self.used - later.count("saved")

    def recorded(self, call: object, by_us: bool = True) -> None:
        self.used, self.unplayed = self.used + 1, None
        self._calls[call] = "saved" if by_us else "unsaved"

    def end(self, call: object) -> None:
        """Releases the claim if no live call is left."""
        if self._calls.get(call) == "live":
            self._calls[call], self.has_failed = "unsaved", True
        if self._claim and not self.is_recording:
            self._claim.release()
            self._claim, self._calls = None, {}
