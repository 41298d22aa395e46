"""LangChain's three chat models, and LangGraph."""

import pytest
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

import llmtape
from tests.compat.apps import FORECAST, OSLO, QUESTION, City, weather
from tests.compat.model import RAIN, WEATHER
from tests.support.results import done, every

MODELS = {
    "openai": lambda: ChatOpenAI(model="gpt-4o-mini"),
    "responses": lambda: ChatOpenAI(model="gpt-4o-mini", use_responses_api=True),
    "anthropic": lambda: ChatAnthropic(model="claude-haiku-4-5"),
    "gemini": lambda: ChatGoogleGenerativeAI(model="gemini-2.5-flash"),
}


@pytest.fixture(params=MODELS)
def model(request, provider_env):
    return MODELS[request.param]()


@pytest.fixture(params=["", "a"], ids=["sync", "async"])
def method(request):
    """`method(model, "invoke")` is its `invoke` or its `ainvoke`."""
    return lambda runnable, name: getattr(runnable, request.param + name)


async def test_invoke(three_ways, model, method):
    async def app():
        return (await done(method(model, "invoke")(QUESTION))).text

    assert await three_ways(app, RAIN) == RAIN


async def test_stream_gives_the_same_chunks(three_ways, model, method):
    async def app():
        chunks = await every(method(model, "stream")(QUESTION))
        return [chunk.text.strip() for chunk in chunks if chunk.text]

    assert await three_ways(app, RAIN) == RAIN.split()


async def test_batch_gives_each_prompt_its_own_answer(model, method, provider, set_mode):
    async def batch(prompts, **options):
        async with llmtape.tape("batch", **options):
            messages = await done(method(model, "batch")(prompts))
        return {prompt: message.text for prompt, message in zip(prompts, messages, strict=True)}

    prompts = ["red", "green", "blue"]
    set_mode("record")
    recorded = await batch(prompts)
    assert [text.split()[-1] for text in recorded.values()] == prompts
    provider.stop()
    set_mode(None)
    assert await batch(prompts[::-1]) == recorded
    script = [llmtape.reply(prompt.upper(), when=prompt) for prompt in prompts]
    assert await batch(prompts, script=script) == {prompt: prompt.upper() for prompt in prompts}


@pytest.mark.parametrize("how", ["json_schema", "function_calling"])
async def test_structured_output(three_ways, model, how):
    structured = model.with_structured_output(City, method=how)
    assert await three_ways(lambda: structured.invoke("Describe Oslo."), OSLO) == City(**OSLO)


async def test_an_agent_uses_a_tool(three_ways, model, method, streamed):
    agent = create_agent(model, [weather])
    question = {"messages": [("user", QUESTION)]}

    async def app():
        if not streamed:
            state = await done(method(agent, "invoke")(question))
            return "".join(message.text for message in state["messages"][1:])
        pieces = await every(method(agent, "stream")(question, stream_mode="messages"))
        return "".join(message.text for message, _ in pieces)

    assert await three_ways(app, WEATHER, RAIN) == FORECAST + RAIN


async def test_parallel_nodes_of_a_graph_stay_in_the_tape(three_ways, model, method):
    graph = StateGraph(MessagesState)
    for city in ("Oslo", "Bergen"):
        graph.add_node(city, lambda state, city=city: {"messages": [model.invoke(city)]})
        graph.add_edge(START, city)

    async def app():
        state = await done(method(graph.compile(), "invoke")({"messages": []}))
        return [message.text for message in state["messages"]]

    assert await three_ways(app, RAIN, RAIN) == [RAIN, RAIN]


def test_a_miss_comes_through_as_it_is(model, provider):
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape():
        create_agent(model, [weather]).invoke({"messages": [("user", QUESTION)]})
    assert provider.requests == []
