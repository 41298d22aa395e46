"""The providers' own fields: which hold credentials, and which hold nobody's secret."""

import re
from typing import Any
from urllib.parse import unquote

from llmtape._http.rewrite import HELD, ITEM, NAME, OTHER, Place
from llmtape._request.blobs import is_blob
from llmtape._request.credentials import (
    PASSWORD_IN_URL,
    is_credential_header,
    is_credential_parameter,
    is_key_by_its_look,
)

Span = tuple[int, int]

# Below these, the user or the model names the fields.
_FREE_FORM = frozenset(
    {HELD, "args", "arguments", "result", "json", "functionResponse", "function_response"}
    | {"variables", "metadata", "labels", "attributes", "documents", "examples", "input_examples"}
    | {"returned", "raised"}
)
# A `password` below these may be the very thing that is asked about, so only `redact` removes it.
# An answer is left as whole as the next turn that holds it, or that turn would miss in replay.
_USERS_DATA = _FREE_FORM.union(
    {"messages", "input", "contents", "content", "instances"},
    {"function", "functionDeclarations", "properties"},
    {"output", "outputs", "steps", "step", "item", "part", "delta", "annotation"},
    {"message", "candidates", "chat_history", "tool_calls", "tool_call_delta", "tool_results"},
)
SAID = re.compile(  # the fields on top that hold such text
    r"messages?|inputs?|contents?|prompt|query|texts?|documents|chat_history|inputText|response"
    r"|system|instructions|preamble|system_?[iI]nstruction|arguments|returned"
)
_ITEMS = ("input", "output", "item")  # of Responses. One may list the tools that it has loaded.
# Names are folded. In a pair, "" stands for the top of a request.
_FIELDS = frozenset(
    {"accesstoken", "refreshtoken", "idtoken", "authtoken", "tunneltoken", "password"}
    | {"secret", "clientsecret", "secretvalue", "signingsecret", "newsigningsecret"}
    | {"apikeystring", "encodedapikey", "privatekey", "environmentkey", "connectionstring"}
)
_PAIRS = frozenset(
    {("auth", "token"), ("auth", "key"), ("authentication", "key"), ("", "token")}
    | {("clientsecret", "value"), ("apikey", "value"), ("domainsecrets", "value")}
    | {("credential", "value"), ("fields", "value")}  # the latter is typed into a sign-in form
)
_CREDENTIAL_TYPE = "environment_variable"
_HEADER_MAPS = frozenset({"headers", "extra_headers", "transform"})  # what a tool's server gets
_ADDRESS = re.compile(r"(?!image|video|audio|file|document).*(?:url|uris?|endpoint)")
_IN_URL = re.compile(rf"{PASSWORD_IN_URL}|://([^/@\s,;|]+)@|[?&#]([^=&#]+)=([^&#]+)")
_WORD = re.compile(r"""[^\s"'<>()]+""")
_SIGNED = re.compile(r"sig|signature|x-(?:amz|goog)-.*", re.IGNORECASE)
_STRUCTURE = frozenset(
    {NAME, OTHER, "model", "modelVersion", "role", "type", "event_type", "object", "status"}
    | {"id", "call_id", "tool_call_id", "tool_use_id", "item_id", "previous_response_id"}
    | {"finish_reason", "finishReason", "stop_reason", "signature", "thoughtSignature"}
    | {"encrypted_content", "b64_json", "embedding"}
    | {"toolUseId", "stopReason", "redactedContent", "p", "done_reason", "created_at"}
)
_TOKEN = re.compile(r"[\w.:/+=-]+(?:@\d+)?")  # Vertex ends a model's name with `@` and a date


def folded(name: str) -> str:
    """The same for `api_key`, `apiKey` and `API-Key`."""
    return name.lower().replace("_", "").replace("-", "")


def top_of(body: Any) -> Place:
    """Where a request's fields lie. Only in Gemini's credentials is the `value` on top secret."""
    is_credential = type(body) is dict and body.get("type") == _CREDENTIAL_TYPE
    return ("credential",) if is_credential else ()


def is_users_data(place: Place) -> bool:
    if "tools" in place:
        at = place.index("tools")
        place = place[at:] if {ITEM, "response", *_ITEMS}.issuperset(place[:at]) else place
    return not _USERS_DATA.isdisjoint(place[:-1])


def is_said(place: Place) -> bool:
    """Whether it is in a prompt, an answer's text, or a tool's arguments or result."""
    return bool(place and SAID.fullmatch(place[0])) or is_users_data(place)


def is_structure(text: str, place: Place) -> bool:
    """Whether a match here would be chance: in a model's name, an id, a setting or an image."""
    if is_blob(text) or (place == (OTHER,) and "\0" in text):
        return True
    # An `input` further down is a tool call's.
    is_free = "input" in place[1:-1] or not _FREE_FORM.isdisjoint(place[:-1])
    return bool(place and place[-1] in _STRUCTURE and not is_free and _TOKEN.fullmatch(text))


def credential_spans(text: str, place: Place, in_request: bool) -> list[Span]:
    if not (text and place) or place[-1] in (NAME, OTHER) or is_users_data(place):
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
    # An answer's signed link, as to a new image, must still work in the next request.
    return in_url(text, in_request) if "://" in text and _ADDRESS.fullmatch(field) else []


def in_url(url: str, signature_too: bool = True) -> list[Span]:
    return [
        m.span(m.lastindex or 0)
        for m in _IN_URL.finditer(url)
        if not m[3]
        or is_key_by_its_look(m[3], unquote(m[4]))
        or (is_credential_parameter(m[3]) and (signature_too or not _SIGNED.fullmatch(m[3])))
    ]


def in_urls(text: str) -> list[Span]:
    """An HTTP library's error quotes its URL, and a database's address holds its password."""
    words = _WORD.finditer(text) if "@" in text or "?" in text or "#" in text else ()
    return [(word.start() + a, word.start() + b) for word in words for a, b in in_url(word[0])]


def holds_credential(value: Any, in_request: bool, place: Place = ()) -> bool:
    """A quick look, as it passes over the user's data, which is most of a request."""
    if type(value) is str:
        return place != ("model",) and bool(credential_spans(value, place, in_request))
    if type(value) is list:
        place = (*place, ITEM)
        return any(type(v) is not float and holds_credential(v, in_request, place) for v in value)
    for name, item in value.items() if type(value) is dict else ():
        is_type = name == "type" and type(item) is str
        if is_type and item == _CREDENTIAL_TYPE:
            return True
        if name in _ITEMS and type(item) is list:
            item = [{"tools": v["tools"]} for v in item if type(v) is dict and "tools" in v]
        elif name in _ITEMS and type(item) is dict:
            item = {"tools": item.get("tools")}
        elif (is_type or name in _USERS_DATA) and _HEADER_MAPS.isdisjoint(place):
            continue
        if holds_credential(item, in_request, (*place, name)):
            return True
    return False
