"""Which kind of error a response is."""

import json
import re

from llmtape._wire.read.loose import Json, count, dig

_BY_STATUS = {
    401: "auth",
    403: "auth",
    404: "not_found",
    408: "timeout",
    429: "rate_limit",
    503: "overloaded",
    529: "overloaded",
}
_BY_WORDING = {
    "context_length": (
        "context_length_exceeded|maximum context length|(prompt|input) is too long"
        "|exceeds? (the )?context (window|limit)|exceeds the maximum number of tokens"
    ),
    "auth": "API_KEY_INVALID",  # Gemini answers a bad key with a 400
    "overloaded": "overloaded",
    "rate_limit": "rate_limit",
}


def error_kind(status: int, body: str) -> str:
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    for kind, wording in _BY_WORDING.items():
        if re.search(wording, body, re.IGNORECASE):
            return kind
    return "invalid_request" if status < 500 else "server"


def stream_error_kind(events: list[Json]) -> str | None:
    """The error that came after a status of 200, if any did."""
    for event in events:
        error = event.get("error") or dig(event, "response", "error")
        if error or event.get("type") == "error":
            body = json.dumps(error or event)
            return error_kind(
                count(error, "code") or (400 if "invalid_request" in body else 500), body
            )
    return None
