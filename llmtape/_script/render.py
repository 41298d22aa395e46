"""Turns one reply into the answer to one call."""

import inspect
import json
import re
from collections.abc import Awaitable
from dataclasses import replace
from typing import Any

from llmtape._errors import ScriptError, TapeUnsupportedError
from llmtape._http.messages import Answer
from llmtape._providers.api import Api, CalledTool, Embedding, Generation, Rejection
from llmtape._providers.apis.bedrock_invoke import INVOKE
from llmtape._providers.call import Call, parsed
from llmtape._providers.lenient_json import as_dict, dig
from llmtape._providers.parsed_call import ParsedCall
from llmtape._providers.transcript import ToolCall, estimate_prompt, estimate_tokens
from llmtape._providers.usage import TokenUsage
from llmtape._script.content import Content
from llmtape._script.replies import FAULT_KINDS, Reply, ScriptedError, as_reply
from llmtape._util import log

AUTOMATIC = Reply(Content())  # answers a call that generates nothing, from its input alone
# A word with the space before it. Long runs are cut, so JSON and Chinese come in pieces too.
_PIECE = re.compile(r"\s*\S{1,16}|\s+")
_WORD = re.compile(r"\w+")


def purpose(call: ParsedCall) -> str:
    """One of "generate", "embed", "count", "rerank" and "load". Any other call is refused."""
    api = _scriptable_api(call)
    if api.write_loaded(call.request):
        return "load"
    if api.write_ranking:
        return "rerank"
    return "embed" if api.write_embedding else "count" if api.write_count else "generate"


def render(
    reply: Reply, call: Call, number: int, timeout: float | None
) -> Answer | Awaitable[Answer]:
    """`number` makes the ids differ. The result is awaitable only for an async reply function."""
    is_late = timeout is not None and reply.delay > timeout
    if is_late or isinstance(reply.does, Content | ScriptedError | BaseException):
        return render_fixed(reply, parsed(call), number, timeout)
    try:
        result = reply.does(call)
    except Exception as exception:
        result = exception
    if inspect.isawaitable(result):
        return _render_later(result, reply, call, number, timeout)
    return render(_returned(result, reply), call, number, timeout)


def render_fixed(reply: Reply, call: ParsedCall, number: int, timeout: float | None) -> Answer:
    """For a reply that needs no function to run."""
    does = reply.does
    retry = isinstance(does, ScriptedError) and does.retry
    if timeout is not None and reply.delay > timeout:
        return Answer(failure="timeout", retry=retry)
    # A script starts again with each tape, so the length of the conversation is in the id too.
    id = f"tape{number:03}{len(call.transcript.messages):03}"
    if isinstance(does, Content):
        answer = _success(does, call, id)
    elif not isinstance(does, ScriptedError):
        assert isinstance(does, BaseException)
        answer = Answer(exception=does)
    elif does.kind in FAULT_KINDS:
        raise ScriptError(f'error("{does.kind}") is for `override`, and no reply of a script.')
    elif does.kind in ("timeout", "connection"):
        answer = Answer(failure="timeout" if does.kind == "timeout" else "connection")
    else:
        rejection = Rejection(does.kind, call.model, id, does.retry_after, does.message)
        answer = _scriptable_api(call).rejected(rejection)
    return replace(answer, delay=reply.delay, retry=retry)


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


def _scriptable_api(call: ParsedCall) -> Api:
    api = call.api
    if api and api.is_scriptable:
        return api
    if api is INVOKE:
        limit = "Scripts answer invoke only for Claude's messages, and Converse for every model."
    elif api and api.provider == "voyage":
        limit = "Scripts answer none of Voyage's calls."
    else:
        limit = (
            "Scripts answer chat, responses, messages, generate_content, Converse, Ollama's "
            "generate, Realtime, Gemini Live, embeddings, Cohere's rerank and token counts."
        )
    raise TapeUnsupportedError(
        f"A script can't answer {call.method} {call.path}. {limit} "
        "Record this call in a tape that has no script."
    )


def _success(content: Content, call: ParsedCall, id: str) -> Answer:
    api = _scriptable_api(call)
    if loaded := api.write_loaded(call.request):
        return api.json_answer(loaded, id)
    usage = content.usage or TokenUsage(estimate_prompt(call.transcript))
    if api.write_count:
        return api.json_answer(api.write_count(usage.prompt_tokens), id)
    if api.write_ranking:
        return api.json_answer(api.write_ranking(call.request, _scores(content, call)), id)
    if api.write_embedding:
        call.scripted_usage = usage
        return api.json_answer(api.write_embedding(_embedding(content, call, usage)), id)
    if content.embedding:
        raise ScriptError(f"An embedding can't answer a {api.name} call.")
    generation = _generation(content, call, id, api.tool_id_prefix)
    if content.cut_after is None:
        call.scripted_usage = generation.usage
    return api.generated(generation, call.wants_stream)


def _embedding(content: Content, call: ParsedCall, usage: TokenUsage) -> Embedding:
    texts, given = [message.text for message in call.transcript.messages], content.embedding
    if len(given) not in (0, 1, len(texts)):
        raise ScriptError(f"The reply has {len(given)} embeddings for {len(texts)} inputs.")
    vectors = given * len(texts) if len(given) == 1 else given
    return Embedding(call.request, call.model or "", texts, vectors, usage.prompt_tokens)


def _scores(content: Content, call: ParsedCall) -> list[float]:
    """Those that are given, or else the share of the query's words that each document has."""
    *documents, query = (set(_WORD.findall(m.text.casefold())) for m in call.transcript.messages)
    if content == Content():
        return [len(query & words) / (len(query) or 1) for words in documents]
    scores = content.json if isinstance(content.json, list) else []
    if len(scores) != len(documents) or any(type(score) not in (int, float) for score in scores):
        raise ScriptError(
            f"A reply to this rerank needs {len(documents)} scores, one for each document, as in "
            "reply(json=[0.2, 0.9])."
        )
    return list(map(float, scores))


def _generation(content: Content, call: ParsedCall, id: str, tool_id_prefix: str) -> Generation:
    def pieces(text: str, given: tuple[str, ...] = ()) -> list[str]:
        return list(given) if given and call.wants_stream else _PIECE.findall(text)

    text, chunks = content.text, content.chunks
    calls, call_chunks = content.tool_calls, content.tool_call_chunks
    if content.json is not None:
        if call.transcript.forced_tools and not calls:
            calls = (ToolCall(_output_tool(content.json, call), content.json),)
            chunks, call_chunks = (), chunks
        else:
            text = _dumps(content.json)
    offered = call.transcript.tools
    for name in (each.name for each in calls if offered and each.name not in offered):
        message = "A scripted reply calls the tool %r, but the request offers only %s."
        log.warn_once(("not offered", name, *offered), message, name, ", ".join(offered))
    thinking_tokens = estimate_tokens(content.thinking)
    usage = content.usage or TokenUsage(
        estimate_prompt(call.transcript),
        estimate_tokens(text + content.refusal, calls) + thinking_tokens,
    )
    return Generation(
        request=call.request,
        model=content.model or call.model or "scripted",
        id=id,
        thinking=pieces(content.thinking),
        text=pieces(text, chunks),
        refusal=pieces(content.refusal),
        tool_calls=[
            CalledTool(
                c.name,
                pieces(_dumps(c.arguments), () if n else call_chunks),
                c.id or f"{tool_id_prefix}{id}_{n}",
            )
            for n, c in enumerate(calls)
        ],
        finish_reason=content.finish_reason,
        usage=usage,
        thinking_tokens=min(thinking_tokens, usage.completion_tokens),
        cut_after=content.cut_after,
    )


def _output_tool(value: Any, call: ParsedCall) -> str:
    """The tool through which the request wants its structured output."""
    tools = call.transcript.forced_tools
    if isinstance(value, dict):
        names = [name for name, schema in tools.items() if len(tools) == 1 or _fits(value, schema)]
        if len(names) == 1:
            return names[0]
    raise ScriptError(
        f"The request forces a tool call ({', '.join(tools)}), and the reply's JSON is not the "
        "arguments of exactly one. Name the tool: tool_call(name, **arguments)."
    )


def _fits(value: dict[str, Any], schema: Any) -> bool:
    required, known = dig(schema, "required") or (), as_dict(dig(schema, "properties"))
    return set(required) <= set(value) <= set(known)


def _dumps(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
