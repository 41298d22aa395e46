"""The traceback of one of our errors shows the app's code, and ends at the call that failed.

Any other exception keeps all its frames: it may be a bug of ours.
"""

import os
from collections.abc import Iterable
from functools import cache
from types import FrameType

from llmtape._errors import LLMTapeError

# llmtape, the clients that it wraps, and what they call through.
_LEFT_OUT = (
    *("llmtape.", "wrapt.", "contextlib."),
    *("openai.", "anthropic.", "google.genai.", "ollama.", "cohere.", "voyageai.", "mcp."),
    *("httpx.", "httpx2.", "requests.", "urllib3.", "aiohttp.", "botocore.", "aiobotocore."),
    *("http.client.", "urllib.request."),
)


def shorten(error: BaseException | None) -> None:
    """Follow it with a bare `raise`. From Python 3.11 on, that doesn't put the caller back in."""
    if not isinstance(error, LLMTapeError):
        return
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    kept = None
    for entry in reversed(entries):
        entry.tb_next = kept  # in place, as Python 3.10 holds on to the first entry
        if not _is_left_out(entry.tb_frame):
            kept = entry
    error.__traceback__ = kept


def place_in_app(innermost_first: Iterable[tuple[FrameType, int]]) -> str:
    """The first line that is not a library's. It is only shown, and decides nothing."""
    for frame, line in innermost_first:
        file = frame.f_code.co_filename
        if not (file.startswith(_libraries()) or "site-packages" in file):
            return f"{file.removeprefix(os.path.join(os.getcwd(), ''))}:{line}"
    return ""


@cache
def _libraries() -> tuple[str, ...]:
    import sysconfig

    ours = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
    return sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"), ours, "<frozen"


def _is_left_out(frame: FrameType) -> bool:
    return f"{frame.f_globals.get('__name__')}.".startswith(_LEFT_OUT)
