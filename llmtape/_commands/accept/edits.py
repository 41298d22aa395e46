"""The edits between two requests, in a form that other requests can take."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from llmtape._commands.accept.masked_values import substitute
from llmtape._compare.split_request import Masks, SplitRequest, masked
from llmtape._request.request import canonical
from llmtape._request.schemas import orders_in

Place = tuple[str | None, ...]  # None stands for any position in a list

_ABSENT = {"": "absent"}  # JSON, so that it can be masked and compared
_TOOL_GROUPS = {"functionDeclarations", "function_declarations"}  # Gemini's
_Setup = dict[str, Any]
# Takes whose text it is (no place for the system prompt; else a tool and its parameter).
_Reword = Callable[[Place, str], str]
_SYSTEM = (
    *("messages", "input", "system", "instructions", "systemInstruction", "system_instruction"),
    *("preamble", "chat_history", "instruction"),
)


class Conflict(Exception):
    """Two edits want different things in one place."""


@dataclass(frozen=True, eq=False)
class Edit:
    """A tool or a message is replaced whole, so an edit can't stray into one that is like it."""

    place: Place
    old: Any
    new: Any
    masks: Masks

    @cached_property
    def key(self) -> tuple[Place, str]:
        return self.place, masked([self.old, self.new], self.masks)[0]

    @property
    def is_addition(self) -> bool:
        """Then nearly every request holds the old value, which is none."""
        return self.old in (_ABSENT, [])

    def on(self, value: Any) -> list[Any]:
        """What `value` becomes, with its own masked values, if it is the old value."""
        text, values = masked(value, self.masks)
        if text != self._old[0]:
            return []
        pairs = {found: found for found in self._new[1]} | dict(
            zip(self._old[1], values, strict=True)
        )
        new = substitute(self.new, pairs)
        return [new] if masked(new, self.masks)[0] == self._new[0] else []

    @cached_property
    def _old(self) -> tuple[str, list[str]]:
        return masked(self.old, self.masks)

    @cached_property
    def _new(self) -> tuple[str, list[str]]:
        return masked(self.new, self.masks)


def between(old: Any, new: Any, masks: Masks, place: Place = ()) -> Iterator[Edit]:
    if _is_mapping(old) and _is_mapping(new):
        # Edits of single fields would add a property at the end, and move none.
        if place[-1:] == ("properties",) and [n for n in old | new if n in new] != list(new):
            yield Edit(place, old, new, masks)
            return
        for name in old | new:
            yield from between(
                old.get(name, _ABSENT), new.get(name, _ABSENT), masks, (*place, name)
            )
    elif _line_up(old, new):
        for before, after in zip(old, new, strict=True):
            if isinstance(before, dict) and not _TOOL_GROUPS.isdisjoint(before):
                yield from between(before, after, masks, (*place, None))
            elif _differ(before, after):
                yield Edit((*place, None), before, after, masks)
    elif _differ(old, new):
        yield Edit(place, old, new, masks)


def _differ(old: Any, new: Any) -> bool:
    if canonical([old]) != canonical([new]):
        return True
    return list(orders_in((), old)) != list(orders_in((), new))


def apply(value: Any, edits: Sequence[Edit], taken: list[Edit], depth: int = 0) -> Any:
    """`value` with those of the edits whose old value it holds. They are added to `taken`."""
    fitting = [(edit, new) for edit in edits if len(edit.place) == depth for new in edit.on(value)]
    if fitting:
        if len({canonical([new]) for _, new in fitting}) > 1:
            raise Conflict
        taken += (edit for edit, _ in fitting)
        return fitting[0][1]
    deeper: dict[str | None, list[Edit]] = {}
    for edit in edits:
        if len(edit.place) > depth:
            deeper.setdefault(edit.place[depth], []).append(edit)
    if isinstance(value, list) and None in deeper:
        return [apply(item, deeper[None], taken, depth + 1) for item in value]
    if not _is_mapping(value):
        return value
    changed = {
        name: apply(value.get(name, _ABSENT), edits, taken, depth + 1)
        for name, edits in deeper.items()
        if name is not None
    }
    return {name: item for name, item in (value | changed).items() if item is not _ABSENT}


def continued(
    later: SplitRequest, old: SplitRequest, new: SplitRequest, masks: Masks
) -> SplitRequest | None:
    """A later turn of the conversation `old`, with what `new` says in place of its beginning."""
    start = {
        field: value[: len(old.said[field])]
        if isinstance(value, list) and isinstance(old.said.get(field), list)
        else value
        for field, value in later.said.items()
    }
    if later.turns <= old.turns:
        return None
    for setup, said in Edit((), [old.setup, old.said], [new.setup, new.said], masks).on(
        [later.setup, start]
    ):
        for field, value in later.said.items():
            if isinstance(value, list) and isinstance(said.get(field), list):
                said = said | {field: said[field] + value[len(start[field]) :]}
        return SplitRequest(setup, said)
    return None


def _line_up(old: Any, new: Any) -> bool:
    """Whether two lists can be compared item by item. One that has moved is no edit of another."""
    if not (isinstance(old, list) and isinstance(new, list) and len(old) == len(new)):
        return False
    changed = [(before, after) for before, after in zip(old, new, strict=True) if before != after]
    return not any(after in old for _, after in changed)


def _is_mapping(value: Any) -> bool:
    return isinstance(value, dict) and value is not _ABSENT


def rewordings(old: _Setup, new: _Setup, masks: Masks) -> list[Edit]:
    """System prompts and tool descriptions that differ, or none if anything else does too.

    These texts read the same in every API's layout.
    """
    before, after = _texts(old), _texts(new)
    found = [
        Edit(owner, was, now, masks)
        for owner, texts in before.items()
        for was, now in zip(texts, after[owner], strict=False)
        if was != now
    ]
    try:
        return found if apply_rewordings(old, found, []) == new else []
    except Conflict:
        return []


def apply_rewordings(setup: _Setup, edits: Sequence[Edit], taken: list[Edit]) -> _Setup:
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
        if field in ("tools", "toolConfig"):
            body[field] = _in_tools(value, (), reword)
        elif field in _SYSTEM:
            body[field] = _in_system(value, reword)
    return setup | {"body": body}


def _in_system(value: Any, reword: _Reword) -> Any:
    if isinstance(value, list):
        return [_in_system(item, reword) for item in value]
    if isinstance(value, dict):
        keys = value.keys() & {"content", "message", "parts", "text"}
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
