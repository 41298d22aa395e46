"""What a suite's hooks for vcrpy would hide in a call. llmtape stores no such text."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from inspect import signature
from typing import Any
from urllib.parse import parse_qsl, unquote_plus

from llmtape._http.messages import Answer, SentRequest
from llmtape._request.redact import REDACTED
from llmtape._request.request import StoredRequest

_ON_BOTH = "before_save_interaction", "filter_sensitive_data"
_ON_REQUESTS = "before_record_request", "before_record", *_ON_BOTH
_ON_ANSWERS = "before_record_response", *_ON_BOTH
_MEDIA_TYPES = "accept", "content-type"  # No secrets, though many hooks drop every header.
_NO_VALUE = re.compile(r'[?&][\w-]+=|"[\w.-]+\\*":|\\+[nrt]')  # Names stay where values go.
_HIDES = (
    "{} holds text that {} hides. Put its field or a pattern for it in `redact`. If it is no "
    "secret, take it out of vcrpy's options."
)


def why_not_stored(
    given: Mapping[str, Any],
    sent: SentRequest,
    stored: StoredRequest | Answer,
    arrived: Answer | None = None,
) -> str:
    """`stored` is made of the request, or of the answer that has `arrived`.

    An answer's headers don't count in a match, so those that a hook changes are just taken out.
    """
    headers = {name: v for name, v in dict(stored.headers).items() if name not in _MEDIA_TYPES}
    if isinstance(stored, StoredRequest):
        values = headers | dict(parse_qsl(stored.url.partition("?")[2]))
        for key in "filter_headers", "filter_query_parameters":
            if {values.get(name.lower()) for name in listed(given.get(key))} - {None, "", REDACTED}:
                return _HIDES.format("A request", key)
    names = " or ".join(filter(given.get, _ON_ANSWERS if arrived else _ON_REQUESTS))
    if not names or sent.is_tool:
        return ""
    try:
        request, response = _after_hooks(given, sent, arrived)
        if not (request and response):
            return f"{names} drops this call. To let it out, give `services` or `endpoints` a `!`."
        if isinstance(stored, StoredRequest):
            whole = _words(sent.content, sent.url, *map(sent.headers.get, headers))
            left = _words(request.body, request.uri, *map(request.headers.get, headers))
            kept = _words(stored.body, stored.url, *headers.values())
        elif arrived:
            after = {name.lower(): value for name, value in response["headers"].items()}
            for name, value in headers.items():
                if _hides(*map(_words, (arrived.headers.get(name), after.get(name), value))):
                    del stored.headers[name]
            bodies = arrived.content, response["body"]["string"], stored.content
            whole, left, kept = map(_words, bodies)
    except Exception as error:  # The hooks are the suite's own, and vcrpy may be gone.
        return (
            f"{names} can't be run to see what it hides: {error!r}. Remove it, and put any "
            "secret that it hid in `redact`."
        )
    what = "An answer" if arrived else "A request"
    return _HIDES.format(what, names) if _hides(whole, left, kept) else ""


def _hides(whole: Counter[str], left: Counter[str], kept: Counter[str]) -> bool:
    return bool((whole - left) & (kept - left))


def _after_hooks(given: Mapping[str, Any], sent: SentRequest, arrived: Answer | None) -> Any:
    answer, headers = arrived or Answer(content=b"{}"), dict(sent.headers)
    request = import_module("vcr.request").Request(sent.method, sent.url, sent.content, headers)
    response: Any = {
        "status": {"code": answer.status, "message": answer.reason},
        "headers": import_module("vcr.util").CaseInsensitiveDict(
            {name: [value] for name, value in answer.headers.items()}
        ),
        "body": {"string": answer.content},
    }
    for hook in listed(given.get("before_record_request") or given.get("before_record")):
        request = request and hook(request)
    for hook in listed(arrived and given.get("before_record_response")):
        response = response and hook(response)
    on_save = listed(given.get("before_save_interaction"))
    if secrets := given.get("filter_sensitive_data"):
        # vcrpy looks for them only in a real dict.
        response = response and response | {"headers": dict(response["headers"])}
        on_save.append(import_module("vcr.filters").sensitive_data_hooks(secrets)[0])
    for hook in on_save:  # Some take the cassette too.
        arguments = (request, response, None)[: max(2, len(signature(hook).parameters))]
        request, response = (request and response and hook(*arguments)) or (None, None)
    return request, response


def listed(value: Any) -> list[Any]:
    """An option may be one item or several, and a filter may come with its replacement."""
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [item[0] if isinstance(item, tuple | list) else item for item in items if item]


def _words(body: Any, *texts: object) -> Counter[str]:
    text = body.decode(errors="replace") if isinstance(body, bytes) else body
    with suppress(ValueError):
        text = json.dumps(json.loads(text) if isinstance(text, str) else text, ensure_ascii=False)
    text = unquote_plus(" &".join(map(str, ("", *texts, text))))
    return Counter(re.findall(r"\w+", _NO_VALUE.sub(" ", text)))
