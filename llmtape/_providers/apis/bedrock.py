"""Bedrock's Converse, and what Bedrock's APIs share."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from llmtape._http.framing import AWS, compact
from llmtape._providers.api import SIGNATURE, Api, Chunk, Generation, Rejection, has
from llmtape._providers.lenient_json import Json, as_dict, count, dicts, dig, string, text_of
from llmtape._providers.transcript import Charge, Message, Output, ToolCall, Transcript, tool_call
from llmtape._providers.usage import TokenUsage

MODEL = "/model/(?:[^/]+|arn:.+)"
ID_HEADER = ("x-amzn-requestid", "")
STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}
_ERRORS = {
    "rate_limit": ("ThrottlingException", "Too many requests, please wait."),
    "auth": ("UnrecognizedClientException", "The security token is invalid."),
    "server": ("InternalServerException", "Internal server error"),
    "invalid_request": ("ValidationException", "Malformed input request."),
    "context_length": ("ValidationException", "Input is too long for requested model."),
    "not_found": ("ResourceNotFoundException", "Model {model} was not found."),
    "overloaded": ("ServiceUnavailableException", "Bedrock is unable to process your request."),
}


def read_request(body: Json) -> Transcript:
    specs = [tool["toolSpec"] for tool in _tools(body) if "toolSpec" in tool]
    tools = {string(spec, "name"): dig(spec, "inputSchema", "json") for spec in specs}
    choice = as_dict(dig(body, "toolConfig", "toolChoice"))
    forced = [string(choice, "tool", "name")] if "any" in choice or "tool" in choice else None
    messages = [_message(message) for message in dicts(body.get("messages"))]
    return Transcript(_text(body.get("system")), messages, list(tools), tools, forced)


def _tools(body: Json) -> list[Json]:
    return dicts(dig(body, "toolConfig", "tools"))


def _message(message: Json) -> Message:
    blocks = dicts(message.get("content"))
    results = [_text(dig(b, "toolResult", "content")) for b in blocks if "toolResult" in b]
    text = _text(blocks)
    role = "tool" if results and not text else string(message, "role")
    return Message(role, text, _tool_calls([b.get("toolUse") for b in blocks]), results)


def _text(blocks: object, separator: str = "\n") -> str:
    texts = (
        compact(block["json"])
        if "json" in block
        else string(block, "text")
        or string(block, "guardContent", "text", "text")
        or text_of(dig(block, "citationsContent", "content"), "")
        for block in dicts(blocks)
    )
    return separator.join(filter(None, texts))


def _tool_calls(uses: list[object]) -> list[ToolCall]:
    return [
        tool_call(string(use, "name"), use.get("input"), string(use, "toolUseId"))
        for use in dicts(uses)
        if use.get("type") != "server_tool_use"
    ]


def read_answer(events: list[Json]) -> Output:
    """No two kinds of event have the same fields, so their names are not needed."""
    blocks: list[Json] = []
    arguments: dict[int, str] = defaultdict(str)
    started: dict[int, Json] = {}
    last: Json = {}
    for event in events:
        blocks += dicts(dig(event, "output", "message", "content") or event.get("delta"))
        index = count(event, "contentBlockIndex")
        arguments[index] += string(event, "delta", "toolUse", "input")
        if use := as_dict(dig(event, "start", "toolUse")):
            started[index] = use
        last = event if "usage" in event else last
    uses: list[object] = [use | {"input": arguments[index]} for index, use in started.items()]
    uses = uses or [block["toolUse"] for block in blocks if dig(block, "toolUse", "name")]
    usage = as_dict(last.get("usage"))
    used = tokens(usage, "Tokens")
    for_an_hour = [each for each in dicts(usage.get("cacheDetails")) if each.get("ttl") == "1h"]
    units = {"cache_write_1h_tokens": sum(count(each, "inputTokens") for each in for_an_hour)}
    tier = {
        "service_tier": string(last, "serviceTier", "type"),
        "latency": string(last, "performanceConfig", "latency"),
    }
    return Output(_text(blocks, ""), _tool_calls(uses), used, charges=[Charge(used, units, tier)])


def tokens(counts: Json, suffix: str) -> TokenUsage:
    """Bedrock's input count leaves out what was cached. The names end in `suffix`."""
    read, written = (count(counts, f"cache{way}Input{suffix}") for way in ("Read", "Write"))
    return TokenUsage(
        count(counts, f"input{suffix}") + read + written,
        count(counts, f"output{suffix}"),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )


def counts(usage: TokenUsage, suffix: str) -> dict[str, int]:
    """The reverse of `tokens`."""
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    cached = {"cacheReadInput": read, "cacheWriteInput": written} if read or written else {}
    named = {"input": usage.prompt_tokens - read - written, "output": usage.completion_tokens}
    return {name + suffix: number for name, number in (named | cached).items()}


def _has_price(body: Json) -> bool:
    """Guardrails and Bedrock's own tools have fees that the answer does not show."""
    return not (body.get("guardrailConfig") or any("systemTool" in tool for tool in _tools(body)))


def _write_whole(reply: Generation) -> Json:
    content: list[Json] = []
    if reply.thinking:
        thought = {"text": "".join(reply.thinking), "signature": SIGNATURE}
        content.append({"reasoningContent": {"reasoningText": thought}})
    if reply.has_text_block:
        content.append({"text": "".join(reply.words)})
    for call in reply.tool_calls:
        use = {"toolUseId": call.id, "name": call.name, "input": call.parsed()}
        content.append({"toolUse": use})
    message = {"role": "assistant", "content": content}
    return {"output": {"message": message}, **_stop(reply), **_metadata(reply)}


def _write_stream(reply: Generation) -> Iterator[Json]:
    """Each event under its name, as boto3 gives it."""
    yield {"messageStart": {"role": "assistant"}}
    for index, (start, deltas) in enumerate(_blocks(reply)):
        place = {"contentBlockIndex": index}
        if start:
            yield {"contentBlockStart": {**place, "start": start}}
        for delta in deltas:
            event = {"contentBlockDelta": {**place, "delta": delta}}
            yield Chunk(event) if isinstance(delta, Chunk) else event
        yield {"contentBlockStop": place}
    yield {"messageStop": _stop(reply)}
    yield {"metadata": _metadata(reply)}


def _blocks(reply: Generation) -> Iterator[tuple[Json | None, list[Json]]]:
    """Each block's deltas. Only a tool call has a start."""
    if reply.thinking:
        thoughts = [Chunk(reasoningContent={"text": piece}) for piece in reply.thinking]
        yield None, [*thoughts, {"reasoningContent": {"signature": SIGNATURE}}]
    if reply.has_text_block:
        yield None, [Chunk(text=piece) for piece in reply.words or [""]]
    for call in reply.tool_calls:
        deltas: list[Json] = [Chunk(toolUse={"input": piece}) for piece in call.pieces]
        yield {"toolUse": {"toolUseId": call.id, "name": call.name}}, deltas


def _stop(reply: Generation) -> Json:
    return {"stopReason": STOP_REASONS.get(reply.ending, "content_filtered")}


def _metadata(reply: Generation) -> Json:
    usage = counts(reply.usage, "Tokens") | {"totalTokens": reply.usage.total_tokens}
    return {"usage": usage, "metrics": {"latencyMs": 0}}


def _data_and_name(event: Json) -> tuple[Json, str]:
    [(name, data)] = event.items()
    return data, name


def write_error(error: Rejection) -> tuple[int, dict[str, str], Json]:
    name, message = _ERRORS[error.kind]
    status = 403 if error.kind == "auth" else error.status
    return status, {"x-amzn-errortype": name}, {"message": error.worded(message)}


bedrock_api = partial(Api, "bedrock", write_error=write_error, id_header=ID_HEADER, seller="aws")
# It shares its path with the count of a Claude request, so only the body tells them apart.
COUNT = bedrock_api(
    "count_tokens",
    f"{MODEL}/count-tokens",
    ("input",),
    lambda body: read_request(as_dict(dig(body, "input", "converse"))),
    read_answer,
    has("inputTokens"),
    write_count=lambda n: {"inputTokens": n},
)
APIS = (
    bedrock_api(
        "converse",
        f"{MODEL}/converse(?:-stream)?",
        ("messages", "promptVariables"),
        read_request,
        read_answer,
        has("output", "stopReason"),
        has_ended=lambda events: all(any(map(has(key), events)) for key in ("stopReason", "usage")),
        has_price=_has_price,
        write_whole=_write_whole,
        write_stream=_write_stream,
        tool_id_prefix="tooluse_",
        framing=AWS,
        data_and_name=_data_and_name,
        stream_paths=("/converse-stream",),
    ),
)
