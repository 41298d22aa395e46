"""WebSocket sessions can't be taped, so they are refused wherever nothing may go out."""

import sys
from typing import Any

from llmtape._errors import TapeUnsupportedError
from llmtape._sdk import keys
from llmtape._sdk.patch import wrap
from llmtape._tape import notices, scope


def guard(resource: type) -> None:
    """For a resource with a `connect` method. Its managers may have been made before the tape."""
    wrap(resource, "connect", connecting)
    for name, manager in vars(sys.modules[resource.__module__]).items():
        if name.endswith("ConnectionManager"):
            for method in ("__enter__", "__aenter__", "enter"):
                if method in vars(manager):
                    wrap(manager, method, connecting)


def connecting(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
    session = scope.active()
    if session and session.offline:
        error = TapeUnsupportedError(
            "A WebSocket session can't be replayed or scripted, so it was refused. "
            "Open it outside the tape, or set LLMTAPE_MODE=off."
        )
        session.report(error)
        raise error
    if session is None:
        keys.refuse_if_untaped()
    keys.refuse_placeholder(getattr(instance, "_client", getattr(instance, "_api_client", None)))
    if session and session.intercepts:
        notices.warn_once("socket", "A WebSocket session is not recorded. Replay will refuse it.")
    return wrapped(*args, **kwargs)
