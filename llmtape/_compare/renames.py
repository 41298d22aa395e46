"""A tool that has a new name, and is otherwise the same."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import quote_plus

from llmtape._cassette.python_values.spelling import tool_name
from llmtape._http.messages import Answer
from llmtape._http.rewrite import ARGUMENTS, HELD, Finder, Place, Splice, rewrite, rewrite_value
from llmtape._providers.lenient_json import as_dict, dig
from llmtape._request.request import StoredRequest
from llmtape._request.schemas import Schema, tool_schemas

Renames = dict[str, str]  # the new name, by the old one
NAMES = ("name", "tool_name")


def between(old: StoredRequest, new: StoredRequest) -> Renames:
    """Each tool that is gone, if just one new one has its description and its parameter names."""
    before, now = tool_schemas(old.body), tool_schemas(new.body)
    found: Renames = {}
    for name in before.keys() - now.keys():
        about, parameters = _definition(old.body, before[name])
        heirs = [
            heir
            for heir in now.keys() - before.keys()
            if _definition(new.body, now[heir])
            in ((about, parameters), (about.replace(name, heir), parameters))
        ]
        found |= {name: heirs[0]} if len(heirs) == 1 else {}
    return found if len(set(found.values())) == len(found) else {}


def _definition(body: Any, schema: Schema) -> tuple[str, object]:
    tool = body
    for step in schema.path:
        tool = tool[step]
        if "name" in as_dict(tool):
            break
    return str(tool.get("description")), set(as_dict(dig(schema.value, "properties")))


def own_name(call: StoredRequest) -> str:
    """The name by which a model knows a taped tool: without its class or its server."""
    return re.split(r"[./]", tool_name(call.url))[-1]


def in_request(request: StoredRequest, renames: Renames) -> StoredRequest:
    if not renames:
        return request
    if not request.is_tool:
        return replace(request, body=rewrite_value(request.body, _finder(renames)))
    name = own_name(request)
    start = request.url.removesuffix(quote_plus(name, safe=":@"))
    return replace(request, url=start + quote_plus(renames.get(name, name), safe=":@"))


def in_answer(answer: Answer, renames: Renames) -> Answer:
    return replace(answer, content=rewrite(answer, _finder(renames))) if renames else answer


def _finder(renames: Renames) -> Finder:
    def find(text: str, place: Place) -> list[Splice]:
        # At the top, `input` is a conversation. Further down, it holds a call's arguments.
        is_users = HELD in place or not ARGUMENTS.isdisjoint(place[1:])
        is_name = text in renames and place and place[-1] in NAMES and not is_users
        return [Splice(0, len(text), renames[text])] if is_name else []

    return find
