"""What a suite's hooks for vcrpy would hide in a request."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from inspect import signature
from typing import Any
from urllib.parse import unquote_plus

from llmtape._http.messages import SentRequest
from llmtape._request.request import StoredRequest

ON_REQUESTS = (
    "before_record_request",
    "before_record",
    "before_save_interaction",
    "filter_sensitive_data",
)
_NO_VALUE = re.compile(r'[?&][\w-]+=|"[\w.-]+\\*":|\\+[nrt]')  # Names stay where values go.


def why_not_stored(given: Mapping[str, Any], sent: SentRequest, stored: StoredRequest) -> str:
    if not (names := " or ".join(filter(given.get, ON_REQUESTS))):
        return ""
    try:
        left = _words(*_after_hooks(given, sent))
    except Exception as error:  # The hooks are the suite's own, and vcrpy may be gone.
        return f"A request has changed, and {names} can't be run on it: {error!r}."
    if (_words(sent.url, sent.content) - left) & (_words(stored.url, stored.body) - left):
        return (
            f"A request holds text that {names} hides. Put its field or a pattern for it in "
            "`redact`, and migrate again."
        )
    return ""


def _after_hooks(given: Mapping[str, Any], sent: SentRequest) -> tuple[str, Any]:
    headers = dict(sent.headers)
    request = import_module("vcr.request").Request(sent.method, sent.url, sent.content, headers)
    response = {"status": {"code": 200, "message": "OK"}, "headers": {}, "body": {"string": b"{}"}}
    for hook in _listed(given.get("before_record_request") or given.get("before_record")):
        request = request and hook(request)
    on_save = _listed(given.get("before_save_interaction"))
    if secrets := given.get("filter_sensitive_data"):
        on_save.append(import_module("vcr.filters").sensitive_data_hooks(secrets)[0])
    for hook in on_save:  # Some take the cassette too.
        arguments = (request, response, None)[: max(2, len(signature(hook).parameters))]
        request, response = (request and hook(*arguments)) or (None, response)
    return (request.uri, request.body) if request else ("", "")


def _listed(hooks: Any) -> list[Any]:
    return list(hooks) if isinstance(hooks, Iterable) else [hooks] if hooks else []


def _words(url: str, body: Any) -> Counter[str]:
    text = body.decode(errors="replace") if isinstance(body, bytes) else body
    with suppress(ValueError):
        text = json.dumps(json.loads(text) if isinstance(text, str) else text, ensure_ascii=False)
    return Counter(re.findall(r"\w+", _NO_VALUE.sub(" ", unquote_plus(f"{url} &{text}"))))
