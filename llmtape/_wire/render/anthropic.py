"""Anthropic's messages."""

from collections.abc import Iterator

from llmtape._wire.render.generation import SIGNATURE, Chunk, Generation, Json

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}


def whole(reply: Generation) -> Json:
    content: list[Json] = []
    if reply.thinking:
        thinking = "".join(reply.thinking)
        content.append({"type": "thinking", "thinking": thinking, "signature": SIGNATURE})
    if text := "".join(reply.text or reply.refusal):
        content.append({"type": "text", "text": text})
    if not (content or reply.tool_calls):
        content.append({"type": "text", "text": ""})
    for index, call in enumerate(reply.tool_calls):
        content.append({**_tool_use(reply, index), "input": call.parsed()})
    return {**_started(reply), "content": content, **_stop(reply), "usage": _full_usage(reply)}


def stream(reply: Generation) -> Iterator[Json]:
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
    if reply.text or reply.refusal or not (reply.thinking or reply.tool_calls):
        yield (
            {"type": "text", "text": ""},
            _deltas("text_delta", "text", reply.text or reply.refusal),
        )
    for index, call in enumerate(reply.tool_calls):
        opening: Json = {"type": "input_json_delta", "partial_json": ""}
        deltas = _deltas("input_json_delta", "partial_json", call.pieces)
        yield _tool_use(reply, index), [opening, *deltas]


def _deltas(kind: str, key: str, pieces: list[str]) -> list[Json]:
    return [Chunk({"type": kind, key: piece}) for piece in pieces]


def _tool_use(reply: Generation, index: int) -> Json:
    return {
        "type": "tool_use",
        "id": reply.tool_call_id("toolu_", index),
        "name": reply.tool_calls[index].name,
        "input": {},
    }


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
    reason = _STOP_REASONS[reply.finish_reason]
    if reason == "end_turn" and reply.refusal:
        reason = "refusal"
    elif reason == "end_turn" and reply.tool_calls:
        reason = "tool_use"
    return {"stop_reason": reason, "stop_sequence": None}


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
