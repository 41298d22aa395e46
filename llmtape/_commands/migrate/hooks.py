"""What a suite's hooks for vcrpy would hide in a call. llmtape stores no such text."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from inspect import signature
from typing import Any
from urllib.parse import unquote_plus

from llmtape._http.messages import Answer, SentRequest
from llmtape._request.request import StoredRequest

_ON_BOTH = "before_save_interaction", "filter_sensitive_data"
_ON_REQUESTS = "before_record_request", "before_record", *_ON_BOTH
_ON_ANSWERS = "before_record_response", *_ON_BOTH
_NO_VALUE = re.compile(r'[?&][\w-]+=|"[\w.-]+\\*":|\\+[nrt]')  # Names stay where values go.


def why_not_stored(
    given: Mapping[str, Any],
    sent: SentRequest,
    stored: StoredRequest | Answer,
    arrived: Answer | None = None,
) -> str:
    """`stored` is what llmtape has made of the request, or of the answer that has `arrived`."""
    names = " or ".join(filter(given.get, _ON_ANSWERS if arrived else _ON_REQUESTS))
    if not names or sent.is_tool:
        return ""
    try:
        left = _words(*_after_hooks(given, sent, arrived))
    except Exception as error:  # The hooks are the suite's own, and vcrpy may be gone.
        return (
            f"{names} can't be run to see what it hides: {error!r}. Remove it, and put any "
            "secret that it hid in `redact`."
        )
    whole = _words("", arrived.content) if arrived else _words(sent.url, sent.content)
    kept = ("", stored.content) if isinstance(stored, Answer) else (stored.url, stored.body)
    if (whole - left) & (_words(*kept) - left):
        return (
            f"{'An answer' if arrived else 'A request'} holds text that {names} hides. Put its "
            "field or a pattern for it in `redact`. If it is no secret, remove the hook."
        )
    return ""


def _after_hooks(
    given: Mapping[str, Any], sent: SentRequest, arrived: Answer | None
) -> tuple[str, Any]:
    answer, headers = arrived or Answer(content=b"{}"), dict(sent.headers)
    request = import_module("vcr.request").Request(sent.method, sent.url, sent.content, headers)
    response: Any = {
        "status": {"code": answer.status, "message": answer.reason},
        "headers": import_module("vcr.util").CaseInsensitiveDict(
            {name: [value] for name, value in answer.headers.items()}
        ),
        "body": {"string": answer.content},
    }
    for hook in _listed(given.get("before_record_request") or given.get("before_record")):
        request = request and hook(request)
    for hook in _listed(arrived and given.get("before_record_response")):
        response = response and hook(response)
    on_save = _listed(given.get("before_save_interaction"))
    if secrets := given.get("filter_sensitive_data"):
        on_save.append(import_module("vcr.filters").sensitive_data_hooks(secrets)[0])
    for hook in on_save:  # Some take the cassette too.
        arguments = (request, response, None)[: max(2, len(signature(hook).parameters))]
        request, response = (request and response and hook(*arguments)) or (None, None)
    if not (request and response):
        return "", ""
    return ("", response["body"]["string"]) if arrived else (request.uri, request.body)


def _listed(hooks: Any) -> list[Any]:
    return list(hooks) if isinstance(hooks, Iterable) else [hooks] if hooks else []


def _words(url: str, body: Any) -> Counter[str]:
    text = body.decode(errors="replace") if isinstance(body, bytes) else body
    with suppress(ValueError):
        text = json.dumps(json.loads(text) if isinstance(text, str) else text, ensure_ascii=False)
    return Counter(re.findall(r"\w+", _NO_VALUE.sub(" ", unquote_plus(f"{url} &{text}"))))
