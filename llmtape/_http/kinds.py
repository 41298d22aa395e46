"""How the calls of models, tools and services differ."""

from typing import NamedTuple

TOOL = "TOOL"  # the method of a tool's call, which is stored as a request
WEBSOCKET = "WEBSOCKET"  # the method of a connection
SERVICE = "service"  # the provider of a call that `services` lists


class Kind(NamedTuple):
    rules: tuple[str, ...]  # those of the tape that apply to it
    # It is the app's own work: it costs nothing, `run_tools` and a running tool make it for real,
    # no script answers it, and `review --live` replays it.
    is_apps_own: bool
    # Nothing that llmtape knows about providers applies: not how they spell a request, where they
    # put credentials, which of their headers matter, or what their whole answers look like.
    is_plain_http: bool = False


MODEL_CALL = Kind(("ignore", "mask", "normalize"), is_apps_own=False)
TOOL_CALL = Kind(("mask",), is_apps_own=True)
SERVICE_CALL = Kind(("ignore", "mask"), is_apps_own=True, is_plain_http=True)


def kind_of(provider: str, method: str) -> Kind:
    return TOOL_CALL if method == TOOL else SERVICE_CALL if provider == SERVICE else MODEL_CALL
