"""Whether a changed request could still get a recorded answer."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from llmtape._cassette.folder.view import CassetteView
from llmtape._compare import diff, renames
from llmtape._compare.split_request import answer_form, api
from llmtape._errors import CassetteError
from llmtape._http.kinds import WEBSOCKET
from llmtape._providers.apis import model_in
from llmtape._providers.lenient_json import as_dict, dicts, dig
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.transcript import Output
from llmtape._request.request import StoredRequest
from llmtape._request.schemas import answer_schema, forced_tools, tool_schemas
from llmtape._request.sdk_fields import folded

# Settings that decide the shape of an answer, by their folded names, with their defaults.
_SHAPES = {
    **dict.fromkeys(["dimensions", "outputdimensionality", "toplogprobs", "logprobs"]),
    **dict.fromkeys(["responselogprobs", "includeusage"]),
    **dict.fromkeys(["outputdimension", "embeddingtypes", "topn", "returndocuments"]),
    "outputdtype": "float",
    "encodingformat": "float",
    "candidatecount": 1,
    "modalities": ["text"],
    "responsemodalities": ["TEXT"],
}
_LIMITS = (
    "maxtokens",
    "maxcompletiontokens",
    "maxoutputtokens",
    "numpredict",
    "maxgenlen",
    "maxtokencount",
)
# Fields that hold further settings.
_GROUPS = (
    "generationconfig",
    "parameters",
    "requests",
    "streamoptions",
    "inferenceconfig",
    "options",
    "textgenerationconfig",
)
_STOPS = ("stop", "stopsequences")
# A tool that the provider runs itself leaves an item in the answer that is named after it.
_PROVIDERS_TOOL = re.compile(rb'"type": ?"(?:bash_)?(\w+?)_(?:call|tool_result|tool_use)"')
_GEMINIS_TOOLS = {b'"webSearchQueries"': "googleSearch", b'"executableCode"': "codeExecution"}


def is_comparable(sent: StoredRequest, stored: StoredRequest) -> bool:
    """A tool's call is the changed form of that tool's call, perhaps under its old name."""
    if sent.is_tool and stored.is_tool:
        return sent.url == stored.url or sent.body == stored.body
    return not (sent.is_tool or stored.is_tool)


def why_unfit(
    stored: CassetteView, old: StoredRequest, new: StoredRequest, renamed: renames.Renames
) -> str | None:
    """Why the request could never get the cassette's answers. Only what has changed is checked."""
    if stored.kind.is_plain_http:
        is_same = (old.method, old.path, old.headers) == (new.method, new.path, new.headers)
        return None if is_same else "It asks the service for something else."
    if old.is_tool:
        return None
    try:
        calls = stored.calls()
    except CassetteError as error:
        return str(error)
    for call in calls:
        call.answer = call.answer and renames.in_answer(call.answer, renamed)
    return next(misfits(old, calls, new), None)


def misfits(
    recorded: StoredRequest, calls: Iterable[ParsedCall], request: StoredRequest
) -> Iterator[str]:
    old, new = as_dict(recorded.body), as_dict(request.body)
    if answer_form(recorded) != answer_form(request):
        yield "It asks for another form of answer: a stream, or another API."
    if request.method == WEBSOCKET and old.get("audio") != new.get("audio"):
        yield "It sends other audio."
    kind, model = api(request), _model(request)
    if "embed" in f"{kind} {model}".lower() and _model(recorded) != model:
        yield "It asks another model, whose vectors may have another size."
    if kind.endswith("rerank") and old.get("top_k") != new.get("top_k"):
        yield "`top_k` changed, so the answer would have another shape."
    before, now = dict(_settings(old)), dict(_settings(new))
    for name, value in (dict.fromkeys(before) | now).items():
        default = _SHAPES.get(folded(name))
        if folded(name) in _SHAPES and (before.get(name) or default) != (value or default):
            yield f"`{name}` changed, so the answer would have another shape."
    changed = [name for name in before | now if before.get(name) != now.get(name)]
    for call in (call for call in calls if call.output.outcome == "success"):
        assert call.answer
        yield from _against_tools(call.output, old, new)
        yield from _against_providers_tools(call.answer.content, old, new)
        if not call.output.tool_calls:
            yield from _against_format(call.output.text, old, new)
        for name in changed:
            yield from _against_setting(call.output, name, before.get(name), now.get(name))


def _model(request: StoredRequest) -> object:
    return dig(request.body, "model") or model_in(unquote(request.path))


def _against_setting(output: Output, name: str, old: Any, new: Any) -> Iterator[str]:
    kind, tokens = folded(name), output.usage.output_tokens
    if kind in _LIMITS and isinstance(new, int) and 0 <= new < tokens:  # Ollama's -1 is no limit
        yield f"The recorded answer has {tokens} tokens, and `{name}` is now {new}."
    elif kind in _LIMITS and old == tokens and new is not None:
        yield f"The recorded answer was cut off at {tokens} tokens, and `{name}` is now {new}."
    if kind in _STOPS:
        stops = new if isinstance(new, list) else [new]
        if any(stop and isinstance(stop, str) and stop in output.text for stop in stops):
            yield f"The recorded answer goes on past a text that is now in `{name}`."
    is_serial = (kind, new) == ("paralleltoolcalls", False) or dig(new, "disable_parallel_tool_use")
    if is_serial and len(output.tool_calls) > 1:
        yield f"The recorded answer calls several tools at once, which `{name}` now forbids."


def _against_providers_tools(content: bytes, old: Any, new: Any) -> Iterator[str]:
    used = {name.decode() for name in _PROVIDERS_TOOL.findall(content)}
    used.update(name for mark, name in _GEMINIS_TOOLS.items() if mark in content)
    for name in sorted(used):
        if _offers(old, name) and not _offers(new, name):
            yield f"The recorded answer used the tool {name!r}, which is no longer offered."


def _offers(body: Any, kind: str) -> bool:
    """A type may end in a version, and Gemini has the kind as a key."""
    tools = dicts(body.get("tools"))
    return any(kind in tool or str(tool.get("type")).startswith(kind) for tool in tools)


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
        if call.name not in now or (_forbids(new, call.name) and not _forbids(old, call.name)):
            yield f"The recorded answer calls the tool {call.name!r}, which is no longer offered."
        elif error := _new_error(call.arguments, before[call.name].value, now[call.name].value):
            yield f"The recorded call of {call.name!r} no longer fits its schema: {error}."


def _forbids(body: Any, tool: str) -> bool:
    choice, config = body.get("tool_choice"), dig(body, "toolConfig", "functionCallingConfig")
    listed = dicts(dig(choice, "allowed_tools", "tools") or dig(choice, "tools"))
    allowed = [each.get("name") or dig(each, "function", "name") for each in listed]
    never = "none", "NONE", {"type": "none"}, {"mode": "TOOL_MODE_NONE"}
    if dig(config, "mode") == "NONE" or choice in never:
        return True
    return tool not in (allowed or dig(config, "allowedFunctionNames") or [tool])


def _against_format(text: str, old: Any, new: Any) -> Iterator[str]:
    before, now = _json_wanted(old), _json_wanted(new)
    if now is None:
        return
    try:
        if error := _new_error(json.loads(text), before, now):
            yield f"The recorded answer no longer fits the schema: {error}."
    except (ValueError, RecursionError):
        if before is None:
            yield "JSON is asked for, and the recorded answer is not JSON."


def _json_wanted(body: Any) -> Any:
    """The answer's schema. It is empty if any JSON will do, and None if any text will."""
    media_type = dig(body, "generationConfig", "responseMimeType")
    if media_type == "text/x.enum":  # a bare word
        return None
    if schema := answer_schema(body):
        return schema.value
    kinds = dig(body, "response_format", "type"), dig(body, "text", "format", "type")
    is_json = "json_object" in kinds or media_type == "application/json"
    is_json |= dig(body, "response_format", "format_type") == "FORMAT_TYPE_JSON_OBJECT"
    return {} if is_json or dig(body, "format") == "json" else None


def _new_error(value: Any, old_schema: Any, new_schema: Any) -> str | None:
    """A model may break a schema, so a fault that the answer had before is no reason."""
    if old_schema == new_schema:
        return None
    before = _errors(value, old_schema)
    return next((error for error in _errors(value, new_schema) if error not in before), None)


def _errors(value: Any, schema: Any) -> list[str]:
    from jsonschema import Draft202012Validator
    from referencing import Registry

    with suppress(Exception):  # A schema that can't be read proves nothing against the answer.
        # With a registry of its own, the validator never fetches a `$ref` from the network.
        validator = Draft202012Validator(_standard(schema or {}), registry=Registry())
        return [diff.printable(error.message, 200) for error in validator.iter_errors(value)]
    return []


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
