"""Other tools that answer requests beneath our hooks. What they answer stays theirs.

A tool is known by whose code stands in a client's place just now. Tracers patch the same places,
so only the tools that are named here count.
"""

import sys
from collections.abc import Iterable
from types import FunctionType
from typing import NamedTuple

# These also count above our hooks: what they pass on, they mean to record.
RECORDERS = frozenset({"vcr", "cassetter"})
_SOCKET_MOCKS = frozenset({"httpretty", "mocket"})
_MOCKS = RECORDERS | {"respx", "pytest_httpx", "pook", "unittest", "mock"}


class Place(NamedTuple):
    module: str
    owner: str
    attribute: str
    tools: frozenset[str] = _MOCKS


_SOCKET = Place("socket", "socket", "connect", _SOCKET_MOCKS)


def will_answer(places: Iterable[Place]) -> bool:
    """`places` are those that an adapter's live requests pass on their way to a socket."""
    for name, owner_name, attribute, tools in (*places, _SOCKET):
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
