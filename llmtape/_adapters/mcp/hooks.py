"""The hooks in `mcp`: its transports, and the client's method that sends a request."""

import inspect
import json
import sys
from collections.abc import Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial, wraps
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary, ref

import wrapt

from llmtape._adapters.mcp import messages, servers, taped
from llmtape._adapters.shared.patch import Wrapper, wrap
from llmtape._errors import TapeUnsupportedError
from llmtape._tape import scope
from llmtape._tape.session import Session
from llmtape._tools import calls

_Describe = Callable[[Session, dict[str, Any]], servers.McpServer]  # from a transport's arguments
_CONTEXT_MANAGER = asynccontextmanager(iter).__code__  # type: ignore[arg-type]
_missing: list[str] = []
_last_tape: WeakKeyDictionary[Any, ref[Session] | None] = WeakKeyDictionary()  # by client


def patch(_: ModuleType) -> None:
    _missing[:] = _hook_all()
    wrapt.register_post_import_hook(_hook_websocket, "mcp.client.websocket")
    if session := taped.taping():
        try:
            check()
        except TapeUnsupportedError as error:
            raise session.report(error) from None


def check() -> None:
    """For a tape with `mcp=True`. Others don't mind what is missing."""
    if _missing:
        _missing[:] = _hook_all()  # A mock may have been in the way.
    if _missing:
        raise TapeUnsupportedError(
            f"llmtape can't tape this release of mcp: {_missing[0]} is missing or has changed, so "
            "replay could start a server. Upgrade llmtape, or pin mcp to an earlier release."
        )


def _hook_all() -> list[str]:
    """Returns the hooks that could not be put in."""
    http = partial(_hook, "mcp.client.streamable_http", describe=_http)
    hooked = {
        "SessionMessage": hasattr(_module("mcp.shared.message"), "SessionMessage"),
        "stdio_client": _hook("mcp.client.stdio", "stdio_client", _stdio),
        # Where a release has both, the second calls the first.
        "streamable_http_client": http("streamable_http_client") or http("streamablehttp_client"),
        "sse_client": _hook("mcp.client.sse", "sse_client", _other, may_be_gone=True),
        "ClientSession.send_request": _hook_client("send_request"),
    }
    for name in "send_discover", "request":  # since 2.0
        _hook_client(name)
    _hook_client("call_tool", _calling_tool)
    return [name for name, is_hooked in hooked.items() if not is_hooked]


def _hook_websocket(module: ModuleType) -> None:
    _hook(module.__name__, "websocket_client", _other)


def _module(name: str) -> ModuleType | None:
    with suppress(ImportError):
        return import_module(name)
    return None


def _hook(module: str, name: str, describe: _Describe, may_be_gone: bool = False) -> bool:
    """Frameworks import a transport by name, so replacing it in its module would miss them.

    This replaces the generator function that `@asynccontextmanager` has kept in its closure.
    """
    if (function := getattr(_module(module), name, None)) is None:
        return may_be_gone
    function = inspect.unwrap(function, stop=_is_context_manager)
    if not (_is_context_manager(function) and len(function.__closure__) == 1):
        return False
    cell = function.__closure__[0]
    real = cell.cell_contents

    def hooked(*args: Any, **kwargs: Any) -> Any:
        if (session := taped.taping()) is None:
            return real(*args, **kwargs)
        from llmtape._adapters.mcp.link import transport

        server = describe(session, inspect.signature(real).bind(*args, **kwargs).arguments)
        return transport(server, partial(asynccontextmanager(real), *args, **kwargs))

    if real.__code__ is not hooked.__code__:
        cell.cell_contents = wraps(real)(hooked)
    return True


def _is_context_manager(function: Any) -> bool:
    return type(function) is FunctionType and function.__code__ is _CONTEXT_MANAGER


def _stdio(session: Session, arguments: dict[str, Any]) -> servers.McpServer:
    return servers.over_stdio(arguments["server"])


def _http(session: Session, arguments: dict[str, Any]) -> servers.McpServer:
    client = arguments.get("http_client")
    headers, auth = (getattr(client, name, arguments.get(name)) for name in ("headers", "auth"))
    is_mcps = any(kind.__module__.startswith("mcp.client.") for kind in type(auth).__mro__)
    # Of mcp's classes, only a `BearerAuth` with a fixed token shows which secret to keep out.
    if is_mcps and not isinstance(getattr(auth, "_token", None), str):
        raise taped.refuse(session, "it signs in with OAuth")
    return servers.over_http(str(arguments["url"]), headers or {}, auth)


def _other(session: Session, *_: object) -> Any:
    raise taped.refuse(session, "it uses SSE or WebSocket, not stdio or streamable HTTP")


def _hook_client(name: str, wrapper: Wrapper | None = None) -> bool:
    """On the class that defines the method, so that a tracer's later wrapper there still counts."""
    kinds = getattr(getattr(_module("mcp.client.session"), "ClientSession", None), "__mro__", ())
    owner = next((kind for kind in kinds if name in vars(kind)), None)
    return owner is not None and wrap(owner, name, wrapper or _asking)


async def _calling_tool(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Above the transport, so that an override holds for a server that is not taped too."""
    given = dict(zip(("name", "arguments"), args, strict=False)) | kwargs
    session, name = scope.taping(), given.get("name", "")
    arguments = given.get("arguments") or {}
    if not (session and (override := session.override_of_tool(name, lambda: arguments))):
        return await wrapped(*args, **kwargs)
    value = await calls.overridden_async(session, name, arguments, override)
    result = import_module("mcp.types").CallToolResult
    if isinstance(value, result):
        return value
    text = value if isinstance(value, str) else json.dumps(value)
    structured = value if isinstance(value, dict) else {"result": value}
    fields = {"content": [{"type": "text", "text": text}], "structuredContent": structured}
    return result.model_validate(fields)


async def _asking(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    from llmtape._adapters.mcp.link import Link

    if not isinstance(client, sys.modules["mcp.client.session"].ClientSession):  # a server's
        return await wrapped(*args, **kwargs)
    link = getattr(getattr(client, "_dispatcher", client), "_write_stream", None)
    session, runs = scope.taping(), []
    if tape := taped.taping():
        if not isinstance(link, Link):
            raise taped.refuse(
                tape,
                "it was not opened inside a tape with mcp=True, or not with stdio_client or "
                "streamable_http_client",
            )
    elif session and session.settings.mcp and wrapped.__name__ == "send_request":
        request = messages.fields_of(args[0] if args else kwargs["request"])
        runs.append(taped.log_tool_run(session, request, "live"))
    outcome, sent = None, list[taped.Taped]()
    if isinstance(link, Link):
        _forget_other_tapes_listing(client, session)
    try:
        with link.awaited() if isinstance(link, Link) else nullcontext(sent) as sent:
            outcome = await wrapped(*args, **kwargs)
    except BaseException as error:
        outcome = error
        raise
    finally:
        for run in filter(None, [*runs, *(request.run for request in sent)]):
            run.result = outcome
    return outcome


def _forget_other_tapes_listing(client: Any, session: Session | None) -> None:
    """`call_tool` lists the tools only once, so a later test could not replay alone."""
    tape = ref(session) if session else None
    if _last_tape.setdefault(client, tape) != tape:
        _last_tape[client] = tape
        getattr(client, "_tool_output_schemas", {}).clear()
