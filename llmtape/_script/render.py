"""Turns one reply into the answer to one call."""

import inspect
from collections.abc import Awaitable
from dataclasses import replace

from llmtape._errors import ScriptError, TapeUnsupportedError
from llmtape._http.answer import Answer
from llmtape._script.content import Content
from llmtape._script.fit import fit
from llmtape._script.replies import Fault, Reply, as_reply
from llmtape._wire import endpoints, estimate
from llmtape._wire.call import Call
from llmtape._wire.render.answers import generated, json_answer
from llmtape._wire.render.embeddings import embedded
from llmtape._wire.render.errors import failed
from llmtape._wire.render.token_counts import counted
from llmtape._wire.usage import TokenUsage

AUTOMATIC = Reply(Content())
"""Answers an embedding or a token count from its input alone."""


def purpose(call: Call) -> str:
    """One of "generate", "embed" and "count". Any other call is refused."""
    endpoint = _endpoint(call)
    if endpoint in (endpoints.EMBEDDINGS, endpoints.EMBED):
        return "embed"
    return "count" if endpoint.name == "count_tokens" else "generate"


def render(
    reply: Reply, call: Call, number: int, timeout: float | None
) -> Answer | Awaitable[Answer]:
    """`number` makes the ids differ. The result is awaitable only for an async reply function."""
    does = reply.does
    if timeout is not None and reply.delay > timeout:
        return Answer(failure="timeout", retry=isinstance(does, Fault) and does.retry)
    # A script starts again with each tape, so the length of the conversation is in the id too.
    id = f"tape{number:03}{len(call._transcript.messages):03}"
    if isinstance(does, Content):
        answer = _success(does, call, id)
    elif isinstance(does, Fault):
        answer = failed(does.kind, does.retry_after, _endpoint(call), call, id)
        answer.retry = does.retry
    elif isinstance(does, BaseException):
        answer = Answer(exception=does)
    else:
        try:
            result = does(call)
        except Exception as exception:
            result = exception
        if inspect.isawaitable(result):
            return _render_later(result, reply, call, number, timeout)
        return render(_returned(result, reply), call, number, timeout)
    answer.delay = reply.delay
    return answer


async def _render_later(
    pending: Awaitable[object], reply: Reply, call: Call, number: int, timeout: float | None
) -> Answer:
    try:
        result = await pending
    except Exception as exception:
        result = exception
    answer = render(_returned(result, reply), call, number, timeout)
    return answer if isinstance(answer, Answer) else await answer


def _returned(result: object, function: Reply) -> Reply:
    try:
        reply = as_reply(result)
    except ScriptError as error:
        raise ScriptError(f"The script's {function} returned a bad reply: {error}") from None
    if reply.when or reply.times:
        raise ScriptError(
            f"The script's {function} returned a reply with when or times. It answers one call: "
            "put them on the function, as in reply(function, times=2)."
        )
    return replace(reply, delay=reply.delay + function.delay)


def _success(content: Content, call: Call, id: str) -> Answer:
    wanted = purpose(call)
    if wanted == "generate":
        if content.embedding:
            raise ScriptError(f"An embedding can't answer a {call.endpoint} call.")
        generation = fit(content, call, id)
        answer = generated(generation, _endpoint(call), call)
        if content.cut_after is None:
            call._scripted_usage = generation.usage
        return answer
    usage = content.usage or TokenUsage(estimate.prompt_tokens(call._transcript))
    if wanted == "count":
        return json_answer(counted(call, usage.prompt_tokens), call, id)
    call._scripted_usage = usage
    return json_answer(embedded(call, content.embedding, usage.prompt_tokens), call, id)


def _endpoint(call: Call) -> endpoints.Endpoint:
    if call._api is None or call._api == endpoints.COMPLETIONS:
        raise TapeUnsupportedError(
            f"A script can't answer {call._method} {call._path}. Scripts answer chat completions, "
            "responses, messages, generate_content, embeddings and token counts. "
            "Record this call in a tape that has no script."
        )
    return call._api
