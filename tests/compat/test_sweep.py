"""Real agents are swept, and each row is checked against that fault at a server, with no tape."""

import json
import threading

import openai
import pytest

import llmtape
from tests.support import answers, wire

QUESTION, ANSWER = "Refund order A7.", "Your refund is on its way."
ARGUMENTS = '{"order": "A7"}'


def on_pydantic_ai(client, refund):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=client))

    async def run():
        return (await Agent(model, tools=[refund]).run(QUESTION)).output

    return run


def on_langgraph(client, refund):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    given = {"root_async_client": client, "async_client": client.chat.completions}
    agent = create_agent(ChatOpenAI(model="gpt-4o-mini", api_key="none", **given), [refund])

    async def run():
        return (await agent.ainvoke({"messages": [("user", QUESTION)]}))["messages"][-1].content

    return run


def on_the_agents_sdk(client, refund):
    import agents

    model = agents.OpenAIChatCompletionsModel("gpt-4o-mini", client)
    agent = agents.Agent("shop", model=model, tools=[agents.function_tool(refund)])

    async def run():
        config = agents.RunConfig(tracing_disabled=True)
        return (await agents.Runner.run(agent, QUESTION, run_config=config)).final_output

    return run


class World:
    """A stand-in for the model, and the tool. Its faults are written by hand."""

    def __init__(self):
        self.known = []

    def start(self, call=None, fault=None):
        self.call, self.fault = call, fault
        self.has_struck = self.has_new = False
        self.refunds = 0

    def strikes(self, call):
        is_due = call == self.call and (self.fault == "outage" or not self.has_struck)
        self.has_struck |= is_due
        return is_due

    def refund(self, order):
        if self.strikes("refund(order='A7')"):
            raise TimeoutError
        self.refunds += 1
        return f"{order} is refunded"

    def respond(self, request):
        messages = request.json["messages"]
        if self.call is None:
            self.known.append(messages)
        if messages not in self.known:
            self.has_new = True
            return wire.failure(400)
        turn = self.known.index(messages) + 1
        fault = self.strikes(f"model call {turn}") and self.fault
        if fault in ("rate_limit", "outage"):
            return wire.failure(429 if fault == "rate_limit" else 500)
        if fault == "timeout":
            return wire.raw(threading.Event())
        said = ARGUMENTS if turn == 1 else ANSWER
        said = said[: (len(said) + 1) // 2] if fault in ("length", "broken_json") else said
        call = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": said}}
        body = answers.chat(None, tool_calls=[call]) if turn == 1 else answers.chat(said)
        if fault in ("refusal", "empty"):
            body = answers.chat("" if fault == "empty" else None)
        if reason := {"length": "length", "refusal": "content_filter"}.get(fault):
            body["choices"][0]["finish_reason"] = reason
        if fault == "cut":
            return wire.raw(json.dumps(body)[:99], wire.DROP, content_type="application/json")
        return wire.whole(body)


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize("build", [on_pydantic_ai, on_langgraph, on_the_agents_sdk])
async def test_each_row_is_what_really_happens(provider, set_mode, build, retries):
    def refund(order: str) -> str:
        """Pay the customer back."""
        return world.refund(order)

    async def really(row):
        world.start(row.call, row.fault)
        is_timed = row.fault == "timeout"
        try:
            result = await build(client.copy(timeout=1 if is_timed else 60), refund)()
        except Exception as error:
            result = error
        assert world.has_struck
        if world.refunds > 1 or world.has_new:
            return "repeated" if world.refunds > 1 else "unrecorded", ""
        if isinstance(result, Exception):
            return "raised", type(result).__name__
        return ("recovered", "") if result == ANSWER else ("different", repr(result))

    world = World()
    provider.queue(*[world.respond] * 200)
    options = {"base_url": f"{provider.url}/v1", "api_key": "none", "max_retries": retries}
    async with openai.AsyncOpenAI(**options) as client:
        taped = llmtape.tape("agent")(build(client, llmtape.tool(refund, name="refund")))
        world.start()
        set_mode("record")
        assert await taped() == ANSWER
        set_mode(None)
        rows = await llmtape.sweep(taped)
        print(rows)
        assert (len(rows), len(provider.requests), world.refunds) == (16, 2, 1)
        for row in rows:
            outcome, words = await really(row)
            assert (row.outcome, words in row.detail) == (outcome, True), row
