"""The transport that a client gets inside a tape.

Each request goes to the tape of the code that sends it, which need not be the one that opened the
session. Where no tape takes it, it goes to the server.
"""

import math
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from typing import Any

import anyio
from anyio.abc import ObjectSendStream, TaskGroup

from llmtape._adapters.mcp import messages, taped
from llmtape._adapters.mcp.live import Opener, RealTransport
from llmtape._adapters.mcp.messages import Fields
from llmtape._adapters.mcp.servers import McpServer
from llmtape._adapters.mcp.taped import Taped
from llmtape._errors import LLMTapeError
from llmtape._http.messages import Answer
from llmtape._providers.lenient_json import dig, loads
from llmtape._tape.session import Session
from llmtape._util import log

_sent: ContextVar[list[Taped] | None] = ContextVar("llmtape mcp requests", default=None)


async def transport(server: McpServer, opener: Opener) -> AsyncGenerator[Any]:
    failure: BaseException | None = None
    async with anyio.create_task_group() as tasks:
        link = Link(server, opener, tasks)
        has_id = server.is_http and messages.is_version_1()
        try:
            yield (link.incoming, link, link.live.session_id) if has_id else (link.incoming, link)
        except Exception as error:  # In the group, it would cancel the server's orderly exit.
            failure = error
        finally:
            link.close()
    if failure:
        raise _ours(failure) or failure


def _ours(error: BaseException) -> BaseException | None:
    """An error of llmtape's, out of the groups that the client's tasks have put around it."""
    while len(inner := getattr(error, "exceptions", [])) == 1:
        error = inner[0]
    return error if isinstance(error, LLMTapeError) else None


class Link(ObjectSendStream[Any]):
    """The stream that the client writes to. It reads from `incoming`."""

    def __init__(self, server: McpServer, opener: Opener, tasks: TaskGroup) -> None:
        self._server, self._tasks = server, tasks
        if server.is_http and not messages.is_version_1():  # In 1.x, an HTTP error disconnects.
            opener = partial(self._open_over_http, opener)
        self.live = RealTransport(server, opener, tasks, self._from_server, self._lost)
        self._to_client, self.incoming = anyio.create_memory_object_stream[Any](math.inf)
        self._waiting: dict[object, Taped | None] = {}  # sent live, by id; None if not taped
        self._tape: Session | None = None  # of the latest request
        self._is_closed = False

    async def send(self, item: Any) -> None:
        if self._is_closed:
            raise anyio.ClosedResourceError
        fields = messages.fields_of(item.message)
        if "method" in fields and "id" in fields:
            await self._request(item, fields)
        elif fields.get("method") == "notifications/initialized" and self.live.backlog:
            self.live.backlog.append(item)
        else:
            await self.live.tell(item)

    async def aclose(self) -> None:
        self._is_closed = True

    def close(self) -> None:
        self._is_closed = True
        for request in filter(None, self._waiting.values()):
            request.cancel()
        self._waiting.clear()
        self.live.close()
        self._to_client.close()
        self.incoming.close()

    @contextmanager
    def awaited(self) -> Iterator[list[Taped]]:
        """Around the client's wait for an answer. No message says that it has given up."""
        sent: list[Taped] = []
        token, timeout = _sent.set(sent), None
        try:
            yield sent
        except Exception as error:
            said = getattr(error, "error", None)
            if getattr(said, "code", None) in messages.TIMEOUTS:
                timeout = messages.fields_of(said)
            if sent and sent[-1].error:
                raise sent[-1].error from None
            raise
        finally:
            _sent.reset(token)
            for request in (each for each in sent if self._waiting.pop(each.id, None)):
                if timeout:
                    request.save({"error": timeout}, messages.CLASSES.get(timeout["code"]))
                else:
                    request.cancel()

    @asynccontextmanager
    async def _open_over_http(self, opener: Any) -> AsyncIterator[Any]:
        """mcp passes on the error in the body of a 429 as any other, so we watch the responses."""
        async with AsyncExitStack() as stack:
            if (client := opener.keywords.get("http_client")) is None:
                create = import_module("mcp.client.streamable_http").create_mcp_http_client
                client = await stack.enter_async_context(create())
            client.event_hooks["response"].append(self._note_head)
            stack.callback(lambda: client.event_hooks["response"].remove(self._note_head))
            yield await stack.enter_async_context(opener(http_client=client))

    async def _note_head(self, response: Any) -> None:
        with suppress(RuntimeError, TypeError):  # The app may send anything with its own client.
            sent = loads(response.request.content)
            request = self._waiting.get(dig(sent, "id"))
            if request and request.method == sent.get("method"):
                request.http = Answer(response.status_code, dict(response.headers))

    async def _request(self, item: Any, fields: Fields) -> None:
        self._tape = taped.taping()
        request = Taped(self._tape, self._server, fields) if self._tape else None
        if request and (sent := _sent.get()) is not None:
            sent.append(request)
        if not (request and (replies := await request.replay())):
            self._waiting[fields["id"]] = request
            await self.live.ask(item)
            return
        is_accepted = "result" in messages.fields_of(replies[-1].message)
        if request.method in taped.HANDSHAKE and is_accepted:
            self.live.backlog.append(item)
        for reply in replies:
            self._deliver(reply)

    def _from_server(self, item: Any) -> None:
        fields = {} if isinstance(item, Exception) else messages.fields_of(item.message)
        if "method" not in fields:
            # Some servers answer the id 1 with "1", and clients accept that.
            number = next((n for n in self._waiting if str(n) == str(fields.get("id"))), None)
            request = self._waiting.pop(number, None)
            item = (request and request.save(fields, messages.class_of(item))) or item
        elif "id" not in fields:
            self._keep(fields)
        elif fields["method"] != "ping" and self._refuses(fields["method"]):
            refusal = {"id": fields["id"], "error": {"code": -32601, "message": "Not supported"}}
            self._tasks.start_soon(self.live.tell, messages.build(refusal))
            return
        self._deliver(item)

    def _keep(self, notification: Fields) -> None:
        """Only progress says which request it belongs to. The oldest takes the others."""
        token = (notification.get("params") or {}).get("progressToken")
        for request in filter(None, self._waiting.values()):
            if token is None or token == request.progress_token:
                request.hear(notification)
                return
        if self._tape and token is None and not self._waiting:
            message = "The MCP server %s sent %s between requests. Replay will leave that out."
            said = self._server.name, notification["method"]
            log.warn_once(("between requests", *said), message, *said)

    def _refuses(self, method: str) -> bool:
        """For a request from the server. Any waiting request may have caused it."""
        reason = f"{self._server.name} asks the client for {method}"
        requests = list(filter(None, self._waiting.values()))
        for request in requests:
            del self._waiting[request.id]
            self._deliver(request.fail(taped.refuse(request.session, reason)))
        if self._tape and self._tape.is_running and not (requests or self._waiting):
            taped.refuse(self._tape, reason)
            return True
        return bool(requests)

    def _lost(self) -> None:
        for number in list(self._waiting):
            self._from_server(messages.build({"id": number, "error": messages.LOST}))

    def _deliver(self, item: Any) -> None:
        if self._to_client.statistics().open_receive_streams:
            self._to_client.send_nowait(item)
