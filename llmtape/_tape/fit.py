"""Which recorded answer a changed request may keep. A miss and `accept` both ask here."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from llmtape._cassette.stored import Stored
from llmtape._errors import CassetteError
from llmtape._request import diff
from llmtape._request.request import Request
from llmtape._request.schemas import answer_schema, forced_tools, tool_schemas
from llmtape._request.sdk_fields import folded
from llmtape._tape.parts import answer_form, api
from llmtape._wire.loose import as_dict, dig
from llmtape._wire.terms import Output

# Settings that decide the shape of an answer, by their folded names, with their defaults.
_SHAPES = {
    **dict.fromkeys(["dimensions", "outputdimensionality", "toplogprobs", "logprobs"]),
    **dict.fromkeys(["responselogprobs", "includeusage"]),
    "encodingformat": "float",
    "candidatecount": 1,
    "modalities": ["text"],
    "responsemodalities": ["TEXT"],
}
_LIMITS = ("maxtokens", "maxcompletiontokens", "maxoutputtokens")
_GROUPS = ("generationconfig", "parameters", "requests", "streamoptions")  # of settings


def closest(sent: Request, candidates: Mapping[Stored, Request]) -> list[Stored]:
    """A cassette is ruled out by one that has only some of its differences."""
    differences = {
        stored: {(each.path, repr(each.old)) for each in diff.differences(request, sent)}
        for stored, request in candidates.items()
    }
    fewest = min(differences.values(), key=len, default=set())
    return [stored for stored, own in differences.items() if not own > fewest]


def why_unfit(stored: Stored, request: Request) -> str | None:
    """Why the request could never get the cassette's answers. Only what has changed is checked."""
    try:
        return next(_reasons(stored, request), None)
    except CassetteError as error:
        return str(error)


def _reasons(stored: Stored, request: Request) -> Iterator[str]:
    old, new = as_dict(stored.upgraded.body), as_dict(request.body)
    if answer_form(stored.request) != answer_form(request):
        yield "It asks for another form of answer: a stream, or another API."
    if "embed" in api(request).lower() and old.get("model") != new.get("model"):
        yield "It asks another model, whose vectors may have another size."
    before, now = dict(_settings(old)), dict(_settings(new))
    for name, value in (dict.fromkeys(before) | now).items():
        default = _SHAPES.get(folded(name))
        if folded(name) in _SHAPES and (before.get(name) or default) != (value or default):
            yield f"`{name}` changed, so the answer would have another shape."
    limits = {n: v for n, v in now.items() if folded(n) in _LIMITS and v != before.get(n)}
    for output in (call.output for call in stored.calls() if call.output.outcome == "success"):
        yield from _against_tools(output, old, new)
        if not output.tool_calls:
            yield from _against_format(output.text, old, new)
        for name, limit in limits.items():
            if isinstance(limit, int) and limit < (tokens := output.usage.output_tokens):
                yield f"The recorded answer has {tokens} tokens, and `{name}` is now {limit}."


def _settings(body: Any) -> Iterator[tuple[str, Any]]:
    for name, value in as_dict(body).items():
        if folded(name) not in _GROUPS:
            yield name, value
        else:
            yield from _settings(value[0] if value and isinstance(value, list) else value)


def _against_tools(output: Output, old: Any, new: Any) -> Iterator[str]:
    before, now, forced = tool_schemas(old), tool_schemas(new), forced_tools(new)
    called = {call.name for call in output.tool_calls}
    if forced and forced != forced_tools(old) and called.isdisjoint(forced):
        yield "A tool must now be called, and the recorded answer does not call it."
    for call in (call for call in output.tool_calls if call.name in before):
        if call.name not in now or (_forbids_tools(new) and not _forbids_tools(old)):
            yield f"The recorded answer calls the tool {call.name!r}, which is no longer offered."
        elif now[call.name].value != before[call.name].value and (
            error := _schema_error(call.arguments, now[call.name].value)
        ):
            yield f"The recorded call of {call.name!r} no longer fits its schema: {error}."


def _forbids_tools(body: Any) -> bool:
    mode = dig(body, "toolConfig", "functionCallingConfig", "mode")
    return mode == "NONE" or body.get("tool_choice") in ("none", {"type": "none"})


def _against_format(text: str, old: Any, new: Any) -> Iterator[str]:
    schema = _json_wanted(new)
    if schema is None or schema == _json_wanted(old):
        return
    try:
        if error := _schema_error(json.loads(text), schema):
            yield f"The recorded answer no longer fits the schema: {error}."
    except (ValueError, RecursionError):
        yield "JSON is asked for, and the recorded answer is not JSON."


def _json_wanted(body: Any) -> Any:
    """The answer's schema. It is empty if any JSON will do, and None if any text will."""
    media_type = dig(body, "generationConfig", "responseMimeType")
    if media_type == "text/x.enum":  # a bare word
        return None
    if schema := answer_schema(body):
        return schema.value
    kinds = dig(body, "response_format", "type"), dig(body, "text", "format", "type")
    return {} if "json_object" in kinds or media_type == "application/json" else None


def _schema_error(value: Any, schema: Any) -> str | None:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    with suppress(Exception):  # A schema that can't be read proves nothing against the answer.
        # With a registry of its own, the validator never fetches a `$ref` from the network.
        validator = Draft202012Validator(_standard(schema or {}), registry=Registry())
        for error in validator.iter_errors(value):
            return diff.printable(error.message, 200)
    return None


def _standard(schema: Any) -> Any:
    """Gemini's own dialect has types in capitals, and `nullable`."""
    if isinstance(schema, list):
        return [_standard(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    standard = {key: _standard(item) for key, item in schema.items()}
    if isinstance(kind := schema.get("type"), str) and kind.isupper():
        standard["type"] = kind.lower()
    return {"anyOf": [standard, {"type": "null"}]} if schema.get("nullable") is True else standard
