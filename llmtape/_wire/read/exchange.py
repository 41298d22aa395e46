"""Picks the reader for an API."""

from llmtape._http import sse
from llmtape._http.answer import Answer
from llmtape._wire import endpoints, eventstream
from llmtape._wire.endpoints import Endpoint
from llmtape._wire.read import anthropic, gemini, openai_chat, openai_responses
from llmtape._wire.read.errors import error_kind, stream_error_kind
from llmtape._wire.read.loose import Json, dicts, loads
from llmtape._wire.terms import Output, Transcript

_READERS = {
    endpoints.CHAT: (openai_chat.request, openai_chat.response),
    endpoints.COMPLETIONS: (openai_chat.plain_request, openai_chat.response),
    endpoints.EMBEDDINGS: (openai_chat.plain_request, openai_chat.response),
    endpoints.RESPONSES: (openai_responses.request, openai_responses.response),
    endpoints.RESPONSES_COUNT: (openai_responses.request, openai_responses.response),
    endpoints.MESSAGES: (anthropic.request, anthropic.response),
    endpoints.MESSAGES_COUNT: (anthropic.request, anthropic.response),
    endpoints.GENERATE: (gemini.request, gemini.response),
    endpoints.GENERATE_COUNT: (gemini.request, gemini.response),
    endpoints.EMBED: (gemini.embed_request, gemini.response),
}


def read_request(endpoint: Endpoint | None, body: Json) -> Transcript:
    return _READERS[endpoint][0](body) if endpoint else Transcript()


def read_answer(endpoint: Endpoint | None, answer: Answer) -> Output:
    if answer.exception is not None:
        return Output(outcome="exception")
    if answer.failure:
        return Output(outcome=answer.failure)
    if answer.status >= 400:
        return Output(outcome=error_kind(answer.status, answer.content.decode(errors="replace")))
    events = _events(answer)
    output = _READERS[endpoint][1](events) if endpoint else Output()
    if answer.cut:
        output.outcome = "connection"
    elif endpoint:
        output.outcome = stream_error_kind(events) or "success"
    return output


def _events(answer: Answer) -> list[Json]:
    """A stream's events. A whole response reads as a stream of one."""
    if answer.is_event_stream:
        return dicts([loads(event.data or "") for event in sse.parse(answer.content)])
    if answer.headers.get("content-type") == eventstream.CONTENT_TYPE:
        return dicts([loads(data) for data in eventstream.unframe(answer.content)])
    return dicts(loads(answer.content))
