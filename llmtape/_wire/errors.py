"""Whether an answer is an error, of which kind, and whether it says anything about the request."""

import json
import re
from typing import NamedTuple

from llmtape._http.framing import Event
from llmtape._http.messages import Answer
from llmtape._wire.loose import as_dict, count, dig, loads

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
_TEMPORARY_STATUSES = frozenset({401, 402, 403, 408, 409, 429})
# Gemini answers a bad key with 400, and Anthropic an empty account.
_ABOUT_THE_ACCOUNT = re.compile(
    r"api[ _-]?key[ _](?:not valid|invalid|expired|not found|is (?:invalid|missing))"
    r"|(?:invalid|incorrect|missing|expired)[ _](?:x-)?api[ _-]?key"
    r"|billing[ _](?:hard|not|is|account|details|limit)|(?:enable|&|and) billing"
    r"|credit balance|insufficient[ _](?:quota|funds|credits)|api usage limits"
    r"|organization has been disabled"
    r"|location is not supported|unsupported[ _]country|not available in your (?:country|region)",
    re.IGNORECASE,
)


class ProviderError(NamedTuple):
    kind: str  # as a script names it
    is_temporary: bool  # the same request may well succeed later, or with another key


def error_in(answer: Answer, is_known_api: bool) -> ProviderError | None:
    """In other APIs a whole answer may be a record, such as a job, whose `error` is data."""
    if answer.failure:
        return ProviderError(answer.failure, is_temporary=True)
    if answer.status >= 400:
        return _classified(answer.status, answer.content.decode(errors="replace"))
    if is_known_api or answer.framing.is_stream:
        for event in answer.framing.events(answer.content):
            if error := _error_event(event):
                return error._replace(is_temporary=False)
    return None


def _error_event(event: Event) -> ProviderError | None:
    # Gemini sends an error as bare JSON between its events.
    text = event.raw.decode(errors="replace") if event.data is None else event.data
    is_marked = event.is_error or event.name == "response.failed"
    data = as_dict(loads(text)) if is_marked or '"error"' in text else {}
    error = data.get("error") or dig(data, "response", "error")
    if not (error or is_marked or data.get("type") == "error"):
        return None
    body = json.dumps(error or data)
    return _classified(count(error, "code") or (400 if "invalid_request" in body else 500), body)


def _classified(status: int, body: str) -> ProviderError:
    worded = (kind for kind, words in _BY_WORDING.items() if re.search(words, body, re.IGNORECASE))
    kind = _BY_STATUS.get(status) or next(worded, "invalid_request" if status < 500 else "server")
    is_about_account = status == 400 and bool(_ABOUT_THE_ACCOUNT.search(body))
    return ProviderError(kind, is_about_account or status in _TEMPORARY_STATUSES or status >= 500)
