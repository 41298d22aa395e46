"""Google's gRPC clients for models look for no credentials while nothing may go out."""

import sys
from functools import cache, partial
from importlib import import_module
from traceback import walk_stack
from types import ModuleType
from typing import Any

from llmtape._adapters.shared.patch import PYTHON, Target, apply
from llmtape._routing import missing_keys
from llmtape._routing.router import would_take

_CLIENTS = ("google.cloud.aiplatform", "google.ai.generativelanguage", "vertexai")


def patch(module: ModuleType) -> None:
    if module.__name__ == "google.api_core":
        apply([Target("google.auth", "default", _default_credentials, None)], PYTHON)
    else:
        apply([Target(module.__name__, "get_project_id", _project_id, None)], PYTHON)


def _default_credentials(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Each of a hundred generated classes calls this, as do clients that are not for models."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    caller = next((name for name in modules if not name.startswith(("llmtape.", "wrapt."))), "")
    if not (caller.startswith(_CLIENTS) and missing_keys.will_be_offline()):
        return wrapped(*args, **kwargs)
    find = cache(partial(wrapped, scopes=["https://www.googleapis.com/auth/cloud-platform"]))

    class Postponed(import_module("google.auth.credentials").Credentials):  # type: ignore[misc]
        """The SDK keeps them for the whole process, in which a later test may record."""

        def refresh(self, request: Any) -> None:
            find()[0].refresh(request)
            self.token = find()[0].token

        def before_request(self, request: Any, method: str, url: str, headers: Any) -> None:
            # Over HTTP this comes before the tape answers. gRPC asks only for a live call.
            if not (method.isupper() and missing_keys.is_offline() and would_take(method, url)):
                find()[0].before_request(request, method, url, headers)

    return Postponed(), missing_keys.give_placeholder()


def _project_id(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Vertex asks another service for the id of the project that the environment names."""
    if missing_keys.will_be_offline():
        return args[0] if args else kwargs["project_number"]
    return wrapped(*args, **kwargs)
