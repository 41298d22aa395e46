"""Whether an answer is whole. Each API says what that looks like, and all else is a failure."""

import re
from dataclasses import replace
from enum import IntEnum

from llmtape._http.framing import AWS, SSE, Event
from llmtape._http.messages import Answer
from llmtape._providers.api import Api, framing_of
from llmtape._providers.errors import error_in, is_download
from llmtape._providers.lenient_json import dicts, dig, loads

# For a stream that no `Api` describes: the ends that are usual.
_USUAL_END = re.compile(
    r'"(?:finish|stop)_?[rR]eason": ?"\w|"(?:done|status)": ?(?:true|"success")'
    r'|"(?:\w+\.(?:completed?|incomplete)|(?:transcript\.text|speech\.audio)\.done)"'
)


class Completeness(IntEnum):
    """An answer never takes the place of a better one."""

    NO_ANSWER = 0  # not saved: a temporary error, a proxy's page, a stream that stops early
    FAILURE = 1  # saved, and asked for again in a later run
    DOUBTFUL = 2  # kept for good, though nothing proves it whole
    WHOLE = 3


def completeness(answer: Answer, api: Api | None, method: str, path: str) -> Completeness:
    answer = replace(answer, is_file=is_download(method, path, answer))
    if error := error_in(answer, api):
        return Completeness.NO_ANSWER if error.is_temporary else Completeness.FAILURE
    if answer.status >= 300:
        # It may lead to a sign-in page. But a 303 leads to the result of work that is paid for,
        # and a poll may move on to a result too.
        is_result = answer.status == 303 or method == "GET"
        return Completeness.DOUBTFUL if is_result else Completeness.FAILURE
    if answer.is_file or (answer.status == 204 and not api):
        return Completeness.WHOLE
    if answer.left:  # A feed has no last event, but one that gave none was left too early.
        has_events = any(event.data for event in answer.framing.events(answer.content))
        return Completeness.WHOLE if has_events else Completeness.DOUBTFUL
    return (_of_stream if framing_of(answer).is_stream else _of_body)(answer, api)


def by_status(answer: Answer) -> Completeness:
    """For a service. Its 404 is an answer like any other, and so is whatever its body says."""
    if answer.failure or answer.cut or answer.status == 429 or answer.status >= 500:
        return Completeness.NO_ANSWER
    return Completeness.FAILURE if answer.status in (401, 403) else Completeness.WHOLE


def _of_body(answer: Answer, api: Api | None) -> Completeness:
    start = answer.content.lstrip()[:1]
    if not start:
        return Completeness.NO_ANSWER if api else Completeness.DOUBTFUL
    if start == b"<" and (api or answer.media_type == "text/html"):
        return Completeness.NO_ANSWER
    body = loads(answer.content) or loads(answer.content.decode(errors="replace"))
    if body is None and start in b"{[" and (api or answer.media_type.endswith("json")):
        return Completeness.NO_ANSWER
    if api is None:
        is_failed_job = dig(body, "error") or dig(body, "status") == "failed"
        return Completeness.DOUBTFUL if is_failed_job else Completeness.WHOLE
    # Gemini can send a stream's events as one list.
    is_whole = api.is_finished(dicts(body)) if type(body) is list else api.is_answer(body)
    return Completeness.WHOLE if is_whole else Completeness.FAILURE


def _of_stream(answer: Answer, api: Api | None) -> Completeness:
    framing = framing_of(answer)
    events = framing.events(answer.content)
    said = [event.data for event in events if event.data]
    if not said or _is_torn(events[-1], is_frame=framing is AWS):
        return Completeness.NO_ANSWER
    if api is None:
        has_end = any(map(_USUAL_END.search, reversed(said)))
        return Completeness.WHOLE if has_end else Completeness.DOUBTFUL
    parsed = api.events(answer)
    marks = [api.is_finished(parsed)]
    if api.last_event and framing is SSE:
        # One mark is not proof: gateways add [DONE] to any stream, and some servers lack either.
        marks.append(api.last_event in map(str.strip, said))
    if not (parsed and any(marks)):
        return Completeness.NO_ANSWER
    # SDKs drop an event that no blank line follows.
    is_open = framing is SSE and framing.split(events[-1].raw + b".")[-1] != b"."
    is_dropped = is_open and events[-1].data and events[-1].data != api.last_event
    return Completeness.WHOLE if all(marks) and not is_dropped else Completeness.DOUBTFUL


def _is_torn(last: Event, is_frame: bool) -> bool:
    """Whether the stream stops inside this event."""
    if is_frame or last.data is None:
        return is_frame and last.data is None
    return last.data.startswith("{") and not last.raw.endswith(b"\n") and loads(last.data) is None
