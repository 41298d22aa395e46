"""Sends a recording through the aiohttp session that an SDK would use without a tape.

The SDK itself is kept on httpx, where the tape is. Only its live requests come here.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from llmtape._adapters.http.http1 import OF_THE_ENCODING
from llmtape._exchange import streams
from llmtape._http.messages import Answer, SentRequest

_Error = type[Exception]


class Detour:
    """One call's way out. `options` are the keyword arguments that the SDK gives each request."""

    def __init__(self, get_session: Callable[[], Awaitable[Any]], options: dict[str, Any]) -> None:
        self._get_session, self._options = get_session, options
        self._aiohttp = import_module("aiohttp")
        self.session: Any = None

    async def send(
        self, sent: SentRequest, timed_out: _Error, failed: _Error, cut: _Error, base: _Error
    ) -> streams.LiveResponse[AsyncIterator[bytes], Awaitable[None]]:
        """The network's failures are raised as the given errors, which replay raises too.

        `base` is the class that they all descend from.
        """
        self.session = await self._get_session()
        timeout = self._aiohttp.ClientTimeout(total=sent.timeout)
        options = self._options | {"headers": sent.headers, "timeout": timeout}
        options |= {"data": sent.content or None, "auto_decompress": True}
        with self._translating(timed_out, failed):
            response = await self.session.request(sent.method, sent.url, **options)

        async def chunks() -> AsyncIterator[bytes]:
            with self._translating(timed_out, cut):
                async for chunk in response.content.iter_any():
                    yield chunk

        async def close() -> None:
            response.release()

        names = {name.lower() for name in response.headers}.difference(OF_THE_ENCODING)
        headers = {name: ", ".join(response.headers.getall(name)) for name in sorted(names)}
        return streams.LiveResponse(
            Answer(response.status, headers), chunks(), close, self.session, base
        )

    @contextmanager
    def _translating(self, timed_out: _Error, failed: _Error) -> Iterator[None]:
        try:
            yield
        except asyncio.TimeoutError as error:
            raise timed_out(str(error)) from error
        except (self._aiohttp.ClientConnectionError, self._aiohttp.ClientPayloadError) as error:
            raise failed(str(error)) from error
