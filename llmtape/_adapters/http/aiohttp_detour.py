"""Sends a recording through the aiohttp session that an SDK would use without a tape.

The SDK itself is kept on httpx, so its errors and headers are the same in every mode, and replay
needs no open session. Only its live requests come here.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from llmtape._adapters.http import http1


class Detour:
    """One call's way out. `options` are the keyword arguments that the SDK gives each request."""

    def __init__(self, get_session: Callable[[], Awaitable[Any]], options: dict[str, Any]) -> None:
        self._get_session, self._options = get_session, options
        self._aiohttp = import_module("aiohttp")
        self.session: Any = None

    async def send(self, httpx: Any, client: Any, request: Any) -> Any:
        """In place of the transport of `client`, and so with httpx's response and errors."""
        self.session, translating = await self._get_session(), self._translating
        # httpx's own headers would take the place of the session's.
        headers = {k: v for k, v in request.headers.items() if v != client.headers.get(k)}
        del headers["host"]
        seconds = request.extensions.get("timeout", {}).get("read")
        timeout = self._aiohttp.ClientTimeout(total=seconds)
        options = self._options | {"headers": headers, "timeout": timeout}
        options |= {"data": request.content or None, "auto_decompress": True}
        with translating(httpx.ReadTimeout, httpx.ConnectError):
            live = await self.session.request(request.method, str(request.url), **options)

        class Body(httpx.AsyncByteStream):  # type: ignore[misc]
            async def __aiter__(self) -> AsyncIterator[bytes]:
                with translating(httpx.ReadTimeout, httpx.RemoteProtocolError):
                    async for chunk in live.content.iter_any():
                        yield chunk

            async def aclose(self) -> None:
                live.release()

        dropped = http1.OF_THE_ENCODING
        kept = [(k, v) for k, v in live.raw_headers if k.decode().lower() not in dropped]
        return httpx.Response(live.status, headers=kept, stream=Body())

    @contextmanager
    def _translating(self, timed_out: type[Exception], failed: type[Exception]) -> Iterator[None]:
        try:
            yield
        except asyncio.TimeoutError as error:
            raise timed_out(str(error)) from error
        except (self._aiohttp.ClientConnectionError, self._aiohttp.ClientPayloadError) as error:
            raise failed(str(error)) from error
