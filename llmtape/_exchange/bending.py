"""An answer that is recorded or scripted, made late or cut off by an override."""

from dataclasses import replace

from llmtape._http.messages import Answer
from llmtape._providers.api import Api
from llmtape._script.content import Content
from llmtape._script.replies import Reply


def bent(answer: Answer, reply: Reply, api: Api | None) -> Answer:
    assert isinstance(reply.does, Content)
    if reply.does.cut_after is not None:
        answer = _cut(answer, reply.does.cut_after, api)
    return replace(answer, delay=answer.delay + reply.delay)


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
