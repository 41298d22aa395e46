"""An answer that is recorded or scripted, made late, cut off or spoiled by an override."""

import json
from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace

from llmtape._errors import ScriptError
from llmtape._http.messages import Answer
from llmtape._providers.api import Api
from llmtape._providers.lenient_json import loads
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.transcript import Output, ToolCall
from llmtape._script.content import Content
from llmtape._script.render import render_fixed
from llmtape._script.replies import Reply, ScriptedError
from llmtape._tape.overrides import http_answer

NUMBER = 500  # for ids that differ from those of a script


def bent(answer: Answer, reply: Reply, call: ParsedCall) -> Answer:
    does = reply.does
    if isinstance(does, ScriptedError):
        if not (spoiled := with_fault(does.kind, call, answer)):
            raise ScriptError(f'error("{does.kind}") does not fit the answer to {call.path}.')
        answer = spoiled
    elif isinstance(does, Content) and does.cut_after is not None:
        answer = _cut(answer, does.cut_after, call.api)
    return replace(answer, delay=answer.delay + reply.delay)


def with_fault(fault: str, call: ParsedCall, answer: Answer) -> Answer | None:
    """What comes in place of a good answer. None if that fault can't happen to it."""
    api = call.api
    if fault in ("rate_limit", "outage", "timeout"):
        error = Reply(ScriptedError("server" if fault == "outage" else fault, retry=True))
        is_known = api and api.write_error and api.is_scriptable
        return render_fixed(error, call, NUMBER, None) if is_known else http_answer(error)
    if call.kind.is_plain_http:
        return None
    if fault == "cut":
        return replace(answer, content=_first_half(answer, api), cut=True, pace=None, retry=True)
    if not (api and api.write_whole) or api.write_loaded(call.request):
        return None
    for content in _spoiled(fault, api.read_answer(api.events(answer)), api):
        with suppress(ScriptError):  # The API has no way to send that.
            return render_fixed(Reply(content), call, NUMBER, None)
    return None


def _spoiled(fault: str, output: Output, api: Api) -> list[Content]:
    """The forms that it may take, the most faithful first."""
    if fault in ("refusal", "empty"):
        return [Content(finish_reason="content_filter" if fault == "refusal" else "stop")]
    ending = Content(finish_reason="length" if fault == "length" else "stop")
    if not output.tool_calls:
        fits = output.text if fault == "length" else isinstance(loads(output.text), dict | list)
        return [replace(ending, text=_half(output.text))] if fits else []
    *whole, last = output.tool_calls
    endings = [[replace(last, arguments=_half(_text_of(last)))]]
    if fault == "length" and api.has_only_whole_tool_calls:
        endings = [[]]
    elif fault == "length" and isinstance(fields := last.arguments, dict):
        endings.append([replace(last, arguments=dict([*fields.items()][: len(fields) // 2]))])
    return [replace(ending, text=output.text, tool_calls=(*whole, *each)) for each in endings]


def _half(text: str) -> str:
    return text[: (len(text) + 1) // 2]


def _text_of(call: ToolCall) -> str:
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def _first_half(answer: Answer, api: Api | None) -> bytes:
    """Of a stream, the events that bring half of what it says. Many others only frame that."""
    if not answer.framing.is_stream:
        return answer.content[: len(answer.content) // 2]
    events = answer.framing.split(answer.content)

    def said(count: int) -> int:
        content = b"".join(events[:count])
        output = api and api.read_answer(api.events(replace(answer, content=content)))
        return len(output.text + "".join(map(_text_of, output.tool_calls))) if output else count

    return b"".join(events[: bisect_left(range(len(events) - 1), said(len(events)) / 2, key=said)])


def _cut(answer: Answer, pieces: int, api: Api | None) -> Answer:
    """After that many events which add to the text or to a tool call."""
    if not answer.framing.is_stream:
        return Answer(failure="connection")
    events, kept, said = answer.framing.split(answer.content), b"", None
    so_far = b""
    for event in events:
        so_far += event
        output = api and api.read_answer(api.events(replace(answer, content=so_far)))
        now = (output.text, output.tool_calls) if output else so_far
        if now != (said or ("", [])):
            if not pieces:
                break
            pieces, said, kept = pieces - 1, now, so_far
        elif said is None:  # The events that open the stream come in any case.
            kept = so_far
    return replace(answer, content=kept, cut=True)
