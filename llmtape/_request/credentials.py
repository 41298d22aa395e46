"""Finds credentials: in what a client sends, in the environment, and by their shape."""

import base64
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import sha256
from itertools import repeat
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

_HEADER = re.compile(
    r"(?<!idempotency)(?<!cache)[-_]key$|^key$|api[-_]?key|auth(?:orization|entication)?(?:$|[-_])"
    r"|token$|secret|passw|credential|signature$|jwt|^cookie$|organization|project(?:-id)?$"
    r"|workspace-id$"
)
# Narrower than the headers, since a parameter that matches no longer counts: `pageToken` must.
_PARAMETER = re.compile(
    r"key|token|auth|authorization|password|sig|signature|.*api[-_]?key|.*secret"
    r"|(?:access|api|auth|id|session)[-_]?(?:token|key)|private_token|subscription[-_]key"
    r"|x-(?:amz|goog)-(?:credential|signature|security-token)",
    re.IGNORECASE,
)
# In any text, `key` or `token` may be what tells two URLs apart.
_SURE_PARAMETER = r"api[-_]?key|client_secret|password|(?:access|auth|refresh|private)[-_]?token"
# A row of a table, such as `https://a.test:80,bob@x.test`, is no URL with a password.
PASSWORD_IN_URL = r"""://[^/@:\s"'<>,;|[]*:(?!\d+[,;|])([^/@\s"'<>]+(?:@[^/@\s"'<>,;|?&]+)*)@"""
IN_ANY_URL = re.compile(
    rf"""{PASSWORD_IN_URL}|[?&#](?i:{_SURE_PARAMETER})=(\[REDACTED[:\w]*]|[\w%~+/=.-]*[\w=])"""
)
ACCOUNT_IN_ARN = re.compile(r"arn(?::|%3A)aws[\w-]*(?:(?::|%3A)[\w-]*){2}(?::|%3A)(\d{12})(?!\d)")
_ALIAS = "0000"
# From AWS's manuals. Models write them in examples, and the first is that of the mock moto.
_EXAMPLE_ACCOUNTS = ("123456789012", "111122223333", "444455556666")
# Azure's function key, and the key of a weather service and the like. A shorter value is the app's.
_APP_KEY = r"(?i:app[-_]?(?:id|key))"
MAY_BE_KEY = f"code|{_APP_KEY}"
_KEY_IN_PARAMETER = re.compile(rf"code=[\w+/ -]{{32,}}=*|{_APP_KEY}=[\w-]{{16,}}")
# Apps and results name these too, and a client may send them only when it has signed in.
ACCOUNT_HEADER = re.compile(r"(?i).*(?:organization|project|workspace)(?:-id)?")
_VARIABLE = re.compile(r"(?i).*(?:key|token|secret|password)|AWS_BEARER_TOKEN_BEDROCK")
_ORDINARY_VARIABLE = re.compile(
    r"(?i)(?:.*_)?(?:sort|partition|cache|idempotency|object|routing|public|page)_(?:key|token)"
)
# The secret end of a webhook's URL: Slack's, Discord's, IFTTT's, or one that looks random. That
# is a UUID, a hex number, or text that changes between digits and cases more often than a name.
_END_OF_WEBHOOK = re.compile(
    r"(?:/(?:services|workflows|triggers)/T[A-Z\d]*(?:/\w+){1,2}/|/with/key/"
    r"|/api(?:/v\d+)?/webhooks/\d+/"
    r"|/(?=[\da-f-]{32}|(?=[\w-]{20})(?:[\w-]*?(?:[a-z][A-Z\d]|\d[A-Za-z])){4}))"
    r"([\w-]+)/?(?:\?.*)?$"
)
_FILE = re.compile(r"[\w~./-]*/[\w.-]+\.[a-z][a-z0-9]{1,4}")  # as in SSH_KEY or a bucket's key
_WORDS = re.compile(r"[A-Za-z][a-z]*(?:[-_ ][a-z]+)*|[A-Z_]+")
# JSON and a GUID are in braces too.
_TEMPLATE = re.compile(r"""\$[A-Z_]+|\$?\{(?!\s*["']|[\dA-Fa-f-]{32}).*\}|%(?:\(\w+\))?s""")
_EXAMPLE = re.compile(r"(?:(?:my|your)[-_]?)?(?:pass(?:word)?|pwd|secret|(?:api_)?key|token)")
LONG = 16  # a shorter credential may be an ordinary word, such as `test`
SHORTEST_REPEATED = 6  # anything shorter turns up by chance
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
_BASE64_BEFORE = re.compile(r"""(?:^|[\s"',])([A-Za-z0-9+/]*)\Z""")
_BASE64_AFTER = re.compile(r"[A-Za-z0-9+/]{0,100}")
# Each starts with a plain character, which `re` finds several times faster than one of a set.
# None may turn up by chance in base64, or a large answer would be searched string by string. No
# key is found deep in a word: an escape, such as `\u2028`, puts at most five letters before it.
_HINTS = (
    re.compile(rb"-(?<=sk-|ai-|lx-|ey-|pa-|al-)(?<![\w-]{22})[\w+/-]{20}"),
    re.compile(rb"_(?<=sk_|hf_|h[opsur]_|at_|ek_|ec_|th_)(?<![\w-]{22})[\w+/-]{20}"),
    re.compile(rb"A(?:Iza(?<![\w-]{10})[\w-]{35}(?![\w+-])|[KS]IA[A-Z0-9]{16}|BSKQmVkcm9j)"),
    re.compile(rb"Z(?:2luX2Vj|XIvYXdz)"),
    re.compile(rb"\.[\w.-](?:yJ|(?<=ya29\..))"),
    re.compile(rb":(?://[^/@ ]*@|aws)"),
    re.compile(rb"%3Aaws"),
    re.compile(rb'=(?i:(?<=key=)|(?<=secret=)|(?<=token=)|(?<=password=))(?!")'),
)
_Found = dict[tuple[Any, Any], list[str]]  # by a variable's undecoded name and value
_environment: tuple[dict[Any, Any], _Found, frozenset[str], frozenset[str]]
_environment = {}, {}, frozenset(), frozenset()


def headers_with_any(headers: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple([(name, headers[name]) for name in _credential_names(tuple(headers))])


def sent_in(url: str, headers: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    found = list(_in_url(url))
    for name, value in headers:
        found += _in_header(name, value.strip())
    return tuple(dict.fromkeys(filter(None, found)))


def lasting(url: str, headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Those that are the client's own in any later request: no signature, account or setting."""
    yield from _in_url(url)
    for name, value in headers:
        if not (ACCOUNT_HEADER.fullmatch(name) or name.endswith("signature")):
            found = _in_header(name, value.partition("Signature=")[0].strip())
            yield from (each for each in found if name != "cookie" or len(each) >= LONG)


def in_environment() -> tuple[frozenset[str], frozenset[str]]:
    """The secrets in variables, and the values that are too short to be more than dummies."""
    global _environment
    # Comparing the undecoded variables takes a fiftieth of the time that reading them does.
    now, last = getattr(os.environ, "_data", os.environ), _environment
    if now != last[0]:  # as in each phase of each test, so only what has changed is read
        now = dict(now)
        found = {item: values for item, values in last[1].items() if item in now.items()}
        new = now.items() - last[0].items()
        found |= {item: values for item in new if (values := _in_variable(*map(os.fsdecode, item)))}
        every = frozenset[str]().union(*found.values())
        long = frozenset(value for value in every if len(value) >= LONG)
        last = _environment = now, found, long, every - long
    return last[2:]


def _in_variable(name: str, value: str) -> list[str]:
    found = list(map(unquote, re.findall(PASSWORD_IN_URL, value))) if "@" in value else []
    found += _END_OF_WEBHOOK.findall(value.strip()) if "WEBHOOK" in name.upper() else []
    is_secret = _VARIABLE.fullmatch(name) and not _ORDINARY_VARIABLE.fullmatch(name)
    return [*found, value.strip()] if is_secret and not _FILE.fullmatch(value) else found


def is_nobodys(account: str) -> bool:
    return account.startswith((_ALIAS, *_EXAMPLE_ACCOUNTS))


def alias_of(account: str) -> str:
    """Twelve digits that stand for an AWS account. Thousands of accounts share each alias."""
    if is_nobodys(account):
        return account
    return f"{_ALIAS}{int(sha256(account.encode()).hexdigest(), 16) % 10**8:08}"


def is_ordinary(value: str) -> bool:
    """Whether other text may hold it by chance, as with the password `postgres`."""
    is_wordy = len(value) < LONG and _WORDS.fullmatch(value)
    return bool(len(value) < SHORTEST_REPEATED or is_wordy or _TEMPLATE.fullmatch(value))


def is_example(value: str) -> bool:
    """Whether it only shows where a secret would go, as in `user:password@host`."""
    return bool(_EXAMPLE.fullmatch(value) or _TEMPLATE.fullmatch(value) or value[:5] == "YOUR_")


def is_key_by_its_look(name: str, value: str) -> bool:
    return _KEY_IN_PARAMETER.fullmatch(f"{name}={value}") is not None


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
    for name, value in parse_qsl(parts.query):
        if is_credential_parameter(name) or is_key_by_its_look(name, value):
            yield value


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


def keys_in(text: str) -> Iterator[tuple[int, int]]:
    return (key.span() for key in key_shape().finditer(text) if not _is_in_base64(key))


def _is_in_base64(key: re.Match[str]) -> bool:
    """There `+` and `/` are rare. In a form or a path, they part the words."""
    before = _BASE64_BEFORE.search(key.string[max(0, key.start() - 100) : key.start()])
    after = _BASE64_AFTER.match(key.string, key.end())
    if not (before and after and key[0].isalnum()):
        return False
    around = before[1] + after[0]
    return len(around) >= 40 and 8 * (around.count("+") + around.count("/")) < len(around)


def may_hold_key(raw: bytes) -> bool:
    """A quick test that is never wrongly false."""
    return any(map(re.Pattern.search, _HINTS, repeat(raw)))
