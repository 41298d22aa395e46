"""An agent's whole run replays in each framework, with no mask and none of its services."""

import asyncio
import functools
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import agents
import anthropic
import httpx
import pydantic
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain.tools import ToolRuntime
from langchain_core.callbacks import CallbackManagerForToolRun
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, InjectedToolCallId
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import InjectedState
from langgraph.types import Command

import llmtape
from tests.compat.model import Use, response_for
from tests.support import wire
from tests.support.provider import Provider

agents.set_tracing_disabled(True)
pytestmark = pytest.mark.usefixtures("provider_env")

QUESTION, ADVICE, ANSWER = "Can I get tea today?", "Offer green tea.", "Yes, green tea."
TURNS = [
    [Use("now", {}), Use("reserve", {"item": "tea"}), Use("price", {"item": "tea"})],
    Use("reserve", {"item": "tea"}),  # The table has changed.
    Use("reserve", {"item": "jam"}),  # This raises.
    Use("expert", {"question": "Which tea?"}),
    Use("now", {}),  # from the sub-agent
    ADVICE,
    ANSWER,
]


@dataclass
class Reservation:
    item: str
    left: int


class Price(pydantic.BaseModel):
    amount: float


class OutOfStock(pydantic_ai.ModelRetry):
    """Pydantic AI hands only this kind of error to the model."""


class Shop:
    def __init__(self, folder):
        self.database, self.service = folder / "shop.db", Provider()
        self.service.queue(*[wire.whole({"amount": "4.50"})] * 2)
        with closing(sqlite3.connect(self.database)) as db:
            db.execute("CREATE TABLE stock AS SELECT 'tea' AS item, 5 AS left")

    def close(self):
        self.database.unlink(missing_ok=True)
        self.service.stop()

    def tools(self, run, decorate):
        """`run(question, tools)` is the agent. Gemini allows no class as a return type."""

        @decorate
        def now() -> datetime:
            """The time."""
            return datetime.now()

        @decorate
        def reserve(item: str, count: int = 1):
            """Put an item aside.

            Args:
                item: Its name.
                count: How many.
            """
            with closing(sqlite3.connect(self.database)) as db, db:
                db.execute("UPDATE stock SET left = left - ? WHERE item = ?", [count, item])
                if row := db.execute("SELECT * FROM stock WHERE item = ?", [item]).fetchone():
                    return Reservation(*row)
            raise OutOfStock(f"No {item} at {datetime.now()}")

        @decorate
        async def price(item: str):
            """Today's price."""
            async with httpx.AsyncClient() as client:
                return Price(**(await client.get(f"{self.service.url}/{item}")).json())

        @decorate
        async def expert(question: str) -> str:
            """Ask an expert."""
            return str(await run(question, [now]))

        return [now, reserve, price, expert]


@pytest.fixture
def shop(tmp_path):
    with closing(Shop(tmp_path)) as shop:
        yield shop


async def with_pydantic_ai(clients, question, tools):
    async with pydantic_ai.Agent("openai-chat:gpt-4o-mini", tools=tools) as agent:
        return (await agent.run(question)).output


def error_text(context, error):
    return str(error)


async def with_agents_sdk(clients, question, tools):
    model = agents.OpenAIResponsesModel("gpt-4o-mini", clients.async_openai())
    tools = [agents.function_tool(each, failure_error_function=error_text) for each in tools]
    agent = agents.Agent("shop", model=model, tools=tools)
    return (await agents.Runner.run(agent, question)).final_output


@wrap_tool_call
async def errors_go_to_the_model(request, handler):
    try:
        return await handler(request)
    except OutOfStock as error:
        return ToolMessage(repr(error), tool_call_id=request.tool_call["id"])


async def with_langchain(clients, question, tools):
    agent = create_agent("anthropic:claude-haiku-4-5", tools, middleware=[errors_go_to_the_model])
    return (await agent.ainvoke({"messages": [("user", question)]}))["messages"][-1].text


def as_text(tool):
    """Anthropic's runner takes only text, and its async form only async tools."""

    @functools.wraps(tool)
    async def wrapper(**arguments):
        result = tool(**arguments)
        return str(await result if asyncio.iscoroutine(result) else result)

    return wrapper


async def with_anthropic(clients, question, tools):
    runner = clients.async_anthropic().beta.messages.tool_runner(
        model="claude-haiku-4-5",
        max_tokens=99,
        tools=[anthropic.beta_async_tool(as_text(tool)) for tool in tools],
        messages=[{"role": "user", "content": question}],
    )
    return (await runner.until_done()).content[0].text


async def with_gemini(clients, question, tools):
    chat = clients.async_gemini().chats.create(model="gemini-2.5-flash", config={"tools": tools})
    return (await chat.send_message(question)).text


@pytest.fixture(
    params=[with_pydantic_ai, with_agents_sdk, with_langchain, with_anthropic, with_gemini]
)
def run(request, clients):
    return functools.partial(request.param, clients)


async def test_a_whole_run_replays_with_no_services(run, shop, provider, set_mode):
    tools, logs = shop.tools(run, llmtape.tool), []
    provider.queue(*map(response_for, TURNS))
    for mode in "record", None:
        set_mode(mode)
        async with llmtape.tape("shop") as tape:
            assert await run(QUESTION, tools) == ANSWER
        logs.append(tape)
        shop.close(), provider.stop()

    recorded, replayed = ([(r.name, repr(r.result)) for r in log.tool_runs] for log in logs)
    assert sorted(replayed) == sorted(recorded) and len(replayed) == 6
    assert {each.source for each in logs[1].tool_runs + logs[1].calls} == {"replayed"}
    assert [log.call_count for log in logs] == [5, 5]
    assert len(provider.requests) == len(TURNS)
    assert b"4.5" in provider.requests[1].body
    assert b"No jam at" in provider.requests[3].body
    assert ADVICE.encode() in provider.requests[-1].body
    left = [r.result.left for r in logs[1].tool_runs if isinstance(r.result, Reservation)]
    assert left == [4, 3]


async def test_the_decorator_leaves_the_schema_as_it_is(run, shop, provider):
    for decorate in llmtape.tool, lambda function: function:
        provider.queue(response_for(ANSWER))
        await run(QUESTION, shop.tools(run, decorate))
    decorated, bare = (json.dumps(request.json["tools"]) for request in provider.requests)
    assert decorated == bare
    assert "Put an item aside" in bare and "count" in bare


def pydantic_ais(context: pydantic_ai.RunContext[object], item: str) -> str:
    """Look an item up."""
    return f"{item} at {datetime.now()}"


def agents_sdks(context: "agents.RunContextWrapper[object]", item: str) -> str:
    """Look an item up."""
    return f"{item} at {datetime.now()}"


def langchains(
    item: str,
    runtime: ToolRuntime,
    config: RunnableConfig,
    state: Annotated[dict, InjectedState],
    call_id: Annotated[str, InjectedToolCallId],
) -> str:
    """Look an item up."""
    return f"{item} at {datetime.now()}"


@pytest.mark.parametrize(
    ("framework", "function"),
    [
        (with_pydantic_ai, pydantic_ais),
        (with_agents_sdk, agents_sdks),
        (with_langchain, langchains),
    ],
)
async def test_a_context_does_not_count(clients, provider, set_mode, framework, function):
    provider.queue(response_for(Use(function.__name__, {"item": "tea"})), response_for(ANSWER))
    for mode, source in ("record", "recorded"), (None, "replayed"):
        set_mode(mode)
        async with llmtape.tape("shop") as tape:
            await framework(clients, QUESTION, [llmtape.tool(function)])
        assert [(r.arguments, r.source) for r in tape.tool_runs] == [({"item": "tea"}, source)]


def test_a_context_is_known_in_any_spelling_but_injected_data_counts():
    @llmtape.tool
    def search(
        context: "pydantic_ai.RunContext[DefinedNowhere] | None",  # noqa: F821
        run_manager: CallbackManagerForToolRun | None,
        orders: Annotated[list, InjectedState("orders")],
        user: Annotated[str, InjectedToolArg],
    ):
        pass

    with llmtape.tape(script=[]) as tape:
        search(1, 2, 3, "ann")
    assert tape.tool_runs[0].arguments == {"user": "ann"}


def by_runtime(item: str, runtime: ToolRuntime):
    """Note an item."""
    return Command(update={"messages": [ToolMessage(item, tool_call_id=runtime.tool_call_id)]})


def by_mark(
    item: str, state: Annotated[dict, InjectedState], id: Annotated[str, InjectedToolCallId]
):
    """Note an item."""
    return Command(update={"messages": [{"role": "tool", "content": item, "tool_call_id": id}]})


@pytest.mark.parametrize("function", [by_runtime, by_mark])
def test_a_command_answers_the_call_of_this_run(provider, set_mode, function):
    """LangChain makes up an id for each of Gemini's calls."""
    provider.queue(response_for(Use(function.__name__, {"item": "tea"})), response_for(ANSWER))
    agent = create_agent("google_genai:gemini-2.5-flash", [llmtape.tool(function)])
    for mode in "record", None:
        set_mode(mode)
        with llmtape.tape("shop"):
            _, call, result, answer = agent.invoke({"messages": QUESTION})["messages"]
        assert (result.tool_call_id, answer.text) == (call.tool_calls[0]["id"], ANSWER)


async def test_an_unstorable_result_ends_a_run_that_would_swallow_it(clients, provider, set_mode):
    @llmtape.tool
    def connect() -> object:
        """Open the database."""
        return object()

    provider.queue(response_for(Use("connect", {})))
    set_mode("record")
    with pytest.raises(llmtape.CassetteError, match="of the class object"):
        async with llmtape.tape("shop"):
            await with_agents_sdk(clients, QUESTION, [connect])
    assert len(provider.requests) == 1


def test_langgraphs_interrupt_is_not_saved(set_mode, cassettes):
    @llmtape.tool
    def approve():
        raise GraphInterrupt()

    set_mode("record")
    with llmtape.tape(), pytest.raises(GraphInterrupt):
        approve()
    assert not cassettes()
