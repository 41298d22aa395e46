"""The real transport. It is opened only when a request must go out."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio
from anyio.abc import TaskGroup

from llmtape._adapters.mcp import messages
from llmtape._adapters.mcp.servers import McpServer
from llmtape._request.redact import redactor_for
from llmtape._util.log import logger

Opener = Callable[[], AbstractAsyncContextManager[Any]]
_PATIENCE = 120  # seconds for a late start. The client's own timeout begins only after it.


class RealTransport:
    def __init__(
        self,
        server: McpServer,
        opener: Opener,
        tasks: TaskGroup,
        on_message: Callable[[Any], None],
        on_lost: Callable[[], None],
    ) -> None:
        self._server, self._opener, self._tasks = server, opener, tasks
        self._on_message, self._on_lost = on_message, on_lost
        self._is_started = False
        self.backlog: list[Any] = []  # the handshake, as far as the server has not had it
        self._streams: Any = ()
        self._lock, self._reading = anyio.Lock(), anyio.CancelScope()
        self._ready = anyio.Event()  # unset while it starts, or owes an answer to the backlog
        self._awaited: object = None  # the id of that request
        self._has_ended = self._is_closed = False

    async def ask(self, request: Any) -> None:
        """Starts the server if need be. The answer goes to `on_message`, or `on_lost` is called."""
        async with self._lock:
            with anyio.move_on_after(_PATIENCE) as waiting:
                await self._catch_up()
        if waiting.cancelled_caught:
            self._lose(TimeoutError("it did not get ready"))
        await self.tell(request)

    async def tell(self, message: Any) -> None:
        """Only a server that is running gets it."""
        if self._has_ended:
            self._on_lost()
        elif self._streams:
            try:
                await self._streams[1].send(message)
            except (anyio.BrokenResourceError, anyio.ClosedResourceError):
                self._lose(None)

    def session_id(self) -> Any:
        return self._streams[2]() if self._streams else None

    def close(self) -> None:
        self._is_closed = True
        self._end()

    def _end(self) -> None:
        self._has_ended = True
        self._reading.cancel()
        self._ready.set()

    async def _catch_up(self) -> None:
        if not (self._is_started or self._has_ended):
            self._is_started = True
            self._tasks.start_soon(self._run)
        await self._ready.wait()
        while self.backlog and not self._has_ended:
            message = self.backlog.pop(0)
            if (number := messages.fields_of(message.message).get("id")) is not None:
                self._awaited, self._ready = number, anyio.Event()
            await self.tell(message)
            await self._ready.wait()

    async def _run(self) -> None:
        """A task of its own, as a transport must be closed by the task that opened it."""
        try:
            async with self._opener() as self._streams, self._streams[0], self._streams[1]:
                self._ready.set()
                with self._reading:
                    async for message in self._streams[0]:
                        self._take(message)
                self._lose(None)
        except Exception as error:  # Replay could not raise it, so both give a lost connection.
            self._lose(error)

    def _take(self, message: Any) -> None:
        if self._awaited is not None and not isinstance(message, Exception):
            fields = messages.fields_of(message.message)
            if "method" not in fields and str(fields.get("id")) == str(self._awaited):
                self._awaited = None
                if "error" in fields:
                    self._lose(ConnectionError(f"the handshake failed: {fields['error']}"))
                self._ready.set()
                return
        self._on_message(message)

    def _lose(self, error: BaseException | None) -> None:
        while inner := getattr(error, "exceptions", None):
            error = inner[0]
        if error is not None and not self._is_closed:  # A last message may trip the transport.
            reason = f"{type(error).__name__}: {error}"
            reason = redactor_for().with_values(self._server.secrets).text(reason)
            logger.warning("Lost the MCP server %s: %s", self._server.name, reason)
        self._end()
        self._on_lost()
