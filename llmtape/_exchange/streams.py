"""A live response on its way to the app and, once it is complete, to the cassette.

Each chunk reaches the app as it arrives. What the app leaves unread is read for it: when it closes
the stream or the client, before the next live call, when the tape exits, or as the program ends.
"""

import atexit
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import Any

from llmtape._cassette import disk
from llmtape._errors import LLMTapeError
from llmtape._exchange.recording import LiveCall
from llmtape._http.messages import Answer, named
from llmtape._http.network_errors import NetworkErrors
from llmtape._providers.apis import has_last_event

_IDLE = 0.25  # seconds without a read, after which a waiting recorder reads a stream ahead


@dataclass
class LiveResponse:
    """A response whose body is still arriving, as an adapter hands it over."""

    head: Answer  # the status and the headers
    chunks: Any  # an iterator of decompressed bytes, async if the request was
    close: Callable[[], Any]  # async if the request was
    client: object = None  # whose closing would cut the stream
    original: Any = None  # the library's own response, which knows more than `head` does
    is_read_first: bool = False  # whatever its media type

    @property
    def is_passed_on(self) -> bool:
        """Streams and media reach the app as they arrive. The rest is read and saved first."""
        is_json = self.head.media_type in ("application/json", "")
        return self.head.status < 300 and not (is_json or self.is_read_first)


class Stream:
    """What sync and async share. The app's reads fetch chunks, until `finish` reads the rest."""

    def __init__(self, recording: LiveCall, live: LiveResponse, errors: NetworkErrors) -> None:
        self.is_open = True  # until it is saved or dropped
        self.is_begun = False  # by the app
        self.is_abandoned = False  # the app will read no more
        self.thread, self.client = threading.get_ident(), live.client
        self._recording, self._session, self._head = recording, recording.session, live.head
        self._close_connection, self._network_errors = live.close, errors.caught
        self._is_feed = recording.may_never_end(live.head)
        self._idle_since: float | None = time.monotonic()  # None while a chunk is awaited
        self._chunks: list[bytes] = []
        self._size = 0  # of those
        self._error: Exception | None = None  # for the app, after the last chunk
        self._session.add_stream(self)
        _open.add(self)

    @property
    def is_left_unread(self) -> bool:
        """These are finished before a live call, lest they use up the client's connections."""
        return self.is_abandoned and self._idle_since is not None

    @property
    def is_idle(self) -> bool:
        """These are finished while we wait for another recorder, which may be waiting for one."""
        is_paused = time.monotonic() - (self._idle_since or inf) > _IDLE
        return self.is_left_unread or (is_paused and not self._is_feed)

    def finish(self, error: BaseException | None = None) -> None:
        """Read the rest, if sync code can. `error` is what is being raised just now."""
        raise NotImplementedError

    async def finish_async(self, error: BaseException | None = None) -> None:
        """Read the rest, if this event loop can."""
        self.finish(error)

    def abandon(self) -> None:
        """While the tape lasts the rest can wait, as its exit will tell whether this was Ctrl-C."""
        if self.is_open:
            self.is_abandoned = True
            if self._session.exited:
                self.finish()

    def outlives_tape(self, error: BaseException | None, is_block: bool) -> bool:
        """Whether it stays live as its tape exits. `error` is what the tape's body raised."""
        if self.is_abandoned or is_interruption(error):
            return False
        if self._idle_since is None:  # Another thread or task is reading it.
            return True
        # A function may have returned it. After a block, one that was begun is read ahead.
        return not self.is_begun if is_block else error is None

    def break_off(self, error: BaseException) -> None:
        """No more can be read. That does no harm after the last event."""
        if not self.is_open or self._has_last_event():
            self._save()
        elif self._is_feed and not isinstance(error, Exception | KeyboardInterrupt):
            self._save_feed_so_far()
        elif isinstance(error, self._network_errors):
            self._error = error
            self._save(cut=True, raised=named(error))
        else:
            self._end()
            interrupted = LLMTapeError("This stream was interrupted while it was being recorded.")
            self._error = error if isinstance(error, Exception) else interrupted
            reason = f"its stream broke off or was cancelled ({type(error).__name__})"
            self._recording.drop(self._answer(cut=True), reason)

    def _end_if_due(self, deadline: float) -> bool:
        """While the rest is read. Returns whether it has ended.

        SDKs stop at the last event, so a server may not end the body.
        """
        if not self.is_open or self._has_last_event():
            self._save()
        elif self._is_feed:
            self._save_feed_so_far()
        elif time.monotonic() > deadline:
            self.break_off(TimeoutError())
        return not self.is_open

    def _save_feed_so_far(self) -> None:
        self._error = LLMTapeError(
            "This stream has no end, so it was saved and closed when it seemed to be done with. "
            "Read it inside its tape."
        )
        self._save(left="waiting" if self._idle_since is None else "reading")

    def _arrived(self, chunk: bytes) -> None:
        if self._head.framing.is_stream:
            self._recording.chunk_arrived()
        self._chunks.append(chunk)
        self._size += len(chunk)
        try:
            self._recording.check_size(self._size)
        except LLMTapeError as error:
            self.break_off(self._session.report(error))

    def _has_last_event(self) -> bool:
        return has_last_event(b"".join(self._chunks[-16:]))

    def _answer(self, **ending: Any) -> Answer:
        return replace(self._head, content=b"".join(self._chunks), **ending)

    def _save(self, **ending: Any) -> None:
        if not self.is_open:
            return
        self._end()
        try:
            self._recording.save(self._answer(**ending))
        except LLMTapeError as error:
            # Raised here, an SDK could take it for a broken connection and pay again.
            self._session.report(error)
            if all(session.exited for session in self._session.chain()):
                raise

    def _end(self) -> None:
        self.is_open = False
        _open.discard(self)


class SyncStream(Stream):
    def __init__(self, recording: LiveCall, live: LiveResponse, errors: NetworkErrors) -> None:
        self._source, self._lock = live.chunks, threading.RLock()
        super().__init__(recording, live, errors)

    def __iter__(self) -> Iterator[bytes]:
        if self.is_begun:
            return
        self.is_begun, given = True, 0
        while given < len(self._chunks) or self.is_open:
            if given == len(self._chunks):
                self._fetch_chunk(given)
                continue
            given += 1
            yield self._chunks[given - 1]
        if self._error:
            raise self._error

    def close(self) -> None:
        unwinding = sys.exc_info()[1]
        if isinstance(unwinding, GeneratorExit) and not self._has_last_event():
            self.abandon()
        else:
            self.finish(unwinding)

    def finish(self, error: BaseException | None = None) -> None:
        if error and is_interruption(error):
            self.break_off(error)
        elif not disk.put_off_while_locked(self.finish):
            deadline = time.monotonic() + self._recording.timeout
            while not self._end_if_due(deadline):
                self._fetch_chunk(len(self._chunks))

    def _fetch_chunk(self, number: int) -> None:
        with self._lock:
            if not self.is_open or len(self._chunks) > number:
                return
            self._idle_since = None
            try:
                chunk = next(self._source, None)
            except BaseException as error:
                self.break_off(error)
                if isinstance(error, Exception):
                    return
                raise
            finally:
                self._idle_since = time.monotonic()
            self._save() if chunk is None else self._arrived(chunk)

    def _end(self) -> None:
        super()._end()
        self._close_connection()


def is_interruption(error: BaseException | None) -> bool:
    """Ctrl-C or a cancelled task, which must not wait for a stream."""
    return error is not None and not isinstance(error, (Exception, GeneratorExit, SystemExit))


_open: set[Stream] = set()


def finish_all(which: Callable[[Stream], bool], error: BaseException | None = None) -> None:
    for stream in filter(which, list(_open)):
        stream.finish(error)


async def finish_all_async(
    which: Callable[[Stream], bool], error: BaseException | None = None
) -> None:
    for stream in filter(which, list(_open)):
        await stream.finish_async(error)


@atexit.register
def _finish_at_exit() -> None:
    for stream in list(_open):
        stream.finish()
        stream.break_off(SystemExit())


if hasattr(os, "register_at_fork"):  # the connections are the parent's
    os.register_at_fork(after_in_child=_open.clear)
