"""Whether an answer is an error, of which kind, and whether it says anything about the request."""

import json
import re
from typing import NamedTuple

from llmtape._http.framing import Event
from llmtape._http.messages import Answer
from llmtape._wire.loose import as_dict, dicts, dig, loads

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
# The status that a provider sends with each error, where it can. The first that fits counts.
_STATUS_BY_NAME = {
    429: r"rate_?limit|too_?many_?requests|throttl|quota|resource_?exhausted|slow_down",
    503: r"overloaded|unavailable|model_?not_?ready",
    401: r"authentication|unauthenticated|invalid_api_key",
    403: r"permission|access_?denied",
    402: r"billing",
    408: r"timeout|deadline",
    500: r"server_?error|api_error|internal|model_?stream_?error",
    404: r"not_?found",
    400: r"invalid|validation|too_large",
}
# Of a whole generation. Each API marks it in one of these ways.
_ENDING = re.compile(
    r'"(?:finish_?[rR]eason|blockReason|stop_?[rR]eason)": ?"|"message_stop"|^\[DONE\]'
    r'|"response\.(?:completed|incomplete)"|invocationMetrics'
)


class ProviderError(NamedTuple):
    kind: str  # as a script names it
    is_temporary: bool  # the same request may well succeed later, or with another key


def error_in(answer: Answer, is_known_api: bool) -> ProviderError | None:
    """An error is the same whether it comes as a status, as an event or in a body sent with 200."""
    if answer.failure or answer.cut:
        return ProviderError(answer.failure or "connection", is_temporary=True)
    if answer.status >= 400:
        return _classified(answer.status, answer.content.decode(errors="replace"))
    if answer.is_file:
        return None
    events = answer.framing.events(answer.content)
    if is_known_api:
        return next(filter(None, map(_error_event, events)), None)
    # Elsewhere `error` may be data: of a job that is looked up, or of a session's failed step.
    if not answer.framing.is_stream and _is_record(answer):
        return None
    return next(filter(None, map(_error_event, events[-2:])), None)


def is_success(answer: Answer, is_known_api: bool) -> bool:
    """Stricter than `error_in`. An answer that is not one never takes the place of one that is."""
    if error_in(answer, is_known_api):
        return False
    if answer.is_file or 300 <= answer.status < 400:
        return True
    events = answer.framing.events(answer.content)
    if not is_known_api:
        return answer.framing.is_stream or not _error_event(events[0])
    if answer.framing.is_stream:  # A gateway may end it early, and cleanly.
        return any(_ENDING.search(event.data or "") for event in reversed(events))
    return bool(dicts(loads(answer.content)))  # or it is a proxy's page, or empty


def _is_record(answer: Answer) -> bool:
    return b'"error"' not in answer.content or bool(
        {"id", "name"} & as_dict(loads(answer.content)).keys()
    )


def _error_event(event: Event) -> ProviderError | None:
    # Gemini sends an error as bare JSON between its events.
    text = event.raw.decode(errors="replace") if event.data is None else event.data
    is_marked = event.is_error or event.name == "response.failed"
    items = dicts(loads(text)) if is_marked or '"error"' in text else []
    places = [*items, *(dig(item, "response") for item in items)]
    places += (choice for item in items for choice in dicts(item.get("choices")))
    error = next(filter(None, (dig(place, "error") for place in places)), None)
    is_marked |= any("error" in (dig(p, "type"), dig(p, "finish_reason")) for p in places)
    if not (error or is_marked):
        return None
    fields = as_dict(error or (items and items[0]))
    names = [fields.get(key) for key in ("code", "status", "type")] + [event.name]
    body = json.dumps(error or items or text)
    status = next(filter(None, map(_status_of, names)), None)
    classified = _classified(status or 500, body)
    if not status and classified.kind in ("server", "context_length"):
        return classified._replace(is_temporary=False)  # It may well be about the request.
    return classified


def _status_of(name: object) -> int | None:
    if re.fullmatch(r"[45]\d\d", str(name), re.ASCII):
        return int(str(name))
    fitting = (
        s for s, names in _STATUS_BY_NAME.items() if re.search(names, str(name), re.IGNORECASE)
    )
    return next(fitting, None)


def _classified(status: int, body: str) -> ProviderError:
    worded = (kind for kind, words in _BY_WORDING.items() if re.search(words, body, re.IGNORECASE))
    kind = _BY_STATUS.get(status) or next(worded, "invalid_request" if status < 500 else "server")
    is_about_account = status == 400 and bool(_ABOUT_THE_ACCOUNT.search(body))
    return ProviderError(kind, is_about_account or status in _TEMPORARY_STATUSES or status >= 500)
