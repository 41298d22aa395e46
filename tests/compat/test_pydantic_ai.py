"""Pydantic AI on each of its three providers."""

import pytest
from pydantic_ai import Agent

from tests.compat.apps import FORECAST, INVALID, OSLO, QUESTION, City, weather
from tests.compat.model import RAIN, WEATHER

MODELS = [
    "openai-chat:gpt-4o-mini",
    "openai-responses:gpt-4o-mini",
    "anthropic:claude-haiku-4-5",
    "google:gemini-flash-latest",
]
pytestmark = [pytest.mark.usefixtures("provider_env"), pytest.mark.parametrize("model", MODELS)]


async def _read_events(context, events):
    async for _ in events:
        pass


async def test_a_tool_loop(three_ways, provider, model, streamed):
    async def app():
        async with Agent(model, tools=[weather]) as agent:
            if not streamed:
                return (await agent.run(QUESTION)).output
            async with agent.run_stream(QUESTION) as run:
                return await run.get_output()

    assert await three_ways(app, WEATHER, RAIN) == RAIN
    assert FORECAST in str(provider.requests[1].json)
    if model.startswith("google"):
        assert b"pyd_ai_" in provider.requests[1].body  # an id made up in each run


async def test_a_validation_retry(three_ways, model, streamed):
    async def app():
        async with Agent(model, output_type=City) as agent:
            handler = _read_events if streamed else None
            return (await agent.run("Describe Oslo.", event_stream_handler=handler)).output

    assert await three_ways(app, INVALID, OSLO) == City(**OSLO)
