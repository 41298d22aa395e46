"""The only module that knows the older formats.

An old cassette means what it says: its stored request is taken as the one that was sent, and
today's rules apply to it. All of this happens in memory, since reading never writes.
"""

import json
import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from hashlib import sha256
from typing import Any, NamedTuple

from llmtape._cassette import model_text, schema
from llmtape._cassette.continued import Section, exact_fingerprint
from llmtape._cassette.format_error import FormatError
from llmtape._http.messages import SERVER_ARGUMENTS, SentRequest
from llmtape._request.blobs import is_stand_in, shrink, stand_in
from llmtape._request.normalize import OLLAMA_CALLS, normalize_again, redacted
from llmtape._request.redact import Redactor, has_marker
from llmtape._request.request import StoredRequest, canonical, fingerprint, spelled
from llmtape._request.schemas import property_orders

VERSION = 4

_WRITTEN_IN = "cassette_version"  # An old file's `request` section gets this key when it is read.
# Version 1 stored no URL. It had one API for each provider: its usual path, and how any ends.
_VERSION1_PATHS = {"openai": "/v1/chat/completions", "anthropic": "/v1/messages"}
_VERSION1_ENDINGS = {"/v1/chat/completions": "/chat/completions", "/v1/messages": "/v1/messages"}


class Hints(NamedTuple):
    """What the request that is looked for tells about the gaps in an old one."""

    redactor: Redactor  # It knows the tape's `redact`, and the secrets that were left in.
    is_redacted: bool = False  # Only then can it equal a request of today's with a secret in it.
    url: str = ""
    nulls: tuple[str, ...] = ()  # fields that were sent as null
    packed: tuple[str, str] | None = None  # a compressed body's stand-in, and its JSON
    server_arguments: str | None = None  # of an MCP server

    @classmethod
    def of(cls, request: StoredRequest, redactor: Redactor, sent: SentRequest | None) -> "Hints":
        """Only those that can matter, so that most requests have equal hints."""
        hints, body = cls(redactor, has_marker(spelled(request))), request.body
        if type(body) is not dict:
            return hints
        if request.is_tool:
            return hints._replace(server_arguments=body.get(SERVER_ARGUMENTS))
        if sent and sent.packed:
            hints = hints._replace(packed=(stand_in(sent.packed), json.dumps(body)))
        if request.path.endswith(tuple(_VERSION1_ENDINGS.values())):
            return hints._replace(url=request.url, nulls=tuple(k for k in body if body[k] is None))
        return hints

    @property
    def identity(self) -> Hashable:
        return self.redactor.knowledge, *self[1:]

    def cheapest_first(self) -> Iterator["Hints"]:
        """Each set of hints takes a pass over the tape, and many requests share the first ones."""
        yield Hints(self.redactor, False, *self[2:])
        if self.is_redacted:
            yield Hints(self.redactor.with_rules_only(), *self[1:])
            yield self


def document(loaded: Any, *, is_whole: bool = True) -> None:
    """Give today's layout to a loaded file, or to its part before the answers."""
    version = _checked_version(loaded)
    if is_whole and loaded.get("metadata") is None:
        raise FormatError(schema.CUT_SHORT)
    if version == 1:
        _layout_of_version1(loaded)
    if version < VERSION and type(loaded.get("responses")) is list:
        for entry in loaded["responses"]:  # Nothing in these tells an edit from what was sent.
            model_text.mark(entry)
    if type(section := loaded.get("request")) is dict:
        section.pop(_WRITTEN_IN, None)
        if version < VERSION:
            section[_WRITTEN_IN] = version


def request(section: Section, stored: StoredRequest, hints: Hints | None) -> StoredRequest:
    """The section's whole request, as it would be stored today."""
    if not is_old(section):
        return redacted(stored, hints.redactor) if hints and hints.is_redacted else stored
    hints = hints or Hints(Redactor())
    if section[_WRITTEN_IN] == 1:
        stored = _request_of_version1(stored, hints)
    if (
        section[_WRITTEN_IN] == 3
        and stored.path.endswith(OLLAMA_CALLS)
        and type(stored.body) is dict
    ):
        stored = replace(stored, body={"stream": False} | stored.body)  # It stored any other value.
    return normalize_again(_request_before_version4(stored, hints), hints.redactor)


def is_as_recorded(section: Section, stored: StoredRequest) -> bool:
    """Whether the section's whole request, before any upgrade, still has its fingerprint."""
    version = section.get(_WRITTEN_IN)
    if version == 1:  # It was always matched by its text.
        return True
    if version is None:
        return exact_fingerprint(section) == fingerprint(stored)
    parts: list[Any] = [stored.url, sorted(stored.betas), stored.body]
    if version == 3:
        orders = list(property_orders(stored.body).values())
        parts += [{"headers": stored.headers}] if stored.headers else []
        parts += [{"order": orders}] if orders else []
    return exact_fingerprint(section) == f"sha256:{sha256(canonical(parts).encode()).hexdigest()}"


def is_old(section: Section) -> bool:
    """If so, the fingerprints in it may not be those that its request has today."""
    return _WRITTEN_IN in section


def for_writing(section: Section) -> Section:
    return {key: value for key, value in section.items() if key != _WRITTEN_IN}


def repeats(section: Section) -> bool:
    """Whether its one answer serves any number of identical requests."""
    return section.get(_WRITTEN_IN) == 1


def lacks_host(stored: StoredRequest) -> bool:
    return stored.url.startswith("POST /")


def needs_its_version(section: Section, stored: StoredRequest, provider: str) -> bool:
    """Whether it lacks something that today's format would have to state."""
    is_packed = isinstance(stored.body, str) and is_stand_in(stored.body)
    may_stream = section.get(_WRITTEN_IN) == 2 and stored.path.endswith(OLLAMA_CALLS)
    return is_old(section) and (lacks_host(stored) or is_packed or may_stream or provider == "mcp")


def former_stem(module: str, qualname: str) -> str:
    """The name that version 1 gave to a function's cassettes, which lie in no module's folder."""
    stem = re.sub(r"\W", "_", f"{module}__{qualname.rpartition('.')[2]}")
    return stem if len(stem) <= 60 else f"{stem[-54:]}_{sha256(stem.encode()).hexdigest()[:6]}"


def answer_keys(section: Section, *keys: str | int) -> tuple[str | int, ...]:
    """Where the file itself has what `keys` lead to in `responses`."""
    return ("response",) if section.get(_WRITTEN_IN) == 1 else ("responses", *keys)


def _checked_version(loaded: Any) -> int:
    if loaded is None:
        raise FormatError("the file is empty")
    schema.check_shape(loaded, {}, "a cassette", required=("cassette_version",))
    version = loaded["cassette_version"]
    if type(version) is not int or version < 1:
        cause = f"`cassette_version` must be from 1 to {VERSION}, not {version!r:.40}"
        raise FormatError(cause, "cassette_version")
    if version > VERSION:
        cause = f"cassette_version {version} is newer than this llmtape reads; upgrade llmtape"
        raise FormatError(cause, "cassette_version")
    return version


def _layout_of_version1(loaded: dict[str, Any]) -> None:
    shape: schema.Shape = {"request": (dict,), "response": (dict,), "metadata": (dict,)}
    schema.check_shape(loaded, shape, "the cassette", required=("request", "metadata"))
    if "raw" not in loaded.get("response", {}):
        raise FormatError("a version 1 cassette needs `response.raw`", "response")
    metadata, of_answer = loaded["metadata"], ("recorded_at", "sdk_version", "latency_ms")
    timing = {key: metadata.pop(key) for key in of_answer if key in metadata}
    loaded["responses"] = [{"body": loaded.pop("response")["raw"], "metadata": timing}]
    loaded["request"]["url"] = f"POST {_VERSION1_PATHS.get(str(loaded.get('provider')), '/')}"


def _request_of_version1(stored: StoredRequest, hints: Hints) -> StoredRequest:
    """It stored large base64 as it was, and no field that was null."""
    body, ending = shrink(stored.body), _VERSION1_ENDINGS.get(stored.path)
    if not (ending and hints.url.partition("?")[0].endswith(ending) and type(body) is dict):
        return replace(stored, body=body)
    given = {name: value for name, value in body.items() if value is not None}
    return replace(stored, url=hints.url, body=dict.fromkeys(hints.nulls) | given)


def _request_before_version4(stored: StoredRequest, hints: Hints) -> StoredRequest:
    """A compressed body was stored as its digest, and an MCP client's capabilities counted."""
    body = stored.body
    if hints.packed and body == hints.packed[0]:
        return replace(stored, body=json.loads(hints.packed[1]))
    if not (stored.is_tool and type(body) is dict and type(body.get("arguments")) is dict):
        return stored
    if stored.path.endswith("/initialize") and "protocolVersion" in body["arguments"]:
        body = {"arguments": {k: v for k, v in body["arguments"].items() if k != "capabilities"}}
    if hints.server_arguments:
        body = body | {SERVER_ARGUMENTS: hints.server_arguments}
    return replace(stored, body=body)
