"""What a successful reply says, checked."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

from llmtape._errors import ScriptError
from llmtape._providers.lenient_json import loads
from llmtape._providers.transcript import ToolCall
from llmtape._providers.usage import TokenUsage
from llmtape._script import checks

TOOL_CALL_KEYS = ("name", "arguments", "id")
USAGE_KEYS = (*asdict(TokenUsage()), "input_tokens", "output_tokens")


@dataclass(frozen=True)
class Content:
    text: str = ""
    json: Any = None
    tool_calls: tuple[ToolCall, ...] = ()
    thinking: str = ""
    refusal: str = ""
    finish_reason: str = "stop"
    usage: TokenUsage | None = None
    chunks: tuple[str, ...] = ()
    tool_call_chunks: tuple[str, ...] = ()
    embedding: tuple[tuple[float, ...], ...] = ()
    cut_after: int | None = None
    model: str | None = None  # a mock's, in place of the one that was asked for


def checked(given: Mapping[str, Any]) -> Content:
    """Content from the keys that an author gave, none of them None."""
    fields = {key: _CHECKS[key](key, value) for key, value in given.items()}
    for key, others in _EXCLUDES.items():
        for other in others if key in fields else ():
            if fields.get(other, "") not in ("", ()):  # `json={}` does say something
                raise ScriptError(f"{key} and {other} can't be in one reply.")
    if "chunks" in fields:
        joined = "".join(fields["chunks"])
        if "json" in fields and loads(joined) != fields["json"]:
            raise ScriptError("chunks must add up to the reply's json.")
        if "json" not in fields and fields.setdefault("text", joined) != joined:
            raise ScriptError("chunks must add up to the reply's text. The text can be left out.")
    if "tool_call_chunks" in fields:
        joined, calls = "".join(fields["tool_call_chunks"]), fields.get("tool_calls")
        if not calls or calls[0].arguments not in (joined, loads(joined)):
            raise ScriptError("tool_call_chunks must add up to the first tool call's arguments.")
    if fields.get("refusal") == "":  # with no words, only the finish reason can say so
        fields.setdefault("finish_reason", "content_filter")
    return Content(**fields)


def tool_calls(key: str, value: object) -> tuple[ToolCall, ...]:
    calls = value if isinstance(value, list | tuple) else [value]
    return tuple(_tool_call(key, call) for call in calls)


def _tool_call(key: str, value: object) -> ToolCall:
    if isinstance(value, ToolCall):
        checks.json_value(key, value.arguments)  # One that has ANY is only for comparing.
        return value
    if isinstance(value, Mapping) and isinstance(value.get("function"), Mapping):  # OpenAI's shape
        value = {"id": value.get("id"), **value["function"]}
    fields = checks.mapping(key, value, TOOL_CALL_KEYS)
    if not fields.get("name"):
        raise ScriptError(f"{key} needs a name for each call.")
    arguments = fields.get("arguments")
    arguments = {} if arguments is None else checks.json_value(key, arguments)
    if isinstance(arguments, str) and isinstance(parsed := loads(arguments), dict):
        arguments = parsed
    if not isinstance(arguments, dict | str):
        raise checks.wrong(f"{key} arguments", "a mapping", arguments)
    id = checks.text(f"{key} id", fields.get("id") or "")
    return ToolCall(checks.text(f"{key} name", fields["name"]), arguments, id or None)


def _json(key: str, value: object) -> Any:
    if not isinstance(value, str):
        return checks.json_value(key, value)
    if (parsed := loads(value)) is None:
        raise checks.wrong(key, "a mapping, a list or JSON text", value)
    return parsed


def _usage(key: str, value: object) -> TokenUsage:
    given = (
        asdict(value) if isinstance(value, TokenUsage) else checks.mapping(key, value, USAGE_KEYS)
    )
    try:
        usage = TokenUsage(**{k: checks.whole_number(f"{key} {k}", n, 0) for k, n in given.items()})
    except TypeError as error:
        raise ScriptError(f"{key}: {error}") from None
    if usage.cache_read_tokens + usage.cache_write_tokens > usage.prompt_tokens:
        raise ScriptError(f"{key} has more cached tokens than prompt_tokens, which includes them.")
    return usage


def _embedding(key: str, value: Any) -> tuple[tuple[float, ...], ...]:
    def is_vector(items: object) -> bool:
        if not isinstance(items, list | tuple) or not items:
            return False
        return all(isinstance(item, Real) and math.isfinite(item) for item in items)

    vectors = [value] if is_vector(value) else value
    if not (isinstance(vectors, list | tuple) and vectors and all(map(is_vector, vectors))):
        raise checks.wrong(key, "a list of numbers, or a list of such lists", value)
    return tuple(tuple(map(float, vector)) for vector in vectors)


_CHECKS: dict[str, Any] = {
    "text": checks.text,
    "json": _json,
    "tool_calls": tool_calls,
    "thinking": checks.text,
    "refusal": checks.text,
    "finish_reason": lambda k, v: checks.one_of(k, v, ("stop", "length", "content_filter")),
    "usage": _usage,
    "chunks": checks.texts,
    "tool_call_chunks": checks.texts,
    "embedding": _embedding,
    "cut_after": lambda key, value: checks.whole_number(key, value, 0),
}
KEYS = tuple(_CHECKS)
_EXCLUDES = {
    "json": ["text"],
    "refusal": ["text", "json", "chunks", "tool_calls"],
    "embedding": [key for key in KEYS if key not in ("embedding", "usage")],
}
