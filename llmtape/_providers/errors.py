"""Whether an answer is an error, of which kind, and whether it says anything about the request."""

import json
import re
from typing import NamedTuple

from llmtape._http.framing import JSON_LINES, SSE, Event
from llmtape._http.messages import Answer
from llmtape._providers.api import Api, events_in
from llmtape._providers.lenient_json import as_dict, dicts, dig, loads

_BY_STATUS = {
    401: "auth",
    403: "auth",
    404: "not_found",
    408: "timeout",
    429: "rate_limit",
    498: "auth",  # Cohere's
    503: "overloaded",
    529: "overloaded",
}
_BY_WORDING = {
    "context_length": (
        "context_length_exceeded|maximum context length|(prompt|input) is too long"
        "|exceeds? (the )?context (window|limit|length)|exceeds the maximum number of tokens"
        "|exceeded max context length|too many tokens:"
    ),
    "auth": "API_KEY_INVALID",  # Gemini answers a bad key with a 400
    "overloaded": "overloaded",
    "rate_limit": "rate_limit",
}
_DOWNLOADS = ("/content", ":download", "/results")  # how their paths end
_OF_A_FILE = frozenset({"content-disposition", "accept-ranges", "content-range"})  # headers
_TEMPORARY_STATUSES = frozenset({401, 402, 403, 408, 409, 429, 498, 499})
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
    401: r"authentication|unauthenticated|invalid_api_key|expiredtoken|incompletesignature",
    403: r"permission|access_?denied",
    402: r"billing",
    408: r"timeout|deadline",
    500: r"server_?error|api_error|internal|model_?stream_?error"
    r"|(?:modelerror|dependencyfailed|badgateway)exception",
    404: r"not_?found",
    400: r"invalid|validation|too_large",
}
# Cohere's are in capitals. The last two are vLLM's and DeepSeek's.
_FAILED_FINISHES = (
    "error",
    "ERROR",
    "ERROR_LIMIT",
    "TIMEOUT",
    "abort",
    "insufficient_system_resource",
)
_MAY_BE_ERROR = re.compile("|".join(f'"{word}"' for word in _FAILED_FINISHES))


class ProviderError(NamedTuple):
    kind: str  # as a script names it
    is_temporary: bool  # the same request may well succeed later, or with another key


def is_download(method: str, path: str, answer: Answer) -> bool:
    """A file may hold anything, also what looks like an error."""
    if method != "GET" or answer.status >= 300 or answer.failure:
        return False
    is_marked = not _OF_A_FILE.isdisjoint(answer.headers) and answer.framing is not SSE
    return answer.is_file or is_marked or answer.framing is JSON_LINES or path.endswith(_DOWNLOADS)


def is_temporary_status(status: int) -> bool:
    return status in _TEMPORARY_STATUSES or status >= 500


def error_in(answer: Answer, api: Api | None) -> ProviderError | None:
    """An error is the same whether it comes as a status, as an event or in a body sent with 200."""
    if answer.failure or answer.cut:
        return ProviderError(answer.failure or "connection", is_temporary=True)
    if answer.status >= 400:
        # AWS sends these two statuses for throttling and its own faults too, and names the error.
        name = answer.headers.get("x-amzn-errortype", "").partition(":")[0]
        named = _status_of(name) if answer.status in (400, 424) else None
        return _classified(named or answer.status, answer.content.decode(errors="replace"))
    if answer.is_file:
        return None
    events = events_in(answer)
    if api:
        suspects = (event for event in events if event.is_error or not api.sends_bare_text)
        return next(filter(None, map(_error_event, suspects)), None)
    # Elsewhere `error` may be data: of a job that is looked up, or of a session's failed step.
    if not answer.framing.is_stream and _is_record(answer):
        return None
    return next(filter(None, map(_error_event, events[-2:])), None)


def _is_record(answer: Answer) -> bool:
    return b'"error"' not in answer.content or bool(
        {"id", "name"} & as_dict(loads(answer.content)).keys()
    )


def _error_event(event: Event) -> ProviderError | None:
    # Gemini sends an error as bare JSON between its events.
    text = event.raw.decode(errors="replace") if event.data is None else event.data
    is_marked = event.is_error or event.name == "response.failed"
    items = dicts(loads(text)) if is_marked or _MAY_BE_ERROR.search(text) else []
    places = [*items, *(dig(item, key) for item in items for key in ("response", "delta"))]
    places += (dig(item, "response", "status_details") for item in items)  # Realtime's
    places += (choice for item in items for choice in dicts(item.get("choices")))
    error = next(filter(None, (dig(place, "error") for place in places)), None)
    finishes = [end for p in places if (end := dig(p, "finish_reason")) in _FAILED_FINISHES]
    is_marked |= bool(finishes) or any(dig(place, "type") == "error" for place in places)
    if not (error or is_marked):
        return None
    fields = as_dict(error or (items and items[0]))
    names = [fields.get(key) for key in ("code", "status", "type")] + [event.name, *finishes]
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
    return ProviderError(kind, is_about_account or is_temporary_status(status))
