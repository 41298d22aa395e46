"""The fields in which the providers' own request and response types hold credentials."""

import re
from typing import Any

from llmtape._http.rewrite import HELD, ITEM, OTHER, Place
from llmtape._request.credentials import is_credential_header, is_credential_parameter

Span = tuple[int, int]

# Below these, fields are named by the user or the model. A `password` there may be the very thing
# that is asked about, so only `redact` removes it.
_USERS_DATA = frozenset(
    {HELD, "messages", "input", "contents", "content", "instances", "variables", "metadata"}
    | {"args", "arguments", "result", "function", "functionDeclarations", "properties"}
)
# Names are folded. In a pair, "" stands for the top of a request.
_FIELDS = frozenset(
    {"accesstoken", "refreshtoken", "idtoken", "authtoken", "tunneltoken", "password"}
    | {"secret", "clientsecret", "secretvalue", "signingsecret", "newsigningsecret"}
    | {"apikeystring", "encodedapikey", "privatekey", "environmentkey", "connectionstring"}
)
_PAIRS = frozenset(
    {("auth", "token"), ("auth", "key"), ("authentication", "key"), ("", "token")}
    | {("clientsecret", "value"), ("apikey", "value"), ("domainsecrets", "value")}
)
_HEADER_MAPS = ("headers", "transform")  # what a tool's server gets
_IN_URL = re.compile(r"://(?:[^/@:\s]*:)?([^/@\s]+)@|[?&]([^=&#]+)=([^&#]+)")


def folded(name: str) -> str:
    """The same for `api_key`, `apiKey` and `API-Key`."""
    return name.lower().replace("_", "").replace("-", "")


def is_users_data(place: Place) -> bool:
    if place[:3] == ("input", ITEM, "tools"):  # tools that a Responses conversation has loaded
        place = place[3:]
    return not _USERS_DATA.isdisjoint(place[:-1])


def credential_spans(text: str, place: Place, in_request: bool) -> list[Span]:
    if not (text and place) or place[-1] == OTHER or is_users_data(place):
        return []
    names = ["", "" if in_request else "answer", *(name for name in place if name != ITEM)]
    outer, parent, name = ["", *names][-3:]
    field = folded(name)
    if (
        field in _FIELDS
        or (folded(parent), field) in _PAIRS
        or (parent in _HEADER_MAPS and name != "name")
        or (parent == "env" and is_credential_header(name))
        or (outer == "env" and name == "value" and is_credential_header(parent))
    ):
        return [(0, len(text))]
    if not field.endswith(("url", "uri", "endpoint")):
        return []
    found = _IN_URL.finditer(text)
    return [m.span(1 if m[1] else 3) for m in found if m[1] or is_credential_parameter(m[2])]


def holds_credential(value: Any, in_request: bool, place: Place = ()) -> bool:
    """A quick look, as it passes over the user's data, which is most of a request."""
    if type(value) is str:
        return place != ("model",) and bool(credential_spans(value, place, in_request))
    if type(value) is list:
        place = (*place, ITEM)
        return any(type(v) is not float and holds_credential(v, in_request, place) for v in value)
    for name, item in value.items() if type(value) is dict else ():
        if (*place, name) == ("input",) and type(item) is list:
            item = [{"tools": v["tools"]} for v in item if type(v) is dict and "tools" in v]
        elif name in _USERS_DATA or name == "type":
            continue
        if holds_credential(item, in_request, (*place, name)):
            return True
    return False
