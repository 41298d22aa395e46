"""The adapter for aiohttp. It stands in for the connection that a connector gives a request."""

import pkgutil
import sys
from functools import partial
from traceback import walk_stack
from types import ModuleType, SimpleNamespace
from typing import Any

from llmtape._adapters.http import closers, http1
from llmtape._adapters.shared import other_mocks
from llmtape._adapters.shared.other_mocks import RECORDERS, Place
from llmtape._adapters.shared.patch import Target, apply
from llmtape._config.endpoints import address_of
from llmtape._http.kinds import WEBSOCKET
from llmtape._routing import router

_MOCK_PLACES = [Place("aiohttp", "ClientSession", "_request", RECORDERS)]
# What `aiohttp_connection` builds on.
_PARTS = (
    "aiohttp.client_proto:ResponseHandler.set_response_params",
    "aiohttp.connector:Connection.add_callback",
    "aiohttp:ClientRequest.send",
    "aiohttp:ClientResponse.start",
    "aiohttp:StreamReader._wait",
)


def patch(aiohttp: ModuleType) -> None:
    library = http1.Library("aiohttp", aiohttp.__version__, _MOCK_PLACES, "ClientSession._request")
    table = [
        Target("aiohttp", "BaseConnector.connect", partial(_connect, library), vital=True),
        Target("aiohttp", "ClientSession.close", closers.close_async),
    ]
    apply(table, library)
    for part in _PARTS:
        try:
            pkgutil.resolve_name(part)
        except (ImportError, AttributeError):
            library.lacks(part.replace(":", "."))


def _connect(library: http1.Library, wrapped: Any, connector: Any, args: Any, kwargs: Any) -> Any:
    if not router.is_watching() or _is_from_test_client():
        return wrapped(*args, **kwargs)
    given = dict(zip(("req", "traces", "timeout"), args, strict=False)) | kwargs
    return _connection(library, connector, given, partial(wrapped, *args, **kwargs))


def _is_from_test_client() -> bool:
    """aiohttp's own `TestClient` reaches the app in this process through a socket."""
    if "aiohttp.test_utils" not in sys.modules:
        return False
    frames = (frame for frame, _ in walk_stack(sys._getframe()))
    callers = ((frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in frames)
    return ("aiohttp.test_utils", "_request") in callers


async def _connection(
    library: http1.Library, connector: Any, given: dict[str, Any], connect: Any
) -> Any:
    request = given["req"]
    method, url = request.method, str(request.url)
    if request.headers.get("upgrade", "").lower() == "websocket":
        if not other_mocks.will_answer(_MOCK_PLACES):
            router.refuse_without_adapter("aiohttp's WebSocket", address_of(url), WEBSOCKET)
    elif call := library.call_for(method, url, request.headers):
        from llmtape._adapters.http import aiohttp_connection

        headers, content = http1.joined(request.headers.items()), await _content(request)
        timeout = given["timeout"].sock_read or given["timeout"].total
        sent = call.describe(method, url, headers, content, timeout)
        return aiohttp_connection.make(connector, request, connect, call, sent)
    with router.sending(url):
        return await connect()


async def _content(request: Any) -> bytes:
    """A body that can be read only once is replaced with its bytes."""
    payloads, body = sys.modules["aiohttp.payload"], request.body
    if not isinstance(body, payloads.Payload):
        return bytes(body or b"")
    chunks: list[bytes] = []

    async def write(chunk: bytes, **_: object) -> None:
        chunks.append(bytes(chunk))

    await body.write(SimpleNamespace(write=write))
    content = b"".join(chunks)
    if not isinstance(body, payloads.BytesPayload):
        again = payloads.BytesPayload(content, content_type=body.content_type)
        if hasattr(request, "update_body"):  # since 3.12
            await request.update_body(again)
        else:
            request.body = again
    return content
