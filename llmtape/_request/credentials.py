"""Finds the credentials that a client sends."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from urllib.parse import parse_qsl, unquote, urlsplit

_HEADER = re.compile(
    r"(?<!idempotency)(?<!cache)[-_]key$|^key$|api[-_]?key|auth(?:orization|entication)?(?:$|[-_])"
    r"|token$|secret|passw|credential|signature$|jwt|^cookie$|organization|project(?:-id)?$"
    r"|workspace-id$"
)
# Narrower than the headers, since a parameter that matches no longer counts: `pageToken` must.
_PARAMETER = re.compile(
    r"key|token|auth|authorization|password|sig|signature|.*api[-_]?key|.*secret"
    r"|(?:access|api|auth|id|session)[-_]?(?:token|key)|subscription[-_]key"
    r"|x-(?:amz|goog)-(?:credential|signature|security-token)",
    re.IGNORECASE,
)
_AWS_PARTS = re.compile(r"(?:Credential|Signature)=(\w+)")
_SHORTEST_COOKIE = 8  # shorter ones are settings, such as `1` or `true`


def credentials(url: str, headers: Mapping[str, str]) -> tuple[str, ...]:
    return parse_credentials(url, credential_headers(headers))


def credential_headers(headers: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple([(name, headers[name]) for name in _credential_names(tuple(headers))])


def parse_credentials(url: str, headers: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    found = list(_in_url(url))
    for name, value in headers:
        found += _in_header(name, value.strip())
    return tuple(dict.fromkeys(filter(None, found)))


def is_credential_parameter(name: str) -> bool:
    return _PARAMETER.fullmatch(name) is not None


@lru_cache(maxsize=64)
def _credential_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if _HEADER.search(name.lower()))


def _in_url(url: str) -> Iterator[str]:
    parts = urlsplit(url)
    yield unquote(parts.password or parts.username or "")
    yield from (value for name, value in parse_qsl(parts.query) if is_credential_parameter(name))


def _in_header(name: str, value: str) -> Iterator[str]:
    scheme, _, token = value.partition(" ")
    if name.lower() == "cookie":
        values = (cookie.partition("=")[2].strip(' "') for cookie in value.split(";"))
        yield from (value for value in values if len(value) >= _SHORTEST_COOKIE)
    elif scheme.startswith("AWS4-"):
        yield from _AWS_PARTS.findall(token)
    elif scheme.lower() == "basic":
        yield token.strip()
        with suppress(ValueError):
            user, _, password = base64.b64decode(token).decode().partition(":")
            yield password or user
    elif scheme.lower() in ("bearer", "token", "api-key", "apikey", "key"):
        yield token.strip()
    else:
        yield value
