"""Agent runs. The server never repeats an answer, so a live one would make the model miss."""

import agents
import pydantic_ai
import pytest
from agents.mcp import MCPServerStdio, MCPServerStreamableHttp
from fastmcp.client.transports import StdioTransport
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import llmtape
from tests.compat.model import RAIN, Use, response_for

agents.set_tracing_disabled(True)
# The Agents SDK causes this one, on mcp 1.x.
pytestmark = pytest.mark.filterwarnings("ignore:Use `streamable_http_client` instead")
FORECAST = Use("forecast", {"city": "Oslo"})


async def agents_sdk(server, openai):
    if isinstance(server, str):
        kind, params = MCPServerStreamableHttp, {"url": server, "timeout": 60}
    else:
        kind, params = MCPServerStdio, server.model_dump()
    async with kind(params, client_session_timeout_seconds=60) as tools:
        model = agents.OpenAIResponsesModel("gpt-4o-mini", openai)
        agent = agents.Agent("forecaster", model=model, mcp_servers=[tools])
        return (await agents.Runner.run(agent, "Weather in Oslo?")).final_output


async def pydantic(server, openai):
    if not isinstance(server, str):
        server = StdioTransport(server.command, server.args, server.env, keep_alive=False)
    model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=openai))
    agent = pydantic_ai.Agent(model, toolsets=[MCPToolset(server, init_timeout=60)])
    return (await agent.run("Weather in Oslo?")).output


@pytest.mark.parametrize("framework", [agents_sdk, pydantic])
async def test_an_agent_replays_with_no_server(twice, weather, provider, clients, framework):
    server, diary = weather
    provider.queue(response_for(FORECAST), response_for(RAIN))
    assert await twice(lambda: framework(server, clients.async_openai()), diary) == RAIN
    assert len(provider.requests) == 2
    assert "Rain in Oslo, report" in str(provider.requests[1].json)


async def test_a_miss_that_the_agent_hands_to_the_model_fails_the_tape(
    tape, shop, provider, clients, cassettes
):
    provider.queue(response_for(Use("stock", {"item": "tea"})), response_for("Plenty."))
    async with tape("record"):
        await agents_sdk(shop(), clients.async_openai())
    next(path for path in cassettes() if "tools/call/stock" in path.read_text()).unlink()
    with pytest.raises(llmtape.CassetteNotFoundError, match=r"shop\.py/tools/call/stock"):
        async with tape("replay"):
            with pytest.raises(llmtape.CassetteNotFoundError):
                await agents_sdk(shop(), clients.async_openai())
