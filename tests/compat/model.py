"""Turns of a model, in the format of whichever API asks. It shares no code with llmtape."""

import json
from typing import NamedTuple

from tests.support import answers, wire


class Use(NamedTuple):
    """A tool call."""

    name: str
    arguments: dict


WEATHER = Use("weather", {"city": "Oslo"})
RAIN = "It is raining in Oslo."


def response_for(turn):
    """For `provider.queue`. A turn is text, a `Use`, or a dict of structured output."""

    def respond(request):
        said = _structured(turn, request.json) if isinstance(turn, dict) else turn
        body, events = _numbered(_format_for(request.path)(said), request.number)
        if request.path.endswith("/invoke-with-response-stream"):
            return wire.raw(
                *map(wire.aws_chunk, events), content_type="application/vnd.amazon.eventstream"
            )
        if request.json.get("stream") or ":stream" in request.path:
            return wire.stream(*events)
        return wire.whole(body)

    return respond


def _numbered(value, number):
    """Give each answer ids of its own: LangGraph replaces a message whose id comes again."""
    return json.loads(json.dumps(value).replace('_1"', f'_{number}"'))


def _structured(value, body):
    """The arguments of the last tool on offer, or else JSON text."""
    if not body.get("tools"):
        return json.dumps(value)
    tool = body["tools"][-1]
    declared = tool.get("functionDeclarations") or [tool.get("function", tool)]
    return Use(declared[-1]["name"], value)


def _format_for(path):
    if path.endswith("/chat/completions"):
        return _chat
    if path.endswith("/responses"):
        return _responses
    return _gemini if path.endswith("enerateContent") else _messages


def _chat(turn):
    if isinstance(turn, str):
        return answers.chat(turn), answers.chat_events(turn)
    function = {"name": turn.name, "arguments": json.dumps(turn.arguments)}
    call = {"id": "made_up_1", "type": "function", "function": function}
    chunk = answers.chat_chunk(role="assistant", tool_calls=[{"index": 0, **call}])
    events = [chunk, answers.chat_chunk("tool_calls"), answers.DONE]
    return answers.chat(None, tool_calls=[call]), events


def _responses(turn):
    if isinstance(turn, str):
        return answers.response(turn), answers.response_events(turn)
    arguments = json.dumps(turn.arguments)
    item = {"type": "function_call", "id": "fc_1", "call_id": "made_up_1", "name": turn.name}
    whole_item = {**item, "arguments": arguments, "status": "completed"}
    final = {**answers.response(""), "output": [whole_item]}
    place = {"item_id": "fc_1", "output_index": 0}
    events = [
        {"type": "response.created", "response": {**final, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", **place, "item": {**item, "arguments": ""}},
        {"type": "response.function_call_arguments.delta", **place, "delta": arguments},
        {"type": "response.output_item.done", **place, "item": whole_item},
        {"type": "response.completed", "response": final},
    ]
    return final, [{**event, "sequence_number": number} for number, event in enumerate(events)]


def _messages(turn):
    if isinstance(turn, str):
        return answers.message(turn), answers.message_events(turn)
    block = {"type": "tool_use", "id": "made_up_1", "name": turn.name, "input": turn.arguments}
    delta = {"type": "input_json_delta", "partial_json": json.dumps(turn.arguments)}
    events = answers.block_events(0, {**block, "input": {}}, [delta])
    body = answers.message("", content=[block], stop_reason="tool_use")
    return body, answers.events_around(events, "tool_use")


def _gemini(turn):
    """Gemini's calls have no id, so frameworks make one up in each run."""
    if isinstance(turn, str):
        return answers.generated(turn), answers.generated_events(turn)
    part = {"functionCall": {"name": turn.name, "args": turn.arguments}}
    body = answers.candidate(part, finishReason="STOP")
    return body, [body]
