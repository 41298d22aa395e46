"""The adapter for the package websockets, which the SDKs and the frameworks all connect through.

The app always has a real connection. Offline, its socket is one of a pair, with a `Peer` at the
other end.
"""

import asyncio
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from types import ModuleType
from typing import Any

from websockets.datastructures import Headers
from websockets.uri import parse_uri
from websockets.version import version

from llmtape._adapters.shared import sdk_call
from llmtape._adapters.shared.patch import Package, Target, apply
from llmtape._adapters.sockets.peer import Peer
from llmtape._adapters.sockets.taps import Tap, attach
from llmtape._config.endpoints import Address, address_of
from llmtape._exchange.sockets.choosing import connect
from llmtape._exchange.sockets.live import Live
from llmtape._http.kinds import WEBSOCKET
from llmtape._http.messages import SentRequest
from llmtape._routing import missing_keys, router
from llmtape._util.context import assigned

_SYNC, _ASYNC = "websockets.sync.client", "websockets.asyncio.client"
_PACKAGE = Package("websockets", version)
_SDK = re.compile(r"(?P<openai>OpenAI/Python)|(?P<gemini>google-genai-sdk/)")  # in `user-agent`
_FOR_THE_NETWORK = ("ssl", "ssl_context", "server_hostname", "proxy_ssl")
# While an adapter connects: the tap, or False for a connection that it lets out.
_connecting: ContextVar[Tap | bool | None] = ContextVar("llmtape socket", default=None)


def patch(module: ModuleType) -> None:
    """Releases differ in the name of the method that opens one connection."""
    name = module.__name__
    table = [Target(name, "ClientConnection.handshake", _handshake, vital=True)]
    if name == _ASYNC:
        is_new = hasattr(module.connect, "open_tcp_connection")
        opener = "open_tcp_connection" if is_new else "create_connection"
        table += [Target(name, f"connect.{opener}", _open_async, vital=True)]
    elif hasattr(module, "reconnect"):
        table += [Target(name, "reconnect.open_connection", _open_sync, vital=True)]
    else:
        table += [Target(name, "connect", _connect_sync, vital=True)]
        if "openai.lib._websocket" in sys.modules:  # It has taken hold of that function.
            table += [Target("openai.lib._websocket", "_open_sync", _connect_sync, None)]
    apply(table, _PACKAGE)


def _tap_for(uri: str, extra_headers: Any, user_agent: str | None) -> Tap | None:
    """None if no tape takes it."""
    url = re.sub("^ws", "http", uri, flags=re.IGNORECASE)
    headers = {name.lower(): str(value) for name, value in Headers(extra_headers or {}).raw_items()}
    sdk = _SDK.search(f"{headers.get('user-agent')} {user_agent}")
    route = router.route(WEBSOCKET, url, sdk and sdk.lastgroup) if router.is_watching() else None
    if route:
        if method := sdk_call.method_call.get():
            method.sending()
        path = address_of(url).path or "/"
        sent = SentRequest(route.provider, WEBSOCKET, url, path, headers, b"")
        sent.sdk_version = _PACKAGE.label
        if connection := connect(route.session, sent):
            return Tap(connection) if isinstance(connection, Live) else Peer(connection)
    missing_keys.refuse_placeholder([url, *headers.values()])
    return None


@contextmanager
def _opening(uri: str, tap: Tap | None) -> Iterator[None]:
    watching = tap.opening() if tap else nullcontext()
    with watching, assigned(_connecting, tap or False), router.sending(uri):
        yield


async def _open_async(wrapped: Any, connector: Any, args: Any, kwargs: Any) -> Any:
    uri, given = connector.uri, getattr(connector, "handshake_args", None)  # before websockets 15
    tap = _tap_for(uri, *(given or (connector.additional_headers, connector.user_agent_header)))
    with _opening(uri, tap):
        if isinstance(tap, Peer):
            build = getattr(connector, "factory", None) or connector.protocol_factory
            opened = asyncio.get_running_loop().create_connection
            _, connection = await opened(lambda: build(parse_uri(uri)), sock=tap.clients_end)
        else:
            connection = await wrapped(*args, **kwargs)
    connection.llmtape_tap = tap or False  # Its handshake comes next.
    return connection


def _open_sync(wrapped: Any, connector: Any, args: Any, kwargs: Any) -> Any:
    tap = _tap_for(connector.uri, connector.additional_headers, connector.user_agent_header)
    sock, uri = connector.sock, connector.ws_uri
    if isinstance(tap, Peer):
        connector.sock, connector.ws_uri = tap.clients_end, replace(uri, secure=False)
    try:
        with _opening(connector.uri, tap):
            return wrapped(*args, **kwargs)
    finally:
        connector.sock, connector.ws_uri = sock, uri


def _connect_sync(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    uri, options = args[0] if args else kwargs["uri"], dict(kwargs)
    options.pop("uri", None)
    tap = _tap_for(uri, options.get("additional_headers"), options.get("user_agent_header"))
    with _opening(uri, tap):
        if isinstance(tap, Peer):
            options = {k: v for k, v in options.items() if k not in _FOR_THE_NETWORK}
            options |= {"sock": tap.clients_end, "unix": True, "path": None}
            uri = re.sub("^wss", "ws", uri)
        return wrapped(uri, **options)


def _handshake(wrapped: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    tap, protocol = getattr(connection, "llmtape_tap", _connecting.get()), connection.protocol
    if isinstance(tap, Tap):
        return attach(tap, connection, lambda: wrapped(*args, **kwargs))
    if tap is None and router.is_watching():
        uri = getattr(protocol, "uri", None) or protocol.wsuri
        client = "This `connect` was imported before the first tape. With websockets before 17.1 it"
        router.refuse_without_adapter(client, Address(uri.host, uri.port, uri.path), WEBSOCKET)
    return wrapped(*args, **kwargs)
