"""Bedrock's agent runtime: agents, flows and knowledge bases."""

from functools import partial

from llmtape._http.framing import compact
from llmtape._http.messages import Answer
from llmtape._providers.api import has
from llmtape._providers.apis.bedrock import bedrock_api
from llmtape._providers.lenient_json import Json, as_dict, count, dicts, dig, loads, string
from llmtape._providers.transcript import Message, Output, ToolCall, Transcript, tool_call
from llmtape._providers.usage import TokenUsage

_STATES = ("sessionState", "inlineSessionState")


def _read_request(body: Json) -> Transcript:
    results = [
        string(content, "body")
        for state in _STATES
        for result in dicts(dig(body, state, "returnControlInvocationResults"))
        for kind in result.values()
        for content in as_dict(dig(kind, "responseBody")).values()
    ]
    texts = [
        string(body, "inputText"),
        string(body, "input", "text"),
        string(body, "retrievalQuery", "text"),
        *(string(query, "textQuery", "text") for query in dicts(body.get("queries"))),
        *map(_document, dicts(body.get("inputs"))),
    ]
    messages = [Message("tool", tool_results=results)] if results else []
    messages += [Message("user", text) for text in texts if text]
    return Transcript(string(body, "instruction"), messages)


def _document(node: object) -> str:
    """What goes into a flow or comes out of it: text, or any other JSON."""
    document = dig(node, "content", "document")
    return "" if document is None else document if isinstance(document, str) else compact(document)


def _events(answer: Answer) -> list[Json]:
    """Each under its name, as boto3 gives it. An agent's `chunk` is bare text."""
    named: list[Json] = []
    for event in answer.framing.events(answer.content):
        data = event.data if event.name == "chunk" else loads(event.data or "")
        named.append({event.name: data} if event.name else as_dict(data))
    return named


def _read_answer(events: list[Json]) -> Output:
    output = Output()
    for event in events:
        output.text += string(event, "chunk") + string(event, "output", "text")
        output.text += _document(event.get("flowOutputEvent"))
        output.tool_calls += map(_tool_call, dicts(dig(event, "returnControl", "invocationInputs")))
        for step in as_dict(dig(event, "trace", "trace")).values():  # if traces were asked for
            used = dig(step, "modelInvocationOutput", "metadata", "usage")
            output.usage += TokenUsage(count(used, "inputTokens"), count(used, "outputTokens"))
    return output


def _tool_call(wanted: Json) -> ToolCall:
    call = as_dict(wanted.get("functionInvocationInput") or wanted.get("apiInvocationInput"))
    arguments = {string(each, "name"): each.get("value") for each in dicts(call.get("parameters"))}
    return tool_call(string(call, "function") or string(call, "apiPath"), arguments, "")


_api = partial(
    bedrock_api,
    read_request=_read_request,
    read_answer=_read_answer,
    sends_bare_text=True,
    needs_sender=True,
    events=_events,
    has_price=lambda body: False,  # The answers don't say all that ran.
)
# No event marks the end of an agent's stream, nor of a knowledge base's.
_agent = partial(_api, is_answer=has("chunk", "returnControl", "files"))
APIS = (
    _agent(
        "invoke_agent",
        "/agents/[^/]+/agentAliases/[^/]+/sessions/[^/]+/text",
        ("inputText", "memoryId", *_STATES),
    ),
    _agent("invoke_inline_agent", "/agents/[^/]+", ("inputText", *_STATES)),
    _api(
        "invoke_flow",
        "/flows/(?:[^/]+|arn:.+)/aliases/(?:[^/]+|arn:.+)(?<!/executions)(?<!/stop)",
        ("inputs", "executionId"),
        is_answer=has("flowCompletionEvent", "flowMultiTurnInputRequestEvent"),
    ),
    _api(
        "retrieve",
        "/knowledgebases/(?:[^/]+|arn:.+)/retrieve",
        ("retrievalQuery", "nextToken"),
        is_answer=has("retrievalResults"),
    ),
    _api(
        "retrieve_and_generate",
        "/retrieveAndGenerate(?:Stream)?",
        ("input", "sessionId"),
        is_answer=has("output", "guardrail"),
    ),
    _api("rerank", "/rerank", ("queries", "sources", "nextToken"), is_answer=has("results")),
)
