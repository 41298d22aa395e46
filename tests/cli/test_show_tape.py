"""`llmtape show TAPE`."""

import json
import re

import httpx
import pytest

import llmtape
from tests.cli.talking import converse, edit
from tests.support import answers, wire


@pytest.fixture
def agent(client, provider):
    @llmtape.tool
    def track(order, fast=False):
        return f"{order} is late"

    @llmtape.tape("orders", services=["localhost/policy"])
    def agent(order):
        function = {"name": "track", "arguments": json.dumps({"order": order})}
        call = {"id": "c1", "type": "function", "function": function}
        responses = answers.chat(None, tool_calls=[call]), {"rule": f"Refund {order}"}
        provider.queue(*map(wire.whole, [*responses, answers.chat(f"Sorry about {order}")]))
        said = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": order}]
        client.chat.completions.create(model="m", messages=said)
        result = track(order), httpx.get(f"{provider.url}/policy?for={order}").json()["rule"]
        said.append({"role": "assistant", "tool_calls": [call]})
        said.append({"role": "tool", "tool_call_id": "c1", "content": ". ".join(result)})
        client.chat.completions.create(model="m", messages=said)

    return agent


def test_each_conversation_is_told_once_and_in_order(agent, record, cli, cassettes):
    record(lambda: [agent(order) for order in ("A7", "B2")])
    for path in cassettes():
        if "B2" in path.read_text():
            edit(path, 'recorded_at: "2', 'recorded_at: "1')
    out = re.sub(r" \(.*\):", ":", cli("show", "orders").out)
    talk = (
        "orders, conversation {n} system: Be kind. user: {id} "
        'answer: calls track({{"order": "{id}"}}) '
        "tool: agent.track(order='{id}', fast=False) returned: '{id} is late' "
        'service: GET localhost/policy?for={id} answer: {{ "rule": "Refund {id}" }} '
        "tool: result: {id} is late. Refund {id} answer: Sorry about {id}"
    )
    wanted = f"{talk.format(n=1, id='B2')} {talk.format(n=2, id='A7')}"
    assert "".join(out.split()) == "".join(wanted.split())
    talks = cli("show", "orders", "--json").json["conversations"]
    providers = [[facts["provider"] for facts in talk] for talk in talks]
    assert providers == [["openai", "tool", "service", "openai"]] * 2


def test_no_call_is_left_out_but_those_that_accept_has_replaced(client, record, borrow, cli):
    @llmtape.tape("chat")
    def program(system):
        llmtape.tool(lambda: "noon", name="clock")()
        converse(client, "a", "b", system=system)

    record(program, "Old.")
    borrow(program, "New.")
    cli("accept", "--yes")
    out = cli("show", "chat").out
    assert "clock()" in out and "New." in out and "Old." not in out
    assert out.endswith("Left out: 2 cassettes that accept has replaced.\n")


def test_a_pattern_over_several_tapes_lists_them(client, record, cli):
    record(lambda: [converse(client, "a", "b", name=name) for name in ("one", "two")])
    assert cli("show", "*", code=1).err.endswith("2 tapes match *, such as:\n  one\n  two\n")
