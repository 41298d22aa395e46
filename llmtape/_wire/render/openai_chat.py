"""OpenAI's chat completions."""

from collections.abc import Iterator

from llmtape._wire.read.loose import count, dig
from llmtape._wire.render.generation import CREATED, Chunk, Generation, Json


def whole(reply: Generation) -> Json:
    message: Json = {
        "role": "assistant",
        "content": "".join(reply.text) or _no_text(reply),
        "refusal": "".join(reply.refusal) or None,
        "annotations": [],
    }
    if reply.thinking:
        # OpenAI shows no thinking here. This is the field that compatible hosts use.
        message["reasoning_content"] = "".join(reply.thinking)
    if reply.tool_calls:
        message["tool_calls"] = [
            _tool_call(reply, index, call.text) for index, call in enumerate(reply.tool_calls)
        ]
    return {
        **_head(reply, "chat.completion"),
        "choices": _choices(reply, {"message": message}, _finish_reason(reply)),
        "usage": _usage(reply),
    }


def stream(reply: Generation) -> Iterator[Json]:
    head = _head(reply, "chat.completion.chunk")
    include_usage = dig(reply.request, "stream_options", "include_usage")
    if include_usage:
        head["usage"] = None

    def events(delta: Json, finish_reason: str | None = None) -> list[Json]:
        choices = _choices(reply, {"delta": delta}, finish_reason)
        return [{**head, "choices": [choice]} for choice in choices]

    yield from events({"role": "assistant", "content": _no_text(reply), "refusal": None})
    texts = {"reasoning_content": reply.thinking, "content": reply.text, "refusal": reply.refusal}
    for key, pieces in texts.items():
        for piece in pieces:
            yield from map(Chunk, events({key: piece}))
    for index, call in enumerate(reply.tool_calls):
        yield from events({"tool_calls": [{"index": index, **_tool_call(reply, index, "")}]})
        for piece in call.pieces:
            fragment = {"index": index, "function": {"arguments": piece}}
            yield from map(Chunk, events({"tool_calls": [fragment]}))
    yield from events({}, _finish_reason(reply))
    if include_usage:
        yield {**head, "choices": [], "usage": _usage(reply)}


def _head(reply: Generation, kind: str) -> Json:
    return {
        "id": f"chatcmpl-{reply.id}",
        "object": kind,
        "created": CREATED,
        "model": reply.model,
        "service_tier": "default",
        "system_fingerprint": "fp_llmtape",
    }


def _choices(reply: Generation, content: Json, finish_reason: str | None) -> list[Json]:
    return [
        {"index": index, **content, "logprobs": None, "finish_reason": finish_reason}
        for index in range(count(reply.request, "n") or 1)
    ]


def _no_text(reply: Generation) -> str | None:
    return None if (reply.tool_calls or reply.refusal) and not reply.text else ""


def _tool_call(reply: Generation, index: int, arguments: str) -> Json:
    return {
        "id": reply.tool_call_id("call_", index),
        "type": "function",
        "function": {"name": reply.tool_calls[index].name, "arguments": arguments},
    }


def _finish_reason(reply: Generation) -> str:
    return (
        "tool_calls" if reply.tool_calls and reply.finish_reason == "stop" else reply.finish_reason
    )


def _usage(reply: Generation) -> Json:
    return {
        "prompt_tokens": reply.usage.prompt_tokens,
        "completion_tokens": reply.usage.completion_tokens,
        "total_tokens": reply.usage.total_tokens,
        "prompt_tokens_details": {
            "cached_tokens": reply.usage.cache_read_tokens,
            "audio_tokens": 0,
        },
        "completion_tokens_details": {
            "reasoning_tokens": reply.thinking_tokens,
            "audio_tokens": 0,
            "accepted_prediction_tokens": 0,
            "rejected_prediction_tokens": 0,
        },
    }
