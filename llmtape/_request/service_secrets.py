"""Where the credentials are in a service's requests and answers, whose fields may be any."""

import re
from urllib.parse import parse_qsl, urlencode

from llmtape._http.messages import COOKIE_START
from llmtape._http.rewrite import ITEM, NAME, OTHER, Place
from llmtape._request import credentials
from llmtape._request.sdk_fields import Span, folded, in_urls

# Folded names. A `page_token` or a `NextToken` is no credential, and must count in a match.
_SURE = re.compile(
    r".*(?:password|passwd|passphrase|secret|secretaccesskey|secretkey|privatekey|apikey)"
    r"|.*(?:access|refresh|auth|api|bearer|session|security|identity|csrf|xsrf)token"
    r"|.*(?:private|bot)token"
    r"|(?:id|oauth|subject|actor)token|secret(?:string|binary|value)|connectionstring"
    r"|(?:client|saml)assertion|samlresponse|codeverifier|csrfmiddlewaretoken|authenticitytoken"
)
# These may also hold a word of a text, as a tokenizer's `token` does.
_LIKELY = re.compile(r"token|jwt|accesskey(?:id)?|assertion")
UNSURE = ("key", "token", "auth", "sig")  # as the names of parameters
_RUN = re.compile(r"(?=[A-Za-z]*\d|[a-z]+[A-Z])[A-Za-z\d]{10}|[A-Za-z\d]{16}")
_ELEMENT = re.compile(r"<(?:[\w.-]+:)?([\w.-]+)(?:\s[^<>]*)?>\s*(?:<!\[CDATA\[)?([^<]+)")
_FORM = re.compile(r"[\w.%\[\]-]+=[^&\s]*(?:&[\w.%\[\]-]+=[^&\s]*)*\s*")
_FORM_FIELD = re.compile(r"([^&=]+)=([^&\s]+)")
_ARGUMENT = re.compile(r'\b(\w+)\s*:\s*"((?:[^"\\]|\\.)+)"')  # in GraphQL's `query`
_COOKIE_VALUE = re.compile(rf"(?:^|{COOKIE_START})(?:[^;=]*=)?([^;]*?)(?=;|$|{COOKIE_START})")


def spans(text: str, place: Place) -> list[Span]:
    name = next((name for name in reversed(place) if name != ITEM), "")
    if not text or name in (NAME, OTHER):
        return []
    if place == ("header", "set-cookie"):
        return [cookie.span(1) for cookie in _COOKIE_VALUE.finditer(text) if cookie[1]]
    is_header = place == ("header", name) and credentials.is_credential_header(name)
    if _is_secret(name, text) or (is_header and not credentials.is_ordinary(text)):
        return [(0, len(text))]
    # A word would stay in the prompt that quotes this link, and that prompt would miss in replay.
    in_links = in_urls(text) if "://" in text else []
    found = [span for span in in_links if not credentials.is_ordinary(text[slice(*span)])]
    fields = _ARGUMENT if name == "query" else _FORM_FIELD if _FORM.fullmatch(text) else _ELEMENT
    for field in fields.finditer(text):
        if (value := field[2].rstrip().removesuffix("]]>")) and _is_secret(field[1], value):
            found.append((field.start(2), field.start(2) + len(value)))
    return found


def split_lookups(url: str) -> tuple[str, list[str]]:
    """The URL without those parameters that only have a credential's name, and their values.

    A service's `?key=` may well say what to look up.
    """
    address, _, query = url.partition("?")
    pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
    lookups = [pair for pair in pairs if pair[0] in UNSURE and not _is_random(pair[1])]
    if not lookups:
        return url, []
    others = urlencode([pair for pair in pairs if pair not in lookups], errors="surrogateescape")
    return f"{address}?{others}", [value for _, value in lookups]


def _is_random(value: str) -> bool:
    has_long_run = _RUN.search(value) or value.count("-") == 4  # or it is a UUID
    return len(value) >= credentials.LONG and bool(has_long_run)


def is_repeated(place: Place, value: str) -> bool:
    """Whether it goes from other text too. A short cookie may be a setting or a user's name."""
    is_cookie = place == ("header", "set-cookie")
    return len(value) >= credentials.LONG if is_cookie else not credentials.is_ordinary(value)


def _is_secret(name: str, value: str) -> bool:
    name = folded(name).rstrip("]").rpartition("[")[2]  # as in a form's `user[password]`
    is_likely = _LIKELY.fullmatch(name) and not credentials.is_ordinary(value)
    return bool(is_likely or _SURE.fullmatch(name)) and value not in ("true", "false")
