"""The traceback of one of our errors shows the app's code, and ends at the call that failed.

Any other exception keeps all its frames: it may be a bug of ours.
"""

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


def _is_left_out(frame: FrameType) -> bool:
    return f"{frame.f_globals.get('__name__')}.".startswith(_LEFT_OUT)
