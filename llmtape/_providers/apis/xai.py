"""xAI's chat over gRPC, in the JSON form of its messages."""

from collections.abc import Iterator

from llmtape._providers.api import Api, CalledTool, Chunk, Generation, has
from llmtape._providers.apis import openai_chat
from llmtape._providers.lenient_json import Json, as_dict, count, dicts, dig, string
from llmtape._providers.transcript import Charge, Output, Transcript
from llmtape._providers.usage import TokenUsage

_OWN_TOOL = "TOOL_CALL_TYPE_CLIENT_SIDE_TOOL"  # xAI runs the others itself
_ASSISTANT = "ROLE_ASSISTANT"
_TICKS_IN_A_DOLLAR = 10**10
_REASONS = {"length": "REASON_MAX_LEN", "tool_calls": "REASON_TOOL_CALLS"}


def _read_request(body: Json) -> Transcript:
    """It is OpenAI's, but for the names of its constants."""
    messages = [
        message | {"role": string(message, "role").removeprefix("ROLE_").lower()}
        for message in dicts(body.get("messages"))
    ]
    mode = string(body, "tool_choice", "mode").removeprefix("TOOL_MODE_").lower()
    choice = mode or {"function": {"name": dig(body, "tool_choice", "function_name")}}
    tools = [tool for tool in dicts(body.get("tools")) if "function" in tool]
    return openai_chat.read_request({"messages": messages, "tools": tools, "tool_choice": choice})


def _read_answer(events: list[Json]) -> Output:
    pieces = [
        (count(each, "index"), as_dict(each.get("message") or each.get("delta")))
        for each in _outputs(events)
    ]
    said = [(index, piece) for index, piece in pieces if piece.get("role") != "ROLE_TOOL"]
    calls = [(index, call) for index, piece in said for call in dicts(piece.get("tool_calls"))]
    # Once xAI runs tools, the outputs are its steps, and the last is the answer. Else, choices.
    has_steps = any(call.get("type", _OWN_TOOL) != _OWN_TOOL for _, call in calls)
    last = max(index for index, _ in said) if has_steps else 0
    own = [
        call for index, call in calls if index <= last and call.get("type", _OWN_TOOL) == _OWN_TOOL
    ]
    usage: Json = next((event["usage"] for event in reversed(events) if event.get("usage")), {})
    used = TokenUsage(
        count(usage, "prompt_tokens"),
        count(usage, "completion_tokens") + count(usage, "reasoning_tokens"),
        count(usage, "total_tokens"),
        cache_read_tokens=count(usage, "cached_prompt_text_tokens"),
    )
    ticks = str(dig(usage, "cost_in_usd_ticks"))
    dollars = int(ticks) / _TICKS_IN_A_DOLLAR if ticks.isdecimal() else None
    units = {"xai_tools": int(has_steps or count(usage, "num_sources_used"))}
    return Output(
        "".join(string(piece, "content") for index, piece in said if index == last),
        openai_chat.tool_calls([{"tool_calls": own}]),
        used,
        string(events[-1], "model") if events else "",
        charges=[Charge(used, units, dollars=dollars)],
    )


def _outputs(events: list[Json]) -> list[Json]:
    return [output for event in events for output in dicts(event.get("outputs"))]


def _write_whole(reply: Generation) -> Json:
    message: Json = {"content": "".join(reply.words), "reasoning_content": "".join(reply.thinking)}
    message["tool_calls"] = list(map(_tool_call, reply.tool_calls))
    return _response(reply, "message", message, is_last=True)


def _write_stream(reply: Generation) -> Iterator[Json]:
    deltas: list[Json] = [{"reasoning_content": piece} for piece in reply.thinking]
    deltas += [{"content": piece} for piece in reply.words]
    deltas += [{"tool_calls": [_tool_call(call)]} for call in reply.tool_calls]  # each one whole
    yield from (Chunk(_response(reply, "delta", delta, is_last=False)) for delta in deltas)
    yield _response(reply, "delta", {}, is_last=True)


def _tool_call(call: CalledTool) -> Json:
    kind = {"type": _OWN_TOOL, "status": "TOOL_CALL_STATUS_COMPLETED"}
    return openai_chat.write_tool_call(call, call.text) | kind


def _response(reply: Generation, field: str, said: Json, is_last: bool) -> Json:
    output: Json = {field: said | {"role": _ASSISTANT}}
    response: Json = {"id": reply.id, "model": reply.model}
    if is_last:
        output["finish_reason"] = _REASONS.get(reply.ending, "REASON_STOP")
        response["usage"] = {
            "prompt_tokens": reply.usage.prompt_tokens,
            "cached_prompt_text_tokens": reply.usage.cache_read_tokens,
            "completion_tokens": reply.usage.completion_tokens - reply.thinking_tokens,
            "reasoning_tokens": reply.thinking_tokens,
            "total_tokens": reply.usage.total_tokens,
        }
    choices = range(count(reply.request, "n") or 1)
    return response | {"outputs": [output | {"index": index} for index in choices]}


APIS = (
    Api(
        "xai",
        "chat",
        r"/xai_api\.Chat/GetCompletion(?:Chunk)?",
        ("messages",),
        _read_request,
        _read_answer,
        is_answer=has("outputs"),
        has_ended=lambda events: any(map(has("finish_reason"), _outputs(events))),
        write_error=openai_chat.APIS[0].write_error,
        seller="x-ai",
        write_whole=_write_whole,
        write_stream=_write_stream,
        stream_paths=("Chunk",),
    ),
)
