"""The order of a request's answers."""

from itertools import count
from pathlib import Path

from llmtape._cassette.folder.tape_files import MatchingCassette
from llmtape._run.recording_lock import RecordingLock, held_locks
from llmtape._run.run import Run

_starts = count(1)


class AnswerCursor:
    """Which answer identical requests get next, counted from the start of the outermost tape.

    Calls that overlap are saved in the order they started, as replay gives them. A late answer,
    which the app no longer waited for, stays behind all others. Callers hold the `lock` of their
    `SessionCassettes`.
    """

    def __init__(self) -> None:
        self.used = 0
        self._late = 0  # of the last answers used
        self.has_gap = False  # an override has taken the place of an answer that is not recorded
        self.has_failed = False  # a live call has left no answer
        # Has the next answer, so that N answers take one read.
        self.unplayed: MatchingCassette | None = None
        # Has an answer that `refresh` won't replay. From then on, live calls save as in `record`.
        self.outdated: MatchingCassette | None = None
        self._lock: RecordingLock | None = None
        self._live: set[int] = set()  # calls, each by the number that `start` gave it
        self._saved: list[int] = []  # those that gave the last answers, and were not late

    @property
    def is_recording(self) -> bool:
        return bool(self._live)

    def played(self, found: MatchingCassette, at: int) -> None:
        self.used, self._late, self._saved = at + 1, 0, []
        has_next = self.used < len(found.answers) and "settles_tie" not in found.cassette.request
        self.unplayed = found if has_next else None

    def rival(self, path: Path) -> RecordingLock | None:
        """Another tape's lock, if it is in this process."""
        lock = held_locks.get(path)
        return None if lock is self._lock else lock

    def take_lock(self, run: Run, path: Path) -> bool:
        self._lock = RecordingLock(run, path)
        return self._lock.is_held

    def start(self, retried: int = 0) -> int:
        """Numbers a live call. A client's retry keeps its number, as replay makes no retry."""
        self._live.add(call := retried or next(_starts))
        return call

    def place_for(self, call: int, is_late: bool) -> int:
        """Before the answers of calls that started later but ended sooner."""
        later = sum(other > call for other in self._saved)
        return self.used if is_late else max(0, self.used - self._late - later)

    def recorded(self, call: int, by_us: bool = True, is_late: bool = False) -> None:
        self.used, self.unplayed = self.used + 1, None
        self._late += is_late
        self._saved += [call] if by_us and not is_late else []
        self._live.discard(call)

    def end(self, call: int) -> None:
        self.has_failed |= call in self._live
        self._live.discard(call)
        self.release_if_idle()

    def release_if_idle(self) -> None:
        """The lock goes once no live call is left."""
        if self._lock and not self.is_recording:
            self._lock.release()
            self._lock = None
