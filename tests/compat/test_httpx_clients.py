"""LiteLLM and the other clients that post to an LLM API through httpx."""

import contextlib
import inspect
import json

import fastapi
import groq
import httpx
import httpx2
import litellm
import pytest
from fastapi.testclient import TestClient
from mistralai.client import Mistral

import llmtape
from tests.compat.apps import FORECAST, QUESTION, weather
from tests.compat.model import RAIN, WEATHER
from tests.support import wire
from tests.support.provider import KEY
from tests.support.results import done, every

# Pydantic's warnings about LiteLLM's own types.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")

MESSAGES = [{"role": "user", "content": QUESTION}]
CHAT = {"model": "test", "messages": MESSAGES}
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": PARAMETERS}}]
LITELLM_BASES = {
    "openai/gpt-4o-mini": "/v1",
    "anthropic/claude-haiku-4-5": "",
    "gemini/gemini-2.5-flash": "/v1beta",
    "groq/llama-3.3-70b-versatile": "/openai/v1",
    "mistral/mistral-small-latest": "/v1",
}


async def chunks_of(answer):
    # LiteLLM's sync streams have an `__aiter__` that does not work.
    return await every(answer) if inspect.isawaitable(answer) else list(answer)


async def text_of(answer, streamed):
    if not streamed:
        return (await done(answer)).choices[0].message.content
    chunks = [getattr(chunk, "data", chunk) for chunk in await chunks_of(answer)]
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


@pytest.fixture(params=["completion", "acompletion"])
def litellm_function(request):
    return getattr(litellm, request.param)


@pytest.fixture(params=LITELLM_BASES)
def complete(request, litellm_function, provider):
    base = provider.url + LITELLM_BASES[request.param]
    return lambda **more: litellm_function(request.param, api_base=base, api_key=KEY, **more)


async def test_litellm_runs_a_tool_loop(three_ways, provider, complete, streamed):
    async def app():
        first = complete(messages=MESSAGES, tools=TOOLS, stream=streamed)
        if streamed:
            first = litellm.stream_chunk_builder(await chunks_of(first))
        message = (await done(first)).choices[0].message
        [call] = message.tool_calls
        result = weather(**json.loads(call.function.arguments))
        messages = [
            *MESSAGES,
            message,
            {"role": "tool", "tool_call_id": call.id, "content": result},
        ]
        return await text_of(complete(messages=messages, tools=TOOLS, stream=streamed), streamed)

    assert await three_ways(app, WEATHER, RAIN) == RAIN
    assert FORECAST in str(provider.requests[1].json)


async def test_a_miss_that_litellm_wraps_still_fails_the_tape(provider, complete):
    with (
        pytest.raises(llmtape.CassetteNotFoundError),
        llmtape.tape(),
        contextlib.suppress(Exception),
    ):
        await done(complete(messages=MESSAGES))
    assert provider.requests == []


@pytest.mark.parametrize("kind", [groq.Groq, groq.AsyncGroq])
async def test_groq(three_ways, provider, kind, streamed):
    client = kind(api_key=KEY, base_url=provider.url)
    create = client.chat.completions.create
    assert (
        await three_ways(lambda: text_of(create(**CHAT, stream=streamed), streamed), RAIN) == RAIN
    )
    await done(client.close())


@pytest.mark.parametrize("suffix", ["", "_async"], ids=["sync", "async"])
async def test_mistral(three_ways, provider, suffix, streamed):
    async with Mistral(api_key=KEY, server_url=provider.url) as client:
        create = getattr(client.chat, ("stream" if streamed else "complete") + suffix)
        assert await three_ways(lambda: text_of(create(**CHAT), streamed), RAIN) == RAIN


@pytest.mark.parametrize("library", [httpx, httpx2])
@pytest.mark.parametrize(
    "path",
    ["/v1/chat/completions", "/v1/responses", "/v1/messages", "/v1/models/m:generateContent"],
)
async def test_a_plain_post(three_ways, provider, cassettes, library, path):
    def app():
        headers = {"authorization": f"Bearer {KEY}"}
        return RAIN in library.post(provider.url + path, json=CHAT, headers=headers).text

    assert await three_ways(app, RAIN)
    [cassette] = cassettes()
    assert KEY not in cassette.read_text()


@pytest.mark.parametrize("mode", ["replay", "record"])
async def test_in_process_clients_are_left_alone(set_mode, mode):
    app = fastapi.FastAPI()
    app.post("/v1/chat/completions")(lambda: "the app's own")
    mock = httpx.MockTransport(lambda request: httpx.Response(200, json="the app's own"))
    set_mode(mode)
    with llmtape.tape() as tape, TestClient(app) as starlette:
        responses = [starlette.post("/v1/chat/completions", json=CHAT)]
        for transport in (httpx.ASGITransport(app), mock):
            async with httpx.AsyncClient(
                transport=transport, base_url="http://localhost"
            ) as client:
                responses.append(await client.post("/v1/chat/completions", json=CHAT))
    assert [response.json() for response in responses] == ["the app's own"] * 3
    assert tape.calls == []


@pytest.mark.parametrize("mode", ["replay", "record"])
@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/Xenova/claude-tokenizer/resolve/main/tokenizer.json"),
        ("GET", "/encodings/o200k_base.tiktoken"),
        ("POST", "/v1/traces/ingest"),
        ("POST", "/v1/traces"),
        ("POST", "/runs/multipart"),
    ],
)
def test_tokenizer_downloads_and_telemetry_are_left_alone(provider, set_mode, mode, method, path):
    provider.queue(wire.whole("passed on"))
    set_mode(mode)
    with llmtape.tape() as tape:
        assert httpx.request(method, provider.url + path).json() == "passed on"
    assert tape.calls == []
