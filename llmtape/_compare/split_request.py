"""A request in two parts: what was said, and the setup around it."""

from itertools import takewhile
from typing import Any, NamedTuple

from llmtape._providers.api import Api
from llmtape._providers.apis import identify_stored
from llmtape._providers.lenient_json import as_dict
from llmtape._request.masks import Masker
from llmtape._request.request import StoredRequest, canonical
from llmtape._request.rules import Rules

_HISTORIES = ("messages", "input", "contents", "chat_history")
_WHOLE_BODY = ""
Masks = tuple[str, ...]


class SplitRequest(NamedTuple):
    setup: dict[str, Any]  # the address, the leading system messages, the tools and the settings
    said: dict[str, Any]  # by field of the body

    @classmethod
    def of(cls, request: StoredRequest) -> "SplitRequest":
        setup: dict[str, Any] = {
            "url": request.url,
            "betas": list(request.betas),
            "header": dict(request.headers),
            "body": {},
        }
        known = _known(request)
        if not (known and isinstance(request.body, dict)):
            # In another API, any field may be the user's words.
            return cls(setup, {_WHOLE_BODY: request.body, "path": request.url.partition("/")[2]})
        said = {}
        for field, value in request.body.items():
            if field in _HISTORIES and isinstance(value, list):
                setup["body"][field] = leading = list(takewhile(_is_system, value))
                said[field] = value[len(leading) :]
            elif field in known.dialogue_fields:
                said[field] = value
            else:
                setup["body"][field] = value
        return cls(setup, said)

    def request(self) -> StoredRequest:
        body = dict(self.setup["body"])
        for field, value in self.said.items():
            body[field] = body.get(field, []) + value if isinstance(value, list) else value
        betas, headers = tuple(self.setup["betas"]), tuple(sorted(self.setup["header"].items()))
        return StoredRequest(self.setup["url"], betas, self.said.get(_WHOLE_BODY, body), headers)

    @property
    def turns(self) -> int:
        return sum(len(value) for value in self.said.values() if isinstance(value, list))


def api(request: StoredRequest) -> str:
    """Requests of one API lay their setup out alike."""
    known = _known(request)
    return f"{known.provider} {known.name}" if known else request.path


def _known(request: StoredRequest) -> Api | None:
    return identify_stored(request.method, request.path, as_dict(request.body))


def counted(request: StoredRequest, rules: Rules) -> SplitRequest:
    """The parts without the fields that are ignored."""
    return SplitRequest.of(Rules(rules.ignore).apply(request).request if rules.ignore else request)


def dialogue(request: StoredRequest, rules: Rules) -> tuple[str, ...]:
    """Equal for requests that differ only in their setup."""
    return *answer_form(request), masked(counted(request, rules).said, rules.mask)[0]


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


def masked(value: Any, masks: Masks) -> tuple[str, list[str]]:
    """A text that is equal for values that differ only in what is masked, and what is masked."""
    masker = Masker(masks)
    return canonical([masker.body(value) if masks else value]), list(masker.placeholders)
