"""Replaying the cassettes of llmtape 0.1, which stored only some fields of a request."""

import hashlib
import json
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette import cassette_file
from llmtape._cassette.cassette_file import Cassette
from llmtape._cassette.folder.tape_files import Query, Shelf
from llmtape._http.messages import Outgoing
from llmtape._request.normalize import normalize
from llmtape._request.redact import Redactor
from llmtape._request.request import Request

_COMMON = ("model", "messages", "temperature", "max_tokens", "top_p", "tools", "tool_choice")
_OPENAI = ("frequency_penalty", "presence_penalty", "response_format", "seed", "stop")
_STORED = {"openai": _COMMON + _OPENAI, "anthropic": (*_COMMON, "system", "stop_sequences")}
_PATHS = {"openai": "/chat/completions", "anthropic": "/v1/messages"}


class Match(NamedTuple):
    cassette: Cassette
    unchecked: list[str]  # fields of the request that the cassette can't vouch for
    values: dict[str, str]  # the masked values then
    current: dict[str, str]  # and now


@lru_cache(maxsize=256)
def shelf_for(cassette_dir: Path, module: str, function: str) -> Shelf:
    stem = re.sub(r"\W", "_", f"{module}__{function}")
    if len(stem) > 60:
        stem = f"{stem[-54:]}_{hashlib.sha256(stem.encode()).hexdigest()[:6]}"
    return Shelf(cassette_dir, stem)


def stored_fields(request: Request, provider: str) -> Request:
    """A request cut down to what version 1 knew of it."""
    body = {key: request.body.get(key) for key in _STORED[provider]}
    return Request(request.url, (), {key: v for key, v in body.items() if v is not None}, version=2)


def requests(
    shelf: Shelf, sent: Request, provider: str, redactor: Redactor
) -> list[tuple[Cassette, Request]]:
    """The cassettes that could serve a call of this kind, each with its request as sent today."""
    body = sent.body
    if provider not in _PATHS or not isinstance(body, dict) or shelf.is_empty():
        return []
    if not sent.path.endswith(_PATHS[provider]) or body.get("stream"):
        return []
    if body.get("n") not in (None, 1):
        return []
    cassettes = (_read(path, path.stat().st_mtime_ns) for path in shelf.paths())
    own = (each for each in cassettes if each and each.version == 1 and each.provider == provider)
    return [(each, _as_sent_today(each, sent, redactor)) for each in own]


def find(shelf: Shelf, query: Query, provider: str, redactor: Redactor) -> Match | None:
    candidates = requests(shelf, query.request, provider, redactor)
    if not candidates:
        return None
    known = stored_fields(query.request, provider)
    wanted = Query(known, query.rules)
    stored = [(cassette, Query(request, query.rules)) for cassette, request in candidates]
    equal = [pair for pair in stored if pair[1].fingerprint == wanted.fingerprint]
    equal = [pair for pair in equal if pair[1].exact == wanted.exact][:1] or equal
    if len(equal) != 1:
        return None
    given = query.after_rules.body
    unchecked = [key for key in given if key not in known.body and given[key] is not None]
    return Match(equal[0][0], unchecked, equal[0][1].values, wanted.values)


@lru_cache(maxsize=1024)
def _read(path: Path, changed_at: int) -> Cassette | None:
    """`changed_at` is part of the cache's key, so that an edited file is read again."""
    return cassette_file.read(path)


def _as_sent_today(cassette: Cassette, like: Request, redactor: Redactor) -> Request:
    body, headers = cassette.request["normalized"], {"content-type": "application/json"}
    content = json.dumps(body if isinstance(body, dict) else {}).encode()
    sent = Outgoing("", "POST", f"https://localhost{like.path}", like.path, headers, content)
    normalized, _ = normalize(sent, redactor)
    return stored_fields(Request(like.url, (), normalized.body), cassette.provider)
