"""What was changed in the requests. An edit that many of them share is told once."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from llmtape._commands.review.turns import LINKS, Turn
from llmtape._compare import diff, words
from llmtape._providers.apis import identify_stored
from llmtape._providers.lenient_json import as_dict
from llmtape._request.request import StoredRequest

# These are told as the model, the system prompt and the messages, or are ids.
_TOLD = {"model", "system", "instructions", "preamble", "systemInstruction", "system_instruction"}
_TOLD.update(LINKS)
FIRST = ("model", "API", "system prompt")  # in the list of edits, however few calls have them


class RequestChange(NamedTuple):
    what: str
    old: str
    new: str
    is_prose: bool = False

    @property
    def key(self) -> Hashable:
        """The same for one change of words, whatever text is around it."""
        if not self.is_prose:
            return self
        return self.what, *(piece for piece in words.pieces(self.old, self.new) if piece.is_changed)


def between(old: Turn, new: Turn) -> Iterator[RequestChange]:
    is_same = old.fingerprint == new.fingerprint and not new.follows
    if is_same or new.is_apps_own or new.api == "other":
        return
    if old.model != new.model:
        yield RequestChange("model", old.model, new.model)
    if old.system != new.system:
        yield RequestChange("system prompt", old.system, new.system, is_prose=True)
    if old.prefixes != new.prefixes:
        said = ([m.text for m in t.messages if m.role == "user" and m.text] for t in (old, new))
        before, now = map("\n".join, said)
        if before != now:
            yield RequestChange("user message", before, now, is_prose=True)
    if old.api != new.api:
        yield RequestChange("API", old.api, new.api)
    elif (a := _settings(old)) != (b := _settings(new)):
        # llmtape 0.1 did not store the host.
        for each in diff.differences(replace(a, url=a.url or b.url), b):
            is_prose = all(isinstance(v, str) and " " in v for v in (each.old, each.new))
            values = (each.old, each.new) if is_prose else map(_value, (each.old, each.new))
            name = ".".join(map(str, each.path)) if each.path != ("url",) else "host"
            yield RequestChange(name + " (order)" * each.is_order, *values, is_prose)  # type: ignore[call-arg]


def _settings(turn: Turn) -> StoredRequest:
    request, body = turn.request, as_dict(turn.request.body)
    api = identify_stored(request.method, request.path, body)
    told = _TOLD.union(api.dialogue_fields if api else body)
    settings = {name: value for name, value in body.items() if name not in told}
    host = request.url.partition(" ")[2].partition("/")[0]
    return StoredRequest(host, request.betas, settings, request.headers)


def _value(value: Any) -> str:
    return "(none)" if value is diff.MISSING else json.dumps(value, ensure_ascii=False)
