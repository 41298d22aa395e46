"""Response bodies for answers that need no network."""

import time
from collections.abc import AsyncIterator, Iterator
from functools import cache
from types import ModuleType
from typing import Any

from llmtape._tape.outgoing import Served


def served(library: ModuleType, what: Served) -> Any:
    if what.duration or what.answer.cut:
        return as_stream(library, _Played)(what, library.RemoteProtocolError)
    return library.ByteStream(what.answer.content)


@cache
def as_stream(library: ModuleType, body: type) -> Any:
    """httpx and httpx2 each insist on their own base classes."""
    bases = [library.SyncByteStream] if hasattr(body, "__iter__") else []
    bases += [library.AsyncByteStream] if hasattr(body, "__aiter__") else []
    return type(body.__name__, (body, *bases), {})


class _Played:
    """A body that keeps its recorded pace, or whose connection drops."""

    def __init__(self, what: Served, dropped: type[Exception]) -> None:
        self._steps = self._plan(what, dropped)

    def __iter__(self) -> Iterator[bytes]:
        for pause, chunk in self._steps:
            if pause:
                time.sleep(pause)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        import anyio

        for pause, chunk in self._steps:
            if pause:
                await anyio.sleep(pause)
            yield chunk

    @staticmethod
    def _plan(what: Served, dropped: type[Exception]) -> Iterator[tuple[float, bytes]]:
        chunks = what.answer.framing.split(what.answer.content)
        gap = (what.duration - what.first_chunk) / max(1, len(chunks) - 1)
        for number, chunk in enumerate(chunks):
            yield gap if number else what.first_chunk, chunk
        if what.answer.cut:
            raise dropped("peer closed connection without sending complete message body")
