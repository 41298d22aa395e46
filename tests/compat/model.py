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
    """For `provider.queue`. A turn is text, a `Use`, a list of them, or structured output."""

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
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for id, name, given in _calls(turn)
    ]
    indexed = [{"index": index, **call} for index, call in enumerate(calls)]
    chunk = answers.chat_chunk(role="assistant", tool_calls=indexed)
    events = [chunk, answers.chat_chunk("tool_calls"), answers.DONE]
    return answers.chat(None, tool_calls=calls), events


def _calls(turn):
    uses = turn if isinstance(turn, list) else [turn]
    return [(f"made_up{'_too' * place}_1", *use) for place, use in enumerate(uses)]


def _responses(turn):
    if isinstance(turn, str):
        return answers.response(turn), answers.response_events(turn)
    items, events = [], []
    for index, (id, name, given) in enumerate(_calls(turn)):
        arguments = json.dumps(given)
        item = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name}
        items.append({**item, "arguments": arguments, "status": "completed"})
        place = {"item_id": item["id"], "output_index": index}
        events += [
            {"type": "response.output_item.added", **place, "item": {**item, "arguments": ""}},
            {"type": "response.function_call_arguments.delta", **place, "delta": arguments},
            {"type": "response.output_item.done", **place, "item": items[-1]},
        ]
    final = {**answers.response(""), "output": items}
    events = [
        {"type": "response.created", "response": {**final, "status": "in_progress", "output": []}},
        *events,
        {"type": "response.completed", "response": final},
    ]
    return final, [{**event, "sequence_number": number} for number, event in enumerate(events)]


def _messages(turn):
    if isinstance(turn, str):
        return answers.message(turn), answers.message_events(turn)
    blocks, events = [], []
    for index, (id, name, given) in enumerate(_calls(turn)):
        blocks.append({"type": "tool_use", "id": id, "name": name, "input": given})
        delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
        events += answers.block_events(index, {**blocks[-1], "input": {}}, [delta])
    body = answers.message("", content=blocks, stop_reason="tool_use")
    return body, answers.events_around(events, "tool_use")


def _gemini(turn):
    """Gemini's calls have no id, so frameworks make one up in each run."""
    if isinstance(turn, str):
        return answers.generated(turn), answers.generated_events(turn)
    parts = [{"functionCall": {"name": name, "args": given}} for _, name, given in _calls(turn)]
    body = answers.candidate(*parts, finishReason="STOP")
    return body, [body]
