"""Whether a model refused, or was cut off. The APIs' names for that don't clash."""

import json
import re
from typing import Literal

from llmtape._providers.lenient_json import Json, count, dicts, without_fields
from llmtape._providers.parsed_call import ParsedCall

Ending = Literal["refusal", "cut-off"]
_NAMES: dict[str, Ending] = {
    **dict.fromkeys(["length", "max_tokens", "max_output_tokens"], "cut-off"),
    "model_context_window_exceeded": "cut-off",
    **dict.fromkeys(["reason_max_len", "reason_max_context", "reason_time_limit"], "cut-off"),
    **dict.fromkeys(["refusal", "content_filter", "content_filtered", "error_toxic"], "refusal"),
    **dict.fromkeys(["guardrail_intervened", "safety", "image_safety", "recitation"], "refusal"),
    **dict.fromkeys(["prohibited_content", "blocklist", "spii", "jailbreak"], "refusal"),
    **dict.fromkeys(["model_armor", "image_prohibited_content", "image_recitation"], "refusal"),
}
_FIELD = re.compile(
    rb'(?:"(?:finish|stop|done|block|completion)_?[rR]eason'
    rb'|(?:incomplete|status)_details": ?\{[^{}]{0,40}"reason)": ?"(\w+)"'
)
_REFUSAL = re.compile(rb'"refusal": ?("(?:[^"\\]|\\.)+")')
_ARGUMENTS = ("arguments", "args", "input", "parameters")  # of a tool call
_FURTHER_INDEX = re.compile(rb'"index": ?[1-9]')


def choices_of(call: ParsedCall) -> list[list[Json]]:
    """The events of each choice, as if it were the only one. Empty unless there are several."""
    if not (call.answer and call.api and _FURTHER_INDEX.search(call.answer.content)):
        return []
    found: dict[int, list[Json]] = {}
    for event in call.api.events(call.answer):
        key = "choices" if "choices" in event else "candidates"
        for choice in dicts(event.get(key)):
            found.setdefault(count(choice, "index"), []).append({key: [choice | {"index": 0}]})
    return [found[index] for index in sorted(found)] if len(found) > 1 else []


def ending_of(call: ParsedCall, choice: list[Json] | None = None) -> tuple[Ending | None, str]:
    """The ending, and the words of a refusal where the API keeps them apart from the text."""
    answer, api = call.answer, call.api
    if not (answer and api):
        return None, ""
    events = choice or next(iter(choices_of(call)), None) or api.events(answer)
    # The app names the fields of a tool's arguments, and may call one `refusal`.
    content = json.dumps(without_fields(events, lambda name: name in _ARGUMENTS)).encode()
    if said := [json.loads(text) for text in _REFUSAL.findall(content)]:
        return "refusal", "".join(said) if api.name == "chat" else said[-1]
    reasons = _FIELD.findall(content)
    return _NAMES.get(reasons[-1].decode().lower()) if reasons else None, ""
