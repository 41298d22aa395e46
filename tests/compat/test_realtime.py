"""The frameworks' agents on WebSockets."""

import asyncio

import agents
import pydantic_ai
import pytest
from agents.realtime import RealtimeAgent, RealtimeRunner
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.realtime import RealtimeTurnCompleteEvent
from pydantic_ai.realtime.google import GoogleRealtimeModel
from pydantic_ai.realtime.openai import OpenAIRealtimeModel

import llmtape
from tests.support.provider import KEY
from tests.support.socket_fixtures import provider, secure_provider  # noqa: F401

agents.set_tracing_disabled(True)
SCRIPT = [llmtape.tool_call("weather", city="Oslo"), "The tool says: rain"]
QUESTION = "How is the weather?"


def weather(city: str) -> str:
    """The weather in a city."""
    return "rain"


async def realtime_agent(server, clients, question):
    agent = RealtimeAgent(
        "forecaster", instructions="Be brief.", tools=[agents.function_tool(weather)]
    )
    config = {"url": f"{server.ws}/v1/realtime?model=gpt-realtime", "api_key": KEY}
    async with await RealtimeRunner(agent).run(model_config=config) as session:
        await session.send_message(question)
        said = ""
        async for event in session:
            if event.type == "raw_model_event" and event.data.type == "transcript_delta":
                said += event.data.delta
            assert event.type != "error", event
            if event.type == "agent_end" and said:
                break
    return said


async def responses_agent(server, clients, question):
    model = agents.OpenAIResponsesWSModel("gpt-4o-mini", clients.async_openai())
    agent = agents.Agent("forecaster", model=model, tools=[agents.function_tool(weather)])
    try:
        return (await agents.Runner.run(agent, question)).final_output
    finally:
        await model.close()


async def pydantic_agent(model, question):
    agent = pydantic_ai.Agent(instructions="Be brief.", tools=[weather])
    async with agent.realtime(model).session() as session:
        await session.send(question)
        async for event in session:
            if isinstance(event, RealtimeTurnCompleteEvent):
                break
        return session.all_messages()[-1].parts[-1].transcript


async def pydantic_on_openai(server, clients, question):
    seller = OpenAIProvider(openai_client=clients.async_openai())
    return await pydantic_agent(OpenAIRealtimeModel("gpt-realtime", provider=seller), question)


async def pydantic_on_gemini(server, clients, question):
    seller = GoogleProvider(client=clients.gemini(http_options={"base_url": server.url}))
    return await pydantic_agent(
        GoogleRealtimeModel("gemini-live-2.5-flash", provider=seller), question
    )


@pytest.fixture(params=[realtime_agent, responses_agent, pydantic_on_openai, pydantic_on_gemini])
def app(request, clients):
    server = request.getfixturevalue(
        "secure_provider" if "gemini" in request.param.__name__ else "provider"
    )

    async def app(question=QUESTION):
        return await asyncio.wait_for(request.param(server, clients, question), 30)

    app.server = server
    return app


async def test_a_tool_loop_is_recorded_replayed_and_scripted(app, set_mode):
    for source in "recorded", "replayed", "scripted":
        set_mode("record" if source == "recorded" else None)
        async with llmtape.tape(
            "app", **{"script": SCRIPT} if source == "scripted" else {}
        ) as tape:
            assert await app() == SCRIPT[1]
        assert [(call.source, call.tool_calls or call.text) for call in tape.calls] == [
            (source, SCRIPT[:1]),
            (source, SCRIPT[1]),
        ]
        app.server.stop()


@pytest.mark.parametrize("changed", ["question", "tool result"])
async def test_a_miss_ends_the_run_and_fails_the_tape(
    app, recording, replaying, cassettes, changed
):
    with recording():
        await app()
    [path] = cassettes()
    if changed == "tool result":
        path.write_text(path.read_text().replace("output: rain", "output: snow"))
    with pytest.raises(llmtape.CassetteNotFoundError, match=r"snow|today"), replaying():
        try:
            await app(QUESTION + " today" * (changed == "question"))
        except Exception as error:
            assert not isinstance(error, asyncio.TimeoutError)
