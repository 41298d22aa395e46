"""A tool that has a new name, and is otherwise the same."""

from dataclasses import replace
from typing import Any
from urllib.parse import quote_plus

from llmtape._cassette.python_values.spelling import tool_name
from llmtape._http.messages import Answer
from llmtape._http.rewrite import ARGUMENTS, HELD, Finder, Place, Splice, rewrite, rewrite_value
from llmtape._providers.lenient_json import as_dict
from llmtape._request.request import StoredRequest
from llmtape._request.schemas import Schema, tool_schemas

Renames = dict[str, str]  # the new name, by the old one
NAMES = ("name", "tool_name")


def between(old: StoredRequest, new: StoredRequest) -> Renames:
    """Each tool that is gone, if just one new tool has its description and its parameters."""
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
    """Frameworks make the schema's title from the name."""
    tool = body
    for step in schema.path:
        tool = tool[step]
        if "name" in as_dict(tool):
            break
    return str(tool.get("description")), as_dict(schema.value) | {"title": ""}


def in_request(request: StoredRequest, renames: Renames) -> StoredRequest:
    if not renames:
        return request
    if not request.is_tool:
        return replace(request, body=rewrite_value(request.body, _finder(renames)))
    *server, name = tool_name(request.url).split("/")
    path = quote_plus("/".join([*server, renames.get(name, name)]), safe="/:@")
    return replace(request, url=f"{request.url.partition('/')[0]}/{path}")


def in_answer(answer: Answer, renames: Renames) -> Answer:
    return replace(answer, content=rewrite(answer, _finder(renames))) if renames else answer


def _finder(renames: Renames) -> Finder:
    def find(text: str, place: Place) -> list[Splice]:
        # At the top, `input` is a conversation. Further down, it holds a call's arguments.
        is_users = HELD in place or not ARGUMENTS.isdisjoint(place[1:])
        is_name = text in renames and place and place[-1] in NAMES and not is_users
        return [Splice(0, len(text), renames[text])] if is_name else []

    return find
