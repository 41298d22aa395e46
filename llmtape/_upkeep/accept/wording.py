"""System prompts and tool descriptions, which read the same in every API's layout."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from llmtape._upkeep.accept.edits import Conflict, Edit, Place
from llmtape._upkeep.accept.values import Masks

_Setup = dict[str, Any]
# Takes whose text it is (no place for the system prompt; else a tool and its parameter).
_Reword = Callable[[Place, str], str]

_SYSTEM = ("messages", "input", "system", "instructions", "systemInstruction", "system_instruction")


def between(old: _Setup, new: _Setup, masks: Masks) -> list[Edit]:
    """The texts that differ, or none if anything else does too."""
    before, after = _texts(old), _texts(new)
    found = [
        Edit(owner, was, now, masks)
        for owner, texts in before.items()
        for was, now in zip(texts, after[owner], strict=False)
        if was != now
    ]
    try:
        return found if apply(old, found, []) == new else []
    except Conflict:
        return []


def apply(setup: _Setup, edits: Sequence[Edit], taken: list[Edit]) -> _Setup:
    """As `edits.apply`."""

    def reword(owner: Place, text: str) -> str:
        fitting = {edit: new for edit in edits if edit.place == owner for new in edit.on(text)}
        if len(set(fitting.values())) > 1:
            raise Conflict
        taken.extend(fitting)
        return next(iter(fitting.values()), text)

    return _reworded(setup, reword) if edits else setup


def _texts(setup: _Setup) -> dict[Place, list[str]]:
    texts = defaultdict(list)

    def note(owner: Place, text: str) -> str:
        texts[owner].append(text)
        return text

    _reworded(setup, note)
    return texts


def _reworded(setup: _Setup, reword: _Reword) -> _Setup:
    body = dict(setup["body"])
    for field, value in body.items():
        if field == "tools":
            body[field] = _in_tools(value, (), reword)
        elif field in _SYSTEM:
            body[field] = _in_system(value, reword)
    return setup | {"body": body}


def _in_system(value: Any, reword: _Reword) -> Any:
    if isinstance(value, list):
        return [_in_system(item, reword) for item in value]
    if isinstance(value, dict):
        keys = value.keys() & {"content", "parts", "text"}
        return value | {key: _in_system(value[key], reword) for key in keys}
    return reword((), value) if isinstance(value, str) else value


def _in_tools(value: Any, owner: Place, reword: _Reword) -> Any:
    if isinstance(value, list):
        return [_in_tools(item, owner, reword) for item in value]
    if not isinstance(value, dict):
        return value
    if not owner and isinstance(value.get("name"), str):
        owner = (value["name"],)

    def field(key: str, item: Any) -> Any:
        if key == "description" and owner and isinstance(item, str):
            return reword(owner, item)
        if key == "properties" and isinstance(item, dict):
            return {name: _in_tools(each, (*owner, name), reword) for name, each in item.items()}
        return _in_tools(item, owner, reword)

    return {key: field(key, item) for key, item in value.items()}
