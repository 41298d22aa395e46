"""What the app gets for a request, in terms that an adapter turns into its library's response.

A response is iterated and closed as sync or as async, like the request that it answers.
"""

import threading
import time
import weakref
from collections.abc import AsyncIterator, Iterator
from typing import Any

from llmtape._exchange.exchange import Exchange
from llmtape._exchange.streams import LiveResponse
from llmtape._http.messages import Answer
from llmtape._util import event_loops

_POLL = 0.01  # seconds between looks at whether the app has closed the response


class PassedOn:
    """A live body, which is recorded as the app reads it.

    The library's response must hold this object, since its end shows that the app has let go.
    """

    is_at_hand, length = False, None

    def __init__(self, live: LiveResponse, stream: Any) -> None:
        self.head, self.original, self.stream = live.head, live.original, stream
        weakref.finalize(self, stream.abandon).atexit = False

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.stream)  # type: ignore[no-any-return]

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aiter(self.stream)  # type: ignore[no-any-return]

    def close(self) -> None:
        self.stream.close()

    async def aclose(self) -> None:
        await self.stream.aclose()


class Playback:
    """An answer that is all known: replayed, scripted, or read whole and saved just now."""

    def __init__(
        self, exchange: Exchange, answer: Answer, cut_by: Exception | None, original: Any = None
    ) -> None:
        """`cut_by` ends an answer that is cut. `original` is as in `LiveResponse`."""
        self.head, self.original = answer, original
        self._exchange, self._cut_by = exchange, cut_by
        self.closed, self._is_begun = threading.Event(), False
        # If so, an adapter may hand `head.content` over at once, in place of iterating.
        self.is_at_hand = not (answer.pace or answer.cut or answer.left)
        is_in_chunks = answer.framing.is_stream or not self.is_at_hand
        self.length = None if is_in_chunks else len(answer.content)
        if exchange.sent.method == "HEAD":  # It tells the length of a body that it leaves out.
            self.length = answer.declared_length or 0

    def __iter__(self) -> Iterator[bytes]:
        if self._is_begun:
            return
        for pause, event in self._paced_events():
            if pause:
                time.sleep(pause)
            yield event
        if self.head.left == "waiting":  # as it was, until another thread closed it
            self.closed.wait(self._exchange.patience)
        self._after_last_event()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if self._is_begun:  # openai iterates again at the end
            return
        for pause, event in self._paced_events():
            if pause:
                await event_loops.sleep(pause)
            yield event
        if self.head.left == "waiting":  # as it was, until it was cancelled or closed
            deadline = time.monotonic() + self._exchange.patience
            while not self.closed.is_set() and time.monotonic() < deadline:
                await event_loops.sleep(_POLL)
        self._after_last_event()

    def close(self) -> None:
        self.closed.set()

    async def aclose(self) -> None:
        self.closed.set()

    def _paced_events(self) -> Iterator[tuple[float, bytes]]:
        self._is_begun = True
        content, (first, last) = self.head.content, self.head.pace or (0, 0)
        events = self.head.framing.split(content) if content else []  # b"" would pass for the end
        for number, event in enumerate(events):
            yield (last - first) / (len(events) - 1) if number else first, event

    def _after_last_event(self) -> None:
        if self.closed.is_set():
            return
        if self._cut_by:
            raise self._cut_by
        if self.head.left:
            raise self._exchange.report_read_too_far()


TapedResponse = PassedOn | Playback
