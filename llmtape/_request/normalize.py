"""Turns an HTTP request into the `Request` that is matched and stored."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, urlsplit

from llmtape._request.address import drop_projects, is_vertex, normalize_url
from llmtape._request.blobs import may_hold_blob, shrink, stand_in
from llmtape._request.multipart import read_form
from llmtape._request.redact import Redactor, has_needless_escape
from llmtape._request.request import Request, canonical, parse_json
from llmtape._request.tool_ids import rename_tool_ids

_BETA_HEADERS = ("anthropic-beta", "openai-beta")
_UPLOAD_HEADERS = ("x-goog-upload-command", "x-goog-upload-offset")
_COUNTED_HEADERS = frozenset(_BETA_HEADERS + _UPLOAD_HEADERS)
_PATH_VERSION = re.compile(r"/(v\d+(?:(?:alpha|beta)\d*)?)/")
_BODY_VERSION = re.compile(rb'"anthropic_version": ?"([\w.-]+)"')


def normalize(
    method: str, url: str, headers: Mapping[str, str], content: bytes, redactor: Redactor
) -> Request:
    """`headers` has its names in lower case."""
    body = _read_body(headers, content, redactor)
    betas = () if _COUNTED_HEADERS.isdisjoint(headers) else _betas(headers)
    if type(body) is dict:
        _drop_noise(body)
        rename_tool_ids(body)
        if is_vertex(url) and b"projects" in content:
            body = drop_projects(body)
    return Request(normalize_url(method, url, redactor), betas, body)


def api_version(url: str, headers: Mapping[str, str], content: bytes) -> str | None:
    if in_body := _BODY_VERSION.search(content):
        return in_body[1].decode()
    parts = urlsplit(url)
    in_query = parse_qs(parts.query).get("api-version", [None])[0]
    in_path = _PATH_VERSION.search(parts.path)
    return headers.get("anthropic-version") or in_query or (in_path[1] if in_path else None)


def _read_body(headers: Mapping[str, str], content: bytes, redactor: Redactor) -> Any:
    if not content:
        return None
    content_type = headers.get("content-type", "")
    if content_type.startswith("multipart/"):
        form = read_form(content_type, content)
        return stand_in(content) if form is None else redactor.value(form)
    if "x-goog-upload-offset" in headers:  # a file, even if it holds JSON
        return stand_in(content)
    try:
        body = parse_json(content.decode())
        # Walking the body costs ten times as much as scanning its bytes.
        if has_needless_escape(content):
            return redactor.value(shrink(body))
        raw = content
        if may_hold_blob(raw):
            body = shrink(body)
            raw = canonical([body]).encode()
        return redactor.value(body) if redactor.may_change(raw) else body
    except (ValueError, RecursionError):
        return stand_in(content)


def _betas(headers: Mapping[str, str]) -> tuple[str, ...]:
    betas = {beta.strip() for name in _BETA_HEADERS for beta in headers.get(name, "").split(",")}
    betas.update(f"{name}: {headers[name]}" for name in _UPLOAD_HEADERS if name in headers)
    # The oauth beta only says how the client signed in.
    return tuple(sorted(beta for beta in betas if beta and not beta.startswith("oauth-")))


def _drop_noise(body: dict[str, Any]) -> None:
    body.pop("anthropic_version", None)
    body.pop("prompt_cache_key", None)
    if body.get("stream") is False:
        del body["stream"]
    if body.get("generationConfig") == {}:
        del body["generationConfig"]
    if type(betas := body.get("anthropic_beta")) is list:  # Bedrock's form of the header
        betas.sort(key=str)
