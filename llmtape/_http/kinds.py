"""How the calls of models, tools and services differ."""

from typing import NamedTuple

TOOL = "TOOL"  # the method of a tool's call, which is stored as a request
SERVICE = "service"  # the provider of a call that `services` lists


class Kind(NamedTuple):
    rules: tuple[str, ...]  # those of the tape that apply to it
    # It is the app's own work: it costs nothing, `run_tools` and a running tool make it for real,
    # no script answers it, and `review --live` replays it.
    is_apps_own: bool


MODEL_CALL = Kind(("ignore", "mask", "normalize"), is_apps_own=False)
TOOL_CALL = Kind(("mask",), is_apps_own=True)
SERVICE_CALL = Kind(("ignore", "mask"), is_apps_own=True)


def kind_of(provider: str, method: str) -> Kind:
    return TOOL_CALL if method == TOOL else SERVICE_CALL if provider == SERVICE else MODEL_CALL
