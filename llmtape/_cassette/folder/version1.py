"""Replaying the cassettes of llmtape 0.1, which stored only some fields of a request."""

import hashlib
import json
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette import cassette_file
from llmtape._cassette.cassette_file import Cassette
from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._http.messages import SentRequest
from llmtape._request.normalize import normalize
from llmtape._request.redact import Redactor
from llmtape._request.request import StoredRequest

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
def shelf_for(cassette_dir: Path, module: str, function: str) -> TapeFiles:
    stem = re.sub(r"\W", "_", f"{module}__{function}")
    if len(stem) > 60:
        stem = f"{stem[-54:]}_{hashlib.sha256(stem.encode()).hexdigest()[:6]}"
    return TapeFiles(cassette_dir, stem)


def stored_fields(request: StoredRequest, provider: str) -> StoredRequest:
    """A request cut down to what version 1 knew of it."""
    body = {key: request.body.get(key) for key in _STORED[provider]}
    return StoredRequest(
        request.url, (), {key: v for key, v in body.items() if v is not None}, version=2
    )


def requests(
    files: TapeFiles, sent: StoredRequest, provider: str, redactor: Redactor
) -> list[tuple[Cassette, StoredRequest]]:
    """The cassettes that could serve a call of this kind, each with its request as sent today."""
    body = sent.body
    if provider not in _PATHS or not isinstance(body, dict) or files.is_empty():
        return []
    if not sent.path.endswith(_PATHS[provider]) or body.get("stream"):
        return []
    if body.get("n") not in (None, 1):
        return []
    cassettes = (_read(path, path.stat().st_mtime_ns) for path in files.paths())
    own = (each for each in cassettes if each and each.version == 1 and each.provider == provider)
    return [(each, _as_sent_today(each, sent, redactor)) for each in own]


def find(files: TapeFiles, key: MatchKey, provider: str, redactor: Redactor) -> Match | None:
    candidates = requests(files, key.request, provider, redactor)
    if not candidates:
        return None
    known = stored_fields(key.request, provider)
    wanted = MatchKey(known, key.rules)
    stored = [(cassette, MatchKey(request, key.rules)) for cassette, request in candidates]
    equal = [pair for pair in stored if pair[1].fingerprint == wanted.fingerprint]
    equal = [pair for pair in equal if pair[1].exact == wanted.exact][:1] or equal
    if len(equal) != 1:
        return None
    given = key.after_rules.body
    unchecked = [name for name in given if name not in known.body and given[name] is not None]
    return Match(equal[0][0], unchecked, equal[0][1].values, wanted.values)


@lru_cache(maxsize=1024)
def _read(path: Path, changed_at: int) -> Cassette | None:
    """`changed_at` is part of the cache's key, so that an edited file is read again."""
    return cassette_file.read(path)


def _as_sent_today(cassette: Cassette, like: StoredRequest, redactor: Redactor) -> StoredRequest:
    body, headers = cassette.request["normalized"], {"content-type": "application/json"}
    content = json.dumps(body if isinstance(body, dict) else {}).encode()
    sent = SentRequest("", "POST", f"https://localhost{like.path}", like.path, headers, content)
    normalized, _ = normalize(sent, redactor)
    return stored_fields(StoredRequest(like.url, (), normalized.body), cassette.provider)
