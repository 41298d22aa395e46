"""Gemini's generateContent."""

from collections.abc import Iterator

from llmtape._wire.read.gemini import field
from llmtape._wire.render.generation import SIGNATURE, Chunk, Generation, Json

_FINISH_REASONS = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}


def whole(reply: Generation) -> Json:
    groups = _parts(reply, _joined(reply.thinking), _joined(reply.text or reply.refusal))
    return _response(reply, [part for group in groups for part in group], last=True)


def stream(reply: Generation) -> Iterator[Json]:
    groups = _parts(reply, reply.thinking, reply.text or reply.refusal)
    for number, parts in enumerate(groups, 1):
        # There is no closing event: the last piece brings the finish reason.
        yield Chunk(_response(reply, parts, last=number == len(groups) and reply.cut_after is None))


def _joined(pieces: list[str]) -> list[str]:
    return ["".join(pieces)] if pieces else []


def _parts(reply: Generation, thinking: list[str], text: list[str]) -> list[list[Json]]:
    """The parts, grouped as a stream sends them: tool calls arrive whole and together."""
    answer: list[list[Json]] = [[{"text": piece}] for piece in text]
    calls: list[Json] = [
        {
            "functionCall": {
                "name": call.name,
                "args": call.parsed(),
                "id": reply.tool_call_id("call_", index),
            }
        }
        for index, call in enumerate(reply.tool_calls)
    ]
    if calls or not answer:
        answer.append(calls or [{"text": ""}])
    if thinking:
        (calls or answer[0])[0]["thoughtSignature"] = SIGNATURE
    return [*([{"text": piece, "thought": True}] for piece in thinking), *answer]


def _response(reply: Generation, parts: list[Json], last: bool) -> Json:
    candidate: Json = {"content": {"parts": parts, "role": "model"}}
    if last:
        refused = reply.refusal and reply.finish_reason == "stop"
        candidate["finishReason"] = "SAFETY" if refused else _FINISH_REASONS[reply.finish_reason]
    wanted = field(reply.request, "generationConfig", "candidateCount") or 1
    return {
        "candidates": [{**candidate, "index": index} for index in range(wanted)],
        "usageMetadata": _usage(reply, last),
        "modelVersion": reply.model,
        "responseId": reply.id,
    }


def _usage(reply: Generation, last: bool) -> Json:
    usage = reply.usage
    counts = {
        "promptTokenCount": usage.prompt_tokens,
        "totalTokenCount": usage.total_tokens if last else usage.prompt_tokens,
        "promptTokensDetails": [{"modality": "TEXT", "tokenCount": usage.prompt_tokens}],
    }
    if usage.cache_read_tokens:
        counts["cachedContentTokenCount"] = usage.cache_read_tokens
    if last:
        counts["candidatesTokenCount"] = usage.completion_tokens - reply.thinking_tokens
    if last and reply.thinking_tokens:
        counts["thoughtsTokenCount"] = reply.thinking_tokens
    return counts
