"""The bytes themselves, with no tape."""

import json

import pytest
from anthropic.types import Message, RawMessageStreamEvent
from google.genai.types import GenerateContentResponse
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from llmtape import Call, TokenUsage, reply, tool_call
from llmtape._http.framing import SSE
from llmtape._http.messages import Answer
from llmtape._providers.apis import identify
from llmtape._providers.call import parsed
from llmtape._script.render import render
from tests.support.properties import up_to

GEMINI = "/v1beta/models/m"
VERTEX = "/v1/projects/p/locations/l/publishers"
BEDROCK_STREAM = "/model/m/invoke-with-response-stream"
FORMS = {
    ("/v1/chat/completions", False): ChatCompletion,
    ("/v1/chat/completions", True): ChatCompletionChunk,
    ("/v1/responses", False): Response,
    ("/v1/responses", True): ResponseStreamEvent,
    ("/v1/messages", False): Message,
    ("/v1/messages", True): RawMessageStreamEvent,
    (f"{GEMINI}:generateContent", False): GenerateContentResponse,
    (f"{GEMINI}:streamGenerateContent", True): GenerateContentResponse,
}
CALLS = [tool_call("weather", city="Oslo"), tool_call("clock")]
USAGE = TokenUsage(100, 20, cache_read_tokens=60)
FULL = reply("Let me look.", thinking="Hm, rain?", tool_calls=CALLS, usage=USAGE)


def call_to(path, body, answer=None):
    call = Call("openai", "POST", path, json.dumps(body).encode(), "application/json", None)
    parsed(call).answer = answer
    return call


def rendered(entry, path, stream):
    body = {"model": "m", "stream": stream, "stream_options": {"include_usage": True}}
    body |= {"logprobs": True, "top_logprobs": 2, "include": ["message.output_text.logprobs"]}
    body["generationConfig"] = {"responseLogprobs": True, "logprobs": 2}
    return render(entry, call_to(path, body), 1, None)


def bodies(answer):
    if not answer.framing.is_stream:
        return [answer.content]
    events = SSE.events(answer.content)
    return [event.data for event in events if event.data != "[DONE]" and event.name != "ping"]


@pytest.mark.parametrize(("path", "stream"), FORMS)
def test_every_rendering_validates_strictly_against_the_sdks_types(path, stream):
    adapter = TypeAdapter(FORMS[path, stream])
    others = [
        reply(""),
        reply(refusal="No."),
        reply(tool_calls=CALLS),
        reply("a", finish_reason="length"),
        reply(thinking="Hm", finish_reason="length"),
        reply(finish_reason="content_filter"),
    ]
    for entry in [FULL, *others]:
        assert [
            adapter.validate_json(b, strict=True) for b in bodies(rendered(entry, path, stream))
        ]


@pytest.mark.parametrize(("path", "stream"), [*FORMS, (BEDROCK_STREAM, True)])
def test_what_is_rendered_reads_back(path, stream):
    call = call_to(path, {}, rendered(FULL, path, stream))
    assert (call.text, call.tool_calls, call.usage) == ("Let me look.", CALLS, USAGE)


@pytest.mark.parametrize(
    ("path", "names"),
    [
        (
            "/v1/messages",
            "message_start content_block_start ping content_block_delta content_block_stop "
            "message_delta message_stop",
        ),
        (
            "/v1/responses",
            "created in_progress output_item.added content_part.added output_text.delta "
            "output_text.done content_part.done output_item.done completed",
        ),
    ],
)
def test_events_come_in_the_providers_order(path, names):
    events = SSE.events(rendered(reply("Hi"), path, True).content)
    assert [event.name.removeprefix("response.") for event in events] == names.split()


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/chat/completions", "openai chat"),
        ("/openai/v1/chat/completions", "openai chat"),
        ("/openai/deployments/d/completions", "openai completions"),
        ("/v1/fim/completions", "openai completions"),
        ("/openai/responses", "openai responses"),
        ("/openai/deployments/d/embeddings", "openai embeddings"),
        ("/gateway/anthropic/v1/messages", "anthropic messages"),
        ("/v1/messages/count_tokens", "anthropic count_tokens"),
        (f"{VERTEX}/anthropic/models/m@1:streamRawPredict", "anthropic messages"),
        (f"{VERTEX}/anthropic/models/count-tokens:rawPredict", "anthropic count_tokens"),
        ("/model/us.anthropic.claude-v1:0/invoke", "anthropic messages"),
        (f"{VERTEX}/google/models/m:streamGenerateContent", "gemini generate_content"),
        (f"{GEMINI}:batchEmbedContents", "gemini embed_content"),
        (f"{GEMINI}:countTokens", "gemini count_tokens"),
    ],
)
def test_an_llm_path_is_known_under_any_prefix(path, expected):
    api = identify("POST", path)
    assert f"{api.provider} {api.name}" == expected
    assert identify("GET", path) is None


@pytest.mark.parametrize(
    "path",
    [
        "/api/chat.postMessage",
        "/messages",
        "/2010-04-01/Accounts/AC1/Messages.json",
        "/v1/threads/t/messages",
        "/v1/messages/batches",
        "/v1/traces/ingest",
        "/v1/surveys/1/responses",
        "/v1/tasks/1/completions",
        f"{VERTEX}/google/models/imagen-4:predict",
    ],
)
def test_other_services_paths_are_not_taken_for_an_llms(path):
    assert identify("POST", path) is None


def test_an_openai_client_needs_no_version_in_its_base_url():
    assert call_to("/gateway/responses", {}).endpoint == "responses"


def places(value):
    """Each container and key in a JSON value."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


ODD = st.sampled_from([None, 1, "x", [], [None], [[]], {}, {"type": []}, [{"text": 1}]])
TOOL = {"type": "function", "name": "a", "function": {"name": "a"}, "input_schema": {}}
PARTS = [{"type": "tool_result", "content": "a", "text": "a", "functionResponse": {"response": {}}}]
REQUEST = {
    "model": "m",
    "messages": [{"role": "user", "content": PARTS, "tool_calls": [TOOL]}],
    "input": [{"role": "user", "content": PARTS}, {"type": "function_call"}],
    "contents": [{"role": "user", "parts": PARTS}],
    "tools": [{**TOOL, "functionDeclarations": [TOOL]}],
    "tool_choice": TOOL,
    "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["a"]}},
}


@pytest.mark.parametrize(("path", "stream"), FORMS)
@settings(derandomize=True, deadline=None, max_examples=up_to(60), database=None)
@given(data=st.data())
def test_an_odd_body_never_makes_the_log_raise(path, stream, data):
    answer = rendered(FULL, path, stream)
    request, *events = [json.loads(body) for body in [json.dumps(REQUEST), *bodies(answer)]]
    for value in [request, events] * 3:
        container, key = data.draw(st.sampled_from(list(places(value))))
        container[key] = json.loads(json.dumps(data.draw(ODD)))
    content = b"".join(SSE.write(json.dumps(event)) for event in events)
    call = call_to(path, request, Answer(200, {"content-type": "text/event-stream"}, content))
    assert isinstance(
        parsed(call).transcript.last_text + call.text + call.outcome + repr(call), str
    )
    assert isinstance(call.usage.total_tokens, int)
    assert call.cost in (None, 0)  # "m" is no known model


@pytest.mark.parametrize("id", [{}, {"id": ""}])
def test_parallel_calls_with_no_ids_stay_apart(id):
    functions = [{"name": c.name, "arguments": json.dumps(c.arguments)} for c in CALLS]
    message = {"tool_calls": [{"function": function, **id} for function in functions]}
    answer = Answer(content=json.dumps({"choices": [{"message": message}]}).encode())
    assert list(call_to("/v1/chat/completions", {}, answer).tool_calls) == CALLS
