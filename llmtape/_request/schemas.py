"""The schemas in a request: that of the answer, and those of the tools."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from llmtape._http.rewrite import parse_container

Path = tuple[str | int, ...]

_ANSWER_SCHEMAS = (
    ("response_format", "json_schema", "schema"),  # OpenAI's chat
    ("text", "format", "schema"),  # OpenAI's responses
    ("output_config", "format", "schema"),  # Anthropic
    ("output_format", "schema"),
    ("generationConfig", "responseSchema"),  # Gemini
    ("generationConfig", "responseJsonSchema"),
    ("response_format", "schema"),  # Gemini's interactions, and Cohere's first API
    ("response_format", "json_schema"),  # Cohere
    ("outputConfig", "textFormat", "structure", "jsonSchema", "schema"),  # Converse, as JSON text
    ("format",),  # Ollama
)
_BATCHES = ("requests", "params"), ("batch", "inputConfig", "requests", "requests", "request")
_TOOL_SCHEMAS = (
    ("parameters",),
    ("input_schema",),
    ("parametersJsonSchema",),
    ("parameters_json_schema",),
    ("inputSchema", "json"),  # Converse
)
_FORMATS = sorted({path[0] for path in _ANSWER_SCHEMAS})  # wherever in them it lies
_FIELDS = frozenset(
    {"tool_choice", "toolConfig", "generation_config", "requests", "batch", *_FORMATS}
)


class Schema(NamedTuple):
    path: Path
    value: Any


def answer_schema(body: Any) -> Schema | None:
    for path in _ANSWER_SCHEMAS:
        value = _at(body, *path)
        if isinstance(value, str) and path[0] == "outputConfig":
            with suppress(RecursionError):
                value = parse_container(value)
        # OpenAI's `json_schema` is the wrapper around one, and has a name.
        if isinstance(value, dict) and not (path[-1] == "json_schema" and "name" in value):
            return Schema(path, value)
    return None


def tool_schemas(body: Any) -> dict[str, Schema]:
    """By the tool's name. Every API puts that beside the schema, at one depth or another."""

    def search(value: Any, path: Path) -> Iterator[tuple[str, Schema]]:
        if isinstance(_at(value, "name"), str) and "tools" not in value:  # or it is a namespace
            field = next((field for field in _TOOL_SCHEMAS if field[0] in value), ("",))
            yield value["name"], Schema((*path, *field), _at(value, *field))
        else:
            for step, item in _children(value):
                yield from search(item, (*path, step))

    path = ("toolConfig", "tools") if _at(body, "toolConfig", "tools") else ("tools",)
    return dict(search(_at(body, *path), path))


def forced_tools(body: Any) -> list[str]:
    """The tools of which the model must call one. Empty if it may answer with text."""
    choice, config = _at(body, "tool_choice"), _at(body, "toolConfig", "functionCallingConfig")
    converse = _at(body, "toolConfig", "toolChoice")
    name = _at(choice, "name") or _at(choice, "function", "name") or _at(converse, "tool", "name")
    if isinstance(name := name or _at(choice, "function_name"), str):
        return [name]
    own = _at(body, "generation_config", "tool_choice")  # of Gemini's interactions
    modes = choice, _at(choice, "type"), _at(config, "mode"), own, _at(own, "allowed_tools", "mode")
    is_forced = any(mode in ("required", "REQUIRED", "any", "ANY") for mode in modes)
    is_forced |= _at(choice, "mode") == "TOOL_MODE_REQUIRED"
    if not is_forced and _at(converse, "any") is None:
        return []
    allowed = _at(config, "allowedFunctionNames") or _at(own, "allowed_tools", "tools")
    return list(map(str, allowed)) if isinstance(allowed, list) else list(tool_schemas(body))


def property_orders(body: Any) -> dict[Path, list[str]]:
    """Of each object in the answer's schema. A model writes the properties in that order.

    The schema of a tool that it must call is the answer's too.
    """
    if type(body) is not dict or _FIELDS.isdisjoint(body):
        return {}
    forced = forced_tools(body)
    tools = tool_schemas(body) if forced else {}
    formats = [Schema((name,), body[name]) for name in _FORMATS if name in body]
    schemas = [*formats, *map(tools.get, forced)]
    orders = {path: names for each in schemas if each for path, names in orders_in(*each)}
    for start, request in _batched(body) if "requests" in body or "batch" in body else ():
        orders |= {(*start, *path): names for path, names in property_orders(request).items()}
    return orders


def argument_orders(body: Any) -> dict[Path, list[str]]:
    """Of each dict within a tool's arguments. It may be a sort order, or a table's columns."""

    def search(value: Any, path: Path) -> Iterator[tuple[Path, list[str]]]:
        if isinstance(value, dict) and len(value) > 1 and len(path) > 1 and "py/class" not in value:
            yield path, list(value)
        for step, item in _children(value):
            yield from search(item, (*path, step))

    return dict(search(body, ()))


def _batched(body: dict[str, Any]) -> Iterator[tuple[Path, Any]]:
    for *path, field in _BATCHES:
        requests = _at(body, *path)
        if isinstance(requests, list) and requests and _at(requests[0], field):
            for at, each in enumerate(requests):
                yield (*path, at, field), _at(each, field)


def orders_in(path: Path, schema: Any) -> Iterator[tuple[Path, list[str]]]:
    for step, item in _children(schema):
        if step != "properties" or not isinstance(item, dict):
            yield from orders_in((*path, step), item) if isinstance(item, dict | list) else ()
            continue
        if len(item) > 1:
            yield (*path, step), list(item)
        for name, inner in _children(item):
            yield from orders_in((*path, step, name), inner)


def _children(value: Any) -> list[tuple[str | int, Any]]:
    if isinstance(value, dict):
        return [(name, value[name]) for name in sorted(value)]
    return list(enumerate(value)) if isinstance(value, list) else []


def _at(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value
