"""The OpenAI Agents SDK on both of OpenAI's APIs."""

import agents
import pytest

from tests.compat.apps import FORECAST, QUESTION, weather
from tests.compat.model import RAIN, WEATHER

agents.set_tracing_disabled(True)


@pytest.mark.usefixtures("real_hosts")
@pytest.mark.parametrize("api", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
async def test_a_tool_loop_with_a_new_cache_key_in_each_run(
    three_ways, provider, clients, api, streamed
):
    # The key is sent only to OpenAI's own host.
    model = api("gpt-4o-mini", clients.async_openai(base_url="https://api.openai.com/v1"))
    agent = agents.Agent("forecaster", model=model, tools=[agents.function_tool(weather)])

    async def app():
        if not streamed:
            return (await agents.Runner.run(agent, QUESTION)).final_output
        run = agents.Runner.run_streamed(agent, QUESTION)
        async for _ in run.stream_events():
            pass
        return run.final_output

    assert await three_ways(app, WEATHER, RAIN) == RAIN
    assert FORECAST in str(provider.requests[1].json)
    assert provider.requests[1].json["prompt_cache_key"]
