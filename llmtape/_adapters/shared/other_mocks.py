"""Other tools that answer requests beneath our hooks. What they answer stays theirs.

A tool is known by whose code stands in a client's place just now. Tracers patch the same places,
so only the tools that are named here count.
"""

import sys
from types import FunctionType
from typing import NamedTuple

# These also count above our hooks: what they pass on, they mean to record.
_RECORDERS = frozenset({"vcr", "cassetter"})
_SOCKET_MOCKS = frozenset({"httpretty", "mocket"})
_MOCKS = _RECORDERS | {"respx", "pytest_httpx", "pook", "unittest", "mock"}


class _Place(NamedTuple):
    module: str
    owner: str
    attribute: str
    tools: frozenset[str] = _MOCKS


def _under_httpx(httpx: str, httpcore: str) -> list[_Place]:
    return [
        _Place(httpx, "Client", "_transport_for_url"),
        _Place(httpx, "HTTPTransport", "handle_request"),
        _Place(httpx, "AsyncHTTPTransport", "handle_async_request"),
        _Place(httpcore, "ConnectionPool", "handle_request"),
        _SOCKET,
    ]


_SOCKET = _Place("socket", "socket", "connect", _SOCKET_MOCKS)
_URLLIB3 = [
    _Place("urllib3", "HTTPConnectionPool", "urlopen"),
    _Place("urllib3", "HTTPConnectionPool", "ConnectionCls"),
    _Place("requests", "Session", "send", _RECORDERS),
    _SOCKET,
]
_PLACES = {
    "httpx": _under_httpx("httpx", "httpcore"),
    "httpx2": _under_httpx("httpx2", "httpcore2"),
    "urllib3": _URLLIB3,
    "botocore": [
        _Place("botocore.httpsession", "URLLib3Session", "send"),
        _Place("botocore.awsrequest", "AWSHTTPConnectionPool", "ConnectionCls"),
        _Place("urllib3", "HTTPConnectionPool", "urlopen"),
        _SOCKET,
    ],
    "aiohttp": [
        _Place("aiobotocore.httpsession", "AIOHTTPSession", "send"),
        _Place("aiohttp", "ClientSession", "_request"),
        _SOCKET,
    ],
    "aiohttp.connector": [_Place("aiohttp", "ClientSession", "_request", _RECORDERS), _SOCKET],
    "urllib": [_Place("http.client", "HTTPConnection", "request"), _SOCKET],
}


def will_answer(stack: str) -> bool:
    """`stack` is a key of `_PLACES`: the library that an adapter's live requests go into."""
    for name, owner_name, attribute, tools in _PLACES[stack]:
        module = sys.modules.get(name)
        if (owner := getattr(module, owner_name, None)) is None:
            continue
        # vcrpy swaps the module's class, and hides its other patches while it records.
        if type(module).__module__.partition(".")[0] in tools or _is_from(tools, owner):
            return True
        if _is_from(tools, getattr(owner, "__dict__", {}).get(attribute)):
            return True
    return False


def _is_from(tools: frozenset[str], code: object) -> bool:
    """Also beneath wrappers, which copy the `__module__` of what they wrap."""
    while code is not None:
        if type(code) is FunctionType:
            code = code.__dict__.get("mock", code)  # made by `autospec`
        if type(code) is FunctionType:
            module = code.__globals__.get("__name__", "")
        else:
            module = (code if isinstance(code, type) else type(code)).__module__
        if str(module).partition(".")[0] in tools:
            return True
        code = getattr(code, "__wrapped__", None)
    return False
