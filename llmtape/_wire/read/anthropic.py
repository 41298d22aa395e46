"""Anthropic's messages."""

import base64
from collections import defaultdict
from contextlib import suppress

from llmtape._wire.read.loose import (
    Json,
    as_dict,
    count,
    dicts,
    dig,
    loads,
    narrowed,
    string,
    text_of,
    tool_call,
)
from llmtape._wire.terms import Message, Output, ToolCall, Transcript
from llmtape._wire.usage import TokenUsage


def request(body: Json) -> Transcript:
    if wrapped := string(body, "input", "invokeModel", "body"):  # Bedrock's token count
        with suppress(ValueError):
            body = as_dict(loads(base64.b64decode(wrapped)))
    tools = {string(tool, "name"): tool.get("input_schema") for tool in dicts(body.get("tools"))}
    forced = dig(body, "tool_choice", "type") in ("any", "tool")
    return Transcript(
        text_of(body.get("system")),
        [_message(message) for message in dicts(body.get("messages"))],
        list(tools),
        narrowed(tools, [string(body, "tool_choice", "name")]) if forced else {},
    )


def response(events: list[Json]) -> Output:
    model = ""
    usage: Json = {}
    blocks: dict[int, Json] = {}
    deltas: dict[int, list[Json]] = defaultdict(list)
    for event in events:
        message = as_dict(event.get("message")) or event
        model = string(message, "model") or model
        usage.update({k: v for k, v in as_dict(message.get("usage")).items() if v is not None})
        blocks.update(enumerate(dicts(message.get("content"))))
        if "content_block" in event:
            blocks[count(event, "index")] = as_dict(event["content_block"])
        elif event.get("type") == "content_block_delta":
            deltas[count(event, "index")] += dicts(event.get("delta"))
    content = [_completed(block, deltas[index]) for index, block in blocks.items()]
    read = count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens")
    return Output(
        text_of(content, ""),
        _tool_calls(content),
        TokenUsage(
            count(usage, "input_tokens") + read + written,
            count(usage, "output_tokens"),
            cache_read_tokens=read,
            cache_write_tokens=written,
        ),
        model,
    )


def _completed(block: Json, deltas: list[Json]) -> Json:
    arguments = "".join(string(delta, "partial_json") for delta in deltas)
    return {
        **block,
        "text": text_of([block, *deltas], ""),
        "input": arguments or block.get("input"),
    }


def _message(message: Json) -> Message:
    content = message.get("content")
    results = [text_of(b.get("content")) for b in dicts(content) if b.get("type") == "tool_result"]
    text = text_of(content)
    role = "tool" if results and not text else string(message, "role")
    return Message(role, text, _tool_calls(dicts(content)), results)


def _tool_calls(blocks: list[Json]) -> list[ToolCall]:
    return [
        tool_call(string(block, "name"), block.get("input"), string(block, "id"))
        for block in blocks
        if block.get("type") == "tool_use"
    ]
