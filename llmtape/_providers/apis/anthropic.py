"""Anthropic's messages, also on Vertex and Bedrock."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from llmtape._http.framing import AWS
from llmtape._providers.api import SIGNATURE, Api, Chunk, Generation, Rejection, has, has_event
from llmtape._providers.apis import bedrock
from llmtape._providers.apis.bedrock_invoke import COUNT_HEADERS, METRICS, on_bedrock, with_headers
from llmtape._providers.lenient_json import Json, as_dict, count, dicts, dig, loads, string, text_of
from llmtape._providers.transcript import Charge, Message, Output, ToolCall, Transcript, tool_call
from llmtape._providers.usage import TokenUsage

_VERTEX = "/publishers/anthropic/models"
_BEDROCK = "/model/(?:[^/]+|arn:[^/]+/[^/]+)"
_BILLED_STEPS = ("message", "compaction", "advisor_message")
_ERRORS = {
    "rate_limit": ("rate_limit_error", "This request would exceed your rate limit."),
    "auth": ("authentication_error", "invalid x-api-key"),
    "server": ("api_error", "Internal server error"),
    "invalid_request": ("invalid_request_error", "Invalid request."),
    "context_length": (
        "invalid_request_error",
        "prompt is too long: 210000 tokens > 200000 maximum",
    ),
    "not_found": ("not_found_error", "model: {model}"),
    "overloaded": ("overloaded_error", "Overloaded"),
}


def _read_request(body: Json) -> Transcript:
    if wrapped := string(body, "input", "invokeModel", "body"):  # Bedrock's token count
        with suppress(ValueError):
            body = as_dict(loads(base64.b64decode(wrapped)))
    tools = {string(tool, "name"): tool.get("input_schema") for tool in dicts(body.get("tools"))}
    is_forced = dig(body, "tool_choice", "type") in ("any", "tool")
    forced = [string(body, "tool_choice", "name")] if is_forced else None
    messages = [_message(message) for message in dicts(body.get("messages"))]
    return Transcript(text_of(body.get("system")), messages, list(tools), tools, forced)


def _read_answer(events: list[Json]) -> Output:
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
    output = Output(text_of(content, ""), _tool_calls(content), _tokens(usage), model)
    output.charges = list(_charges(usage, content))
    output.other_calls = _tool_calls(content, ("server_tool_use", "mcp_tool_use"))
    return output


def _read_bedrock_answer(events: list[Json]) -> Output:
    output = _read_answer(events)
    return replace(output, charges=[on_bedrock(charge, events) for charge in output.charges])


def _tokens(usage: Json) -> TokenUsage:
    read = count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens")
    return TokenUsage(
        count(usage, "input_tokens") + read + written,
        count(usage, "output_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )


def _charges(usage: Json, content: list[Json]) -> Iterator[Charge]:
    tier = {key: string(usage, key) for key in ("service_tier", "speed")}
    # The totals leave out compaction and advisors, which only `iterations` shows.
    for step in dicts(usage.get("iterations")) or [usage]:
        units = {
            "cache_write_1h_tokens": count(step, "cache_creation", "ephemeral_1h_input_tokens"),
            # After a fallback, for one, nothing says which of the attempts were billed.
            "other_steps": step.get("type") not in (None, *_BILLED_STEPS),
        }
        yield Charge(_tokens(step), units, tier, string(step, "model"))
    ran = [string(block, "name") for block in content if block.get("type") == "server_tool_use"]
    tools = {
        "web_searches": count(usage, "server_tool_use", "web_search_requests"),
        "containers": sum("code_execution" in name for name in ran),  # billed by the hour
    }
    if any(tools.values()):
        yield Charge(TokenUsage(), tools)


def _completed(block: Json, deltas: list[Json]) -> Json:
    arguments = "".join(string(delta, "partial_json") for delta in deltas)
    text = text_of([block, *deltas], "")
    return block | {"text": text, "input": arguments or block.get("input")}


def _message(message: Json) -> Message:
    content = message.get("content")
    results = [text_of(b.get("content")) for b in dicts(content) if b.get("type") == "tool_result"]
    text = text_of(content)
    role = "tool" if results and not text else string(message, "role")
    return Message(role, text, _tool_calls(dicts(content)), results)


def _tool_calls(blocks: list[Json], kinds: tuple[str, ...] = ("tool_use",)) -> list[ToolCall]:
    return [
        tool_call(string(block, "name"), block.get("input"), string(block, "id"))
        for block in blocks
        if block.get("type") in kinds
    ]


def _write_whole(reply: Generation) -> Json:
    content: list[Json] = []
    if reply.thinking:
        thinking = "".join(reply.thinking)
        content.append({"type": "thinking", "thinking": thinking, "signature": SIGNATURE})
    if reply.has_text_block:
        content.append({"type": "text", "text": "".join(reply.words)})
    for call in reply.tool_calls:
        content.append(
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed()}
        )
    return {**_started(reply), "content": content, **_stop(reply), "usage": _full_usage(reply)}


def _write_stream(reply: Generation) -> Iterator[Json]:
    yield {"type": "message_start", "message": _started(reply)}
    for index, (block, deltas) in enumerate(_blocks(reply)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        if index == 0:
            yield {"type": "ping"}
        for delta in deltas:
            event = {"type": "content_block_delta", "index": index, "delta": delta}
            yield Chunk(event) if isinstance(delta, Chunk) else event
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": _stop(reply), "usage": _usage(reply)}
    yield {"type": "message_stop"}


def _blocks(reply: Generation) -> Iterator[tuple[Json, list[Json]]]:
    """Each content block as it starts, and the deltas that fill it in."""
    if reply.thinking:
        deltas = _deltas("thinking_delta", "thinking", reply.thinking)
        deltas.append({"type": "signature_delta", "signature": SIGNATURE})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if reply.has_text_block:
        yield {"type": "text", "text": ""}, _deltas("text_delta", "text", reply.words)
    for call in reply.tool_calls:
        opening: Json = {"type": "input_json_delta", "partial_json": ""}
        deltas = _deltas("input_json_delta", "partial_json", call.pieces)
        start = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        yield start, [opening, *deltas]


def _deltas(kind: str, key: str, pieces: list[str]) -> list[Json]:
    return [Chunk({"type": kind, key: piece}) for piece in pieces]


def _started(reply: Generation) -> Json:
    return {
        "id": f"msg_{reply.id}",
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {**_full_usage(reply), "output_tokens": min(1, reply.usage.completion_tokens)},
    }


def _stop(reply: Generation) -> Json:
    reason = bedrock.STOP_REASONS.get(reply.ending, "refusal")
    stop: Json = {"stop_reason": reason, "stop_sequence": None}
    if reason == "refusal":
        stop["stop_details"] = {"type": "refusal", "category": None, "explanation": None}
    return stop


def _usage(reply: Generation) -> Json:
    usage = reply.usage
    return {
        "input_tokens": usage.prompt_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "output_tokens": usage.completion_tokens,
    }


def _full_usage(reply: Generation) -> Json:
    written = {
        "ephemeral_5m_input_tokens": reply.usage.cache_write_tokens,
        "ephemeral_1h_input_tokens": 0,
    }
    return {**_usage(reply), "cache_creation": written, "service_tier": "standard"}


def _write_error(error: Rejection) -> tuple[int, dict[str, str], Json]:
    name, message = _ERRORS[error.kind]
    body = {"type": name, "message": error.worded(message)}
    status = 529 if error.kind == "overloaded" else error.status
    return status, {}, {"type": "error", "error": body, "request_id": f"req_{error.id}"}


def _write_bedrock_stream(reply: Generation) -> Iterator[Json]:
    *events, last = (event for event in _write_stream(reply) if event["type"] != "ping")
    yield from events
    yield last | {METRICS: bedrock.counts(reply.usage, "TokenCount")}


def _bedrock_headers(usage: TokenUsage) -> dict[str, str]:
    return {COUNT_HEADERS[name]: str(n) for name, n in bedrock.counts(usage, "TokenCount").items()}


_api = partial(
    Api,
    "anthropic",
    dialogue_fields=("messages", "input", "prompt"),  # the last two are Bedrock's
    read_request=_read_request,
    read_answer=_read_answer,
    is_answer=has("content", "stop_reason"),
    has_ended=has_event("message_stop"),
    write_error=_write_error,
    id_header=("request-id", "req_"),
    tool_id_prefix="toolu_",
)
_on_vertex = partial(replace, seller="google", stream_paths=(":streamRawPredict",))
_bedrock_api = partial(
    _api, write_error=bedrock.write_error, id_header=bedrock.ID_HEADER, seller="aws"
)
_COUNT = _api(
    "count_tokens",
    "/v1/messages/count_tokens",
    is_answer=has("input_tokens"),
    write_count=lambda n: {"input_tokens": n},
)
_MESSAGES = _api("messages", "/v1/messages", write_whole=_write_whole, write_stream=_write_stream)
APIS = (
    _COUNT,
    _MESSAGES,
    _on_vertex(_COUNT, path=f"{_VERTEX}/count-tokens:rawPredict"),
    _on_vertex(_MESSAGES, path=f"{_VERTEX}/[^/]+:(?:raw|streamRaw)Predict"),
    _bedrock_api(
        "count_tokens",
        f"{_BEDROCK}/count-tokens",
        is_answer=has("inputTokens"),
        write_count=lambda n: {"inputTokens": n},
    ),
    _bedrock_api(
        "messages",
        f"{_BEDROCK}/invoke(?:-with-response-stream)?",
        read_answer=_read_bedrock_answer,
        events=with_headers,
        write_whole=_write_whole,
        write_stream=_write_bedrock_stream,
        usage_headers=_bedrock_headers,
        framing=AWS,
        data_and_name=lambda event: (event, None),
        stream_paths=("/invoke-with-response-stream",),
    ),
)
