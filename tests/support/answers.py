"""Bodies and stream events in each provider's format, around a given text."""

import re

DONE = "data: [DONE]\n\n"


def words(text):
    return re.findall(r"\s*\S+\s*", text)


def chat(text, **message):
    message = {"role": "assistant", "content": text, **message}
    finish = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "gpt-test",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 3, "completion_tokens": 5, "total_tokens": 8},
    }


def chat_chunk(finish_reason=None, **delta):
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "gpt-test",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
    }


def chat_events(text):
    first, *rest = words(text)
    chunks = [chat_chunk(content=word) for word in rest]
    return [chat_chunk(role="assistant", content=first), *chunks, chat_chunk("stop"), DONE]


def response(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed"}
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": "gpt-test",
        "status": "completed",
        "output": [{**item, "content": [part]}],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {"input_tokens": 3, "output_tokens": 5, "total_tokens": 8},
    }


def response_events(text):
    final = response(text)
    item = final["output"][0]
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    empty = {**item["content"][0], "text": ""}
    events = [
        {"type": "response.created", "response": {**final, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **place, "part": empty},
        *(
            {"type": "response.output_text.delta", **place, "delta": word, "logprobs": []}
            for word in words(text)
        ),
        {"type": "response.output_text.done", **place, "text": text, "logprobs": []},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": final},
    ]
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def message(text, **fields):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-test",
        "content": [{"type": "text", "text": text}],
        "stop_reason": "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 3, "output_tokens": 5},
        **fields,
    }


def block_events(index, block, deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": block},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def events_around(blocks, stop_reason="end_turn"):
    ending = {"stop_reason": stop_reason, "stop_sequence": None}
    return [
        {"type": "message_start", "message": message("", content=[], stop_reason=None)},
        *blocks,
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def message_events(text):
    deltas = [{"type": "text_delta", "text": word} for word in words(text)]
    return events_around(block_events(0, {"type": "text", "text": ""}, deltas))


def candidate(*parts, **fields):
    return {
        "candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}],
        "usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 5, "totalTokenCount": 8},
        "modelVersion": "gemini-test",
    }


def generated(text):
    return candidate({"text": text}, finishReason="STOP")


def generated_events(text):
    *first, last = words(text)
    return [*(candidate({"text": word}) for word in first), generated(last)]


def interaction(text):
    step = {"type": "model_output", "content": [{"type": "text", "text": text}]}
    return {"id": "int_1", "status": "completed", "model": "gemini-test", "steps": [step]}


def interaction_events(text):
    deltas = [{"type": "text", "text": word} for word in words(text)]
    return [
        {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
        *({"event_type": "step.delta", "index": 0, "delta": delta} for delta in deltas),
        {"event_type": "step.stop", "index": 0},
        DONE,
    ]
