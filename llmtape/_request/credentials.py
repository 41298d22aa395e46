"""Finds credentials: those that a client sends, and those with a well-known shape."""

import base64
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from itertools import repeat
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
# A key starts a word, so base64 that happens to hold `sk-` is left alone. A percent escape or a
# spelled-out line break may come before it.
_STARTS = (
    r"(?<![A-Za-z0-9_+-])|(?<=%[0-9A-F]{2})|(?<=\\[nrt])",
    r"(?<=\+)",  # a space in a form
    r"(?<=%[0-9a-f]{2})|(?<=%25[0-9A-F]{2})|(?<=\\x[0-9a-f]{2})|(?<=\\u00[0-9a-f]{2})",
    r"(?<=\[[mK])|(?<=[\[;:]\d[mKG])|(?<=[\[;:]\d\dm)|(?<=[\[;:]\d\d\dm)",  # a terminal's colours
)
# `sk-learn-compatible-estimators` is prose: a key has a digit, a capital or a long run.
_RANDOM = r"(?=[\w-]{0,200}?(?:[0-9A-Z]|[a-z]{20}))"
_SHAPES = (
    rf"sk-{_RANDOM}[\w-]{{20,}}",  # OpenAI, Anthropic, OpenRouter, DeepSeek
    r"AIza[\w-]{35}(?![\w+-])",  # Google
    r"ya29\.[\w.-]{19,}[\w-]",  # Google OAuth
    r"A[KS]IA[A-Z0-9]{16}(?![\w+])",  # AWS
    r"ABSKQmVkcm9ja0FQSUtleS[A-Za-z0-9+/]+=*",  # Bedrock: "BedrockAPIKey" in base64
    r"(?:gsk_|hf_|gh[opsur]_|xai-|pplx-)[A-Za-z0-9]{30,}",  # Groq, Hugging Face, GitHub, xAI...
    r"github_pat_\w{40,}",
    r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}",  # a JSON Web Token, such as Azure's
    r"ek_[A-Za-z0-9]{20}[\w-]*=*",  # OpenAI's client secrets
    r"whsec_[\w+/-]{20,}=*",  # a webhook's
    r"auth_tokens/[A-Za-z0-9]{20}[\w-]*",  # Gemini's
    r"bedrock-api-key-[A-Za-z0-9+/]{20,}=*",
    r"(?:IQoJb3JpZ2luX2Vj|F[Qw]oGZXIvYXdz)[A-Za-z0-9+/%]{80,}=*",  # an AWS session token
    r"(?:pa|al)-(?=[\w-]{0,42}[A-Z])[\w-]{43}(?![\w+-])",  # Voyage
)
SHORTEST_KEY = 20
# Each starts with a plain character, which `re` finds several times faster than one of a set.
_HINTS = (
    re.compile(rb"-(?<=sk-|ai-|lx-|ey-|pa-|al-)[\w+/-]{20}"),
    re.compile(rb"_(?<=sk_|hf_|h[opsur]_|at_|ek_|ec_|th_)[\w+/-]{20}"),
    re.compile(rb"A(?:Iza|[KS]IA[A-Z0-9]|BSKQ)"),
    re.compile(rb"Z(?:2luX2Vj|XIvYXdz)"),
    re.compile(rb"\.[\w.-](?:yJ|(?<=ya29\..))"),
)


def headers_with_any(headers: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple([(name, headers[name]) for name in _credential_names(tuple(headers))])


def sent_in(url: str, headers: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    found = list(_in_url(url))
    for name, value in headers:
        found += _in_header(name, value.strip())
    return tuple(dict.fromkeys(filter(None, found)))


def is_credential_header(name: str) -> bool:
    return _HEADER.search(name.lower()) is not None or name.lower() == "set-cookie"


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
        if name.lower() == "authorization":  # in a scheme of its own, such as `Api-Token key="…"`
            yield token.split('="')[-1].strip(' "')


@cache
def key_shape() -> re.Pattern[str]:
    starts, shapes = "|".join(_STARTS), "|".join(_SHAPES)
    return re.compile(f"(?=[sAyghxpewabIF])(?:{starts})(?:{shapes})", re.ASCII)


def may_hold_key(raw: bytes) -> bool:
    """A quick test that is never wrongly false."""
    return any(map(re.Pattern.search, _HINTS, repeat(raw)))
