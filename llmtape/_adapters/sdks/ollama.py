"""Where the ollama package is wrapped. It has no retries, and needs no key."""

import sys
from types import ModuleType
from typing import Any

from llmtape._adapters.sdks import methods
from llmtape._adapters.shared import packages, sdk_call
from llmtape._adapters.shared.patch import Target, apply
from llmtape._tape import scope

_CLIENT = "ollama._client"
_METHODS = "{chat,generate,embed,embeddings}"


def _request(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """A stream is sent when it is first read, which may be after its tape has exited."""
    session, method = scope.taping(), sdk_call.method_call.get()
    if session is None or (method and not method.has_sent):
        return wrapped(*args, **kwargs)
    return methods.bind(wrapped(*args, **kwargs), sdk_call.MethodCall(session, "", None))


def patch(module: ModuleType) -> None:
    versioned = sys.modules.get(_CLIENT, module)
    package = packages.HttpxPackage(versioned, "0.4", ("user-agent", "ollama-python/"))
    table = [
        Target(_CLIENT, "{,Async}Client._request", _request),
        Target(_CLIENT, "{,Async}Client." + _METHODS, methods.public_method, since=None),
        Target("ollama", _METHODS, methods.public_method, since=None),
    ]
    apply(table, package)
