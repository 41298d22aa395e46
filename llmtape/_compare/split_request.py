"""What was said in a request, apart from the setup around it."""

from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

from llmtape._compare.renames import NAMES
from llmtape._providers.api import Api
from llmtape._providers.apis import identify_stored
from llmtape._providers.lenient_json import as_dict
from llmtape._request.masks import Masker
from llmtape._request.request import StoredRequest, canonical
from llmtape._request.rules import Rules

_HISTORIES = ("messages", "input", "contents", "chat_history")
_WHOLE_BODY = ""
_LABELS = ("type", "status", "cache_control")  # which frameworks add and drop


def said_in(request: StoredRequest) -> dict[str, Any]:
    """By field of the body. The leading system messages, the tools and the settings are setup."""
    known = _known(request)
    if not (known and isinstance(request.body, dict)):
        # In another API, any field may be the user's words.
        return {_WHOLE_BODY: request.body, "path": request.url.partition("/")[2]}
    said: dict[str, Any] = {}
    for field, value in request.body.items():
        if field in _HISTORIES and isinstance(value, list):
            said[field] = list(dropwhile(_is_system, value))
        elif field in known.dialogue_fields:
            said[field] = value
    return said


def turns_in(request: StoredRequest) -> int:
    return sum(len(value) for value in said_in(request).values() if isinstance(value, list))


def api(request: StoredRequest) -> str:
    """Requests of one API lay their setup out alike."""
    known = _known(request)
    return f"{known.provider} {known.name}" if known else request.path


def _known(request: StoredRequest) -> Api | None:
    return identify_stored(request.method, request.path, as_dict(request.body))


def gist(request: StoredRequest, rules: Rules) -> str:
    """Equal for requests that differ only in their setup, and for a few others. It is quick."""
    return canonical(list(_values(_said(request, rules), (*_LABELS, *NAMES))))


def what_was_said(request: StoredRequest, rules: Rules) -> object:
    """Equal only where the model was told the same, however a framework lays that out."""
    said, known = _said(request, rules), _known(request)
    if not known or _WHOLE_BODY in said:
        return said
    # The values take in what a transcript leaves out, such as images. The transcript takes in a
    # tool result's own fields, which may be named as labels are.
    messages = [
        [message.role, message.full_text, [[c.name, c.arguments] for c in message.tool_calls]]
        for message in known.read_request(said).messages
    ]
    return {"messages": messages, "values": list(_values(said, _LABELS))}


def _said(request: StoredRequest, rules: Rules) -> dict[str, Any]:
    """Masked by itself, so that a masked value in the setup does not change its numbers."""
    if rules.ignore or rules.normalize:
        request = Rules(rules.ignore, (), rules.normalize).apply(request).request
    said = said_in(request)
    return Masker(rules.mask).body(said) if rules.mask else said


def _values(value: Any, skipped: tuple[str, ...]) -> Iterator[object]:
    if isinstance(value, dict):
        value = [value[name] for name in sorted(value) if name not in skipped]
    if isinstance(value, list):
        for item in value:
            yield from _values(item, skipped)
    elif not (value is None or value is False or value == ""):
        yield value


def answer_form(request: StoredRequest) -> tuple[str, ...]:
    """Requests that differ in this can't read each other's answers."""
    body, known = as_dict(request.body), _known(request)
    action = request.path.rpartition("/")[2].rpartition(":")[2]
    if known and known.needs_sender:  # Such words as "chat" end the paths of several APIs.
        action += known.path
    is_stream = body.get("stream", known and known.streams_by_default) or "alt=sse" in request.url
    return request.method, action, str(bool(is_stream)), str(body.get("n") or 1)


def _is_system(message: Any) -> bool:
    roles = "system", "developer", "SYSTEM", "ROLE_SYSTEM", "ROLE_DEVELOPER"
    return isinstance(message, dict) and message.get("role") in roles
