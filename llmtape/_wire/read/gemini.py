"""Gemini's generateContent and embeddings."""

import json
import re
from typing import Any

from llmtape._wire.read.loose import Json, count, dicts, dig, narrowed, string, text_of, tool_call
from llmtape._wire.terms import Message, Output, ToolCall, Transcript
from llmtape._wire.usage import TokenUsage


def field(value: Any, *keys: str) -> Any:
    """Gemini takes camelCase and snake_case, and its SDK sends both."""
    for key in keys:
        found = dig(value, key)
        value = dig(value, re.sub("([A-Z])", r"_\1", key).lower()) if found is None else found
    return value


def request(body: Json) -> Transcript:
    tools = {
        string(function, "name"): function.get("parameters")
        or field(function, "parametersJsonSchema")
        for tool in dicts(body.get("tools"))
        for function in dicts(field(tool, "functionDeclarations"))
    }
    calling = field(body, "toolConfig", "functionCallingConfig")
    allowed = field(calling, "allowedFunctionNames")
    names = [str(name) for name in allowed] if isinstance(allowed, list) else []
    return Transcript(
        text_of(field(body, "systemInstruction", "parts")),
        [_message(content) for content in dicts(body.get("contents"))],
        list(tools),
        narrowed(tools, names) if string(calling, "mode").upper() == "ANY" else {},
    )


def embed_inputs(body: Json) -> list[Json]:
    """A batch has `requests`, Vertex has `instances`, and a single input is the body."""
    return dicts(body.get("requests") or body.get("instances") or body)


def embed_request(body: Json) -> Transcript:
    texts = [
        string(item, "content") or text_of(dig(item, "content", "parts"))
        for item in embed_inputs(body)
    ]
    return Transcript(messages=[Message("user", text) for text in texts])


def response(events: list[Json]) -> Output:
    output, parts = Output(), []
    for event in events:
        output.model = string(event, "modelVersion") or output.model
        if usage := event.get("usageMetadata"):
            output.usage = TokenUsage(
                count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount"),
                count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount"),
                count(usage, "totalTokenCount"),
                cache_read_tokens=count(usage, "cachedContentTokenCount"),
            )
        for candidate in dicts(event.get("candidates")):
            if count(candidate, "index") == 0:
                parts += dicts(dig(candidate, "content", "parts"))
    output.text = text_of([part for part in parts if not part.get("thought")], "")
    output.tool_calls = _tool_calls(parts)
    return output


def _message(content: Json) -> Message:
    parts = [part for part in dicts(content.get("parts")) if not part.get("thought")]
    results = [
        json.dumps(result.get("response"), ensure_ascii=False)
        for result in dicts([field(part, "functionResponse") for part in parts])
    ]
    text = text_of(parts)
    if content.get("role") == "model":
        return Message("assistant", text, _tool_calls(parts))
    return Message("tool" if results and not text else "user", text, tool_results=results)


def _tool_calls(parts: list[Json]) -> list[ToolCall]:
    return [
        tool_call(string(call, "name"), call.get("args"), string(call, "id"))
        for call in dicts([field(part, "functionCall") for part in parts])
    ]
