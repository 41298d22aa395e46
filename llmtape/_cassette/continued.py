"""The `request` section of a cassette: whole, or only what is new since an earlier request."""

import json
from typing import Any

from llmtape._request.request import StoredRequest

Section = dict[str, Any]

_HISTORIES = ("messages", "input", "contents")
_WRITTEN_HERE = ("url", "betas", "headers", "continues", "dropped", "normalized")


def exact_fingerprint(section: Section) -> str:
    """The fingerprint of the stored request before any rule."""
    exact: str = section.get("exact") or section["fingerprint"]
    return exact


def extends(request: StoredRequest, earlier: StoredRequest) -> bool:
    history = _history(earlier.body)
    if history is None or _history(request.body) != history:
        return False
    old, new = earlier.body[history], request.body[history]
    # The last shared item tells conversations apart soonest.
    return len(new) > len(old) and new[len(old) - 1] == old[-1] and _same(new[: len(old)], old)


def store(
    section: Section, request: StoredRequest, earlier: tuple[str, StoredRequest] | None
) -> Section:
    """`section` with `request` in it. `earlier` is one that it extends, with its fingerprint."""
    stored = {key: value for key, value in section.items() if key not in _WRITTEN_HERE}
    stored["url"] = request.url
    if request.betas:
        stored["betas"] = list(request.betas)
    if request.headers:
        stored["headers"] = dict(request.headers)
    if earlier is None:
        return stored | {"normalized": request.body}
    stored["continues"], old = earlier[0], earlier[1].body
    if dropped := [key for key in old if key not in request.body]:
        stored["dropped"] = dropped
    history = _history(old)
    stored["normalized"] = {  # Compared as text, since the order of a schema's keys can count.
        key: value[len(old[key]) :] if key == history else value
        for key, value in request.body.items()
        if key == history or key not in old or json.dumps(value) != json.dumps(old[key])
    }
    return stored


def restore(section: Section, earlier: StoredRequest | None) -> StoredRequest | None:
    """The whole request, given the one that it continues. None if the two don't fit."""
    body = section.get("normalized")
    if "continues" in section:
        history = _history(earlier.body) if earlier else None
        if not (earlier and history and isinstance(body, dict)):
            return None
        if not isinstance(body.get(history), list):
            return None
        kept = {k: v for k, v in earlier.body.items() if k not in section.get("dropped", ())}
        body = kept | body | {history: earlier.body[history] + body[history]}
    headers = tuple(sorted(section.get("headers", {}).items()))
    return StoredRequest(section["url"], tuple(section.get("betas", ())), body, headers)


def _history(body: object) -> str | None:
    if not isinstance(body, dict):
        return None
    return next((key for key in _HISTORIES if isinstance(body.get(key), list) and body[key]), None)


def _same(one: object, other: object) -> bool:
    # To Python alone, 1 and true are equal.
    return one == other and json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
