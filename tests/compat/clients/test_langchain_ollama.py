"""langchain-ollama records, replays and is scripted."""

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_ollama import ChatOllama, OllamaEmbeddings
from pydantic import BaseModel

import llmtape
from tests.support import ollama as server
from tests.support import wire
from tests.support.results import done, every

RAIN = "It is raining in Oslo."


class City(BaseModel):
    name: str


@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return "rain"


@pytest.fixture
def three_ways(provider, set_mode):
    """What `app()` gave when it was recorded, replayed and scripted."""

    async def run(app, source, count, **options):
        async with llmtape.tape("app", **options) as tape:
            result = await app()
        assert [(call.provider, call.source) for call in tape.calls] == [("ollama", source)] * count
        return result

    async def three_ways(app, responses, script):
        provider.queue(*responses)
        set_mode("record")
        recorded = await run(app, "recorded", len(script))
        provider.stop()
        set_mode(None)
        assert await run(app, "replayed", len(script)) == recorded
        listed = {"script": script, "endpoints": [provider.url]}
        assert await run(app, "scripted", len(script), **listed) == recorded
        return recorded

    return three_ways


@pytest.fixture
def model(provider):
    return ChatOllama(model="m", base_url=provider.url)


@pytest.fixture(params=["", "a"], ids=["sync", "async"])
def call(request):
    """`call(runnable, "invoke", value)` uses `invoke` or `ainvoke`."""
    return lambda runnable, name, value: getattr(runnable, request.param + name)(value)


async def test_a_stream(three_ways, model, call):
    async def app():
        return "".join(chunk.content for chunk in await every(call(model, "stream", "Weather?")))

    assert await three_ways(app, [server.chat(RAIN)], [RAIN]) == RAIN


async def test_a_tool_loop(three_ways, model, call):
    async def app():
        agent, messages = model.bind_tools([weather]), [HumanMessage("Weather?")]
        messages.append(await done(call(agent, "invoke", messages)))
        [use] = messages[-1].tool_calls
        messages.append(weather.invoke(use))
        return use["args"], (await done(call(agent, "invoke", messages))).content

    responses = [server.tool_call("weather", city="Oslo"), server.chat(RAIN)]
    script = [llmtape.tool_call("weather", city="Oslo"), RAIN]
    assert await three_ways(app, responses, script) == ({"city": "Oslo"}, RAIN)


async def test_structured_output(three_ways, model, call):
    def app():
        return done(call(model.with_structured_output(City), "invoke", "Where?"))

    result = await three_ways(app, [server.chat('{"name": "Oslo"}')], [{"name": "Oslo"}])
    assert result == City(name="Oslo")


async def test_embeddings_are_recorded_and_replayed(provider, set_mode, call):
    provider.queue(wire.whole({"model": "m", "embeddings": [[0.5, 0.25]]}))
    embeddings = OllamaEmbeddings(model="m", base_url=provider.url)
    for mode in ("record", "replay"):
        set_mode(mode)
        async with llmtape.tape("app"):
            assert await done(call(embeddings, "embed_query", "Oslo")) == [0.5, 0.25]
        provider.stop()
