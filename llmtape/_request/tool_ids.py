"""Renames tool-call ids by order of appearance, since frameworks make them up."""

from itertools import count
from typing import Any

_Slot = tuple[dict[str, Any], str]  # an object, and the field of it that holds an id

_GEMINI_CALLS = ("functionCall", "function_call")
_GEMINI_RESULTS = ("functionResponse", "function_response")


def rename_tool_ids(body: dict[str, Any]) -> None:
    """Works in place. An id whose call is not in this request keeps its spelling."""
    calls: list[_Slot] = []
    results: list[_Slot] = []
    _scan_items(body.get("messages"), calls, results)
    _scan_items(body.get("input"), calls, results)
    _scan_contents(body.get("contents"), calls, results)
    if not calls:
        return
    defined = dict.fromkeys([holder[field] for holder, field in calls])
    kept = {holder[field] for holder, field in results} - defined.keys()
    free = (name for number in count(1) if (name := f"call_{number}") not in kept)
    names = dict(zip(defined, free, strict=False))
    for holder, field in calls + results:
        holder[field] = names.get(holder[field], holder[field])


def _scan_items(items: Any, calls: list[_Slot], results: list[_Slot]) -> None:
    """Messages and their content blocks, or the input of Responses and Gemini's interactions."""
    if type(items) is not list:
        return
    for item in items:
        if type(item) is not dict:
            continue
        if "role" in item:
            if "tool_call_id" in item:
                _note(results, item, "tool_call_id")
            elif type(tool_calls := item.get("tool_calls")) is list:
                for call in tool_calls:
                    _note(calls, call, "id")
            elif type(content := item.get("content")) is list:
                _scan_items(content, calls, results)
        elif "tool_use_id" in item:
            _note(results, item, "tool_use_id")
        elif type(kind := item.get("type")) is str and kind != "text":
            if "call_id" in item:
                _note(calls if kind.endswith("_call") else results, item, "call_id")
            elif kind.endswith("tool_use") or kind == "function_call":
                _note(calls, item, "id")
                _note(results, item.get("caller"), "tool_id")


def _scan_contents(contents: Any, calls: list[_Slot], results: list[_Slot]) -> None:
    if type(contents) is not list:
        return
    for content in contents:
        parts = content.get("parts") if type(content) is dict else None
        for part in parts if type(parts) is list else ():
            for name in part if type(part) is dict else ():
                if name in _GEMINI_CALLS:
                    _note(calls, part[name], "id")
                elif name in _GEMINI_RESULTS:
                    _note(results, part[name], "id")


def _note(slots: list[_Slot], holder: Any, field: str) -> None:
    if type(holder) is dict and type(holder.get(field)) is str:
        slots.append((holder, field))
