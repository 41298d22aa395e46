"""Fixtures for the tests that need other packages. A package that is missing is an error."""

import os

import pytest

import llmtape
from tests.compat.model import Use, response_for
from tests.support.clients import SDKS, http_library
from tests.support.results import done

pytest.register_assert_rewrite("tests.compat.signing_in")

# Otherwise LiteLLM downloads these when it is imported.
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
# With these on, LangChain would send traces of the tests to its developer's account.
for _name in [name for name in os.environ if name.startswith(("LANGCHAIN_", "LANGSMITH_"))]:
    del os.environ[_name]


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture
def provider_env(provider, monkeypatch):
    """Clients that take no arguments go to the fake provider."""
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def three_ways(provider, set_mode):
    """Record `app()`, stop the server, replay it, then script it. Returns what all three gave.

    The model takes the given turns, and each must be exactly one call of the tape.
    """

    async def run(app, source, count, **options):
        async with llmtape.tape("app", **options) as tape:
            result = await done(app())
        assert [call.source for call in tape.calls] == [source] * count
        return result

    async def three_ways(app, *turns):
        provider.queue(*map(response_for, turns))
        set_mode("record")
        recorded = await run(app, "recorded", len(turns))
        assert len(provider.requests) == len(turns)
        provider.stop()
        set_mode(None)
        assert await run(app, "replayed", len(turns)) == recorded
        assert await run(app, "scripted", len(turns), script=[*map(_reply, turns)]) == recorded
        return recorded

    return three_ways


def _reply(turn):
    return llmtape.tool_call(turn.name, **turn.arguments) if isinstance(turn, Use) else turn


@pytest.fixture
def real_hosts(provider, monkeypatch):
    """Whatever httpx would send, to any host, goes to the fake provider. No name is looked up."""
    # Outside a tape Gemini would use aiohttp, which is not forwarded.
    monkeypatch.setattr("google.genai._api_client.has_aiohttp", False)

    def forwarding(library, send):
        def forward(transport, request):
            url = library.URL(provider.url).copy_with(raw_path=request.url.raw_path)
            options = {"headers": request.headers, "extensions": request.extensions}
            return send(
                transport, library.Request(request.method, url, stream=request.stream, **options)
            )

        return forward

    for library in {http_library(sdk) for sdk in SDKS}:
        for kind, name in [
            (library.HTTPTransport, "handle_request"),
            (library.AsyncHTTPTransport, "handle_async_request"),
        ]:
            monkeypatch.setattr(kind, name, forwarding(library, getattr(kind, name)))
