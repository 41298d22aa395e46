"""Which answers are failures, and which of those say nothing about the request."""

import json
import re

from llmtape._http import sse
from llmtape._http.answer import Answer

_PASSING_STATUSES = frozenset({401, 402, 403, 408, 409, 429})
# Gemini answers a bad key with 400, and Anthropic an empty account.
_ABOUT_THE_ACCOUNT = re.compile(
    rb"api[ _-]?key[ _](?:not valid|invalid|expired|not found|is (?:invalid|missing))"
    rb"|(?:invalid|incorrect|missing|expired)[ _](?:x-)?api[ _-]?key"
    rb"|billing[ _](?:hard|not|is|account|details|limit)|(?:enable|&|and) billing"
    rb"|credit balance|insufficient[ _](?:quota|funds|credits)|api usage limits"
    rb"|organization has been disabled"
    rb"|location is not supported|unsupported[ _]country|not available in your (?:country|region)",
    re.IGNORECASE,
)


def is_passing(answer: Answer) -> bool:
    """Whether the same request may well succeed later, or with another key."""
    if answer.failure or answer.status in _PASSING_STATUSES or answer.status >= 500:
        return True
    return answer.status == 400 and bool(_ABOUT_THE_ACCOUNT.search(answer.content))


def is_error(answer: Answer) -> bool:
    if answer.failure or answer.status >= 400:
        return True
    return answer.is_event_stream and any(map(_is_error_event, sse.split(answer.content)[-2:]))


def _is_error_event(block: bytes) -> bool:
    (event,) = sse.parse(block)
    if event.name in ("error", "response.failed"):
        return True
    try:
        data = json.loads(event.raw if event.data is None else event.data)
    except ValueError:
        return False
    return isinstance(data, dict) and bool(data.get("error"))
