"""The tee for a sync client."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from llmtape._cassette import locks
from llmtape._sdk.tee import Tee, is_interruption

if TYPE_CHECKING:
    from llmtape._sdk.exchange import Exchange
    from llmtape._tape.recording import Recording


class SyncTee(Tee):
    def __init__(self, exchange: Exchange, recording: Recording, upstream: Any) -> None:
        super().__init__(exchange, recording, upstream)
        self._source = upstream.iter_bytes()
        self._lock = threading.RLock()

    def __iter__(self) -> Iterator[bytes]:
        if self._started:
            return
        self._started, given = True, 0
        while given < len(self._chunks) or not self.done:
            if given == len(self._chunks):
                self._pull(given)
                continue
            given += 1
            yield self._chunks[given - 1]
        if self._error:
            raise self._error

    def close(self) -> None:
        unwinding = sys.exc_info()[1]
        if is_interruption(unwinding):
            self._abort(unwinding)
        elif isinstance(unwinding, GeneratorExit) and not self._has_ended():
            self._leave()
        else:
            self._finish_soon()

    def finish(self) -> None:
        deadline = time.monotonic() + self._timeout
        while not self.done:
            if self._has_ended() or time.monotonic() > deadline:
                self._abort(TimeoutError())
            else:
                self._pull(len(self._chunks))

    def finish_now(self, error: BaseException | None = None) -> None:
        if is_interruption(error):
            self._abort(error)
        elif not self.done:
            self._finish_soon()

    def _finish_soon(self) -> None:
        if (
            locks.held_by_this_thread()
        ):  # The garbage collector called us in the middle of a look-up.
            threading.Thread(target=self.finish).start()
        else:
            self.finish()

    def _abort(self, error: Any) -> None:
        self._drop(error)
        self._upstream.close()

    def _pull(self, have: int) -> None:
        with self._lock:
            if self.done or len(self._chunks) > have:
                return
            self._reading = True
            try:
                self._arrived(next(self._source))
                return
            except StopIteration:
                pass
            except BaseException as error:
                self._abort(error)
                if isinstance(error, Exception):
                    return
                raise
            finally:
                self._reading, self._read_at = False, time.monotonic()
            self._save()
