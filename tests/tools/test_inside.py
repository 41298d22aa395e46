"""Calls that are made inside a tool, as by a sub-agent."""

import contextlib
import itertools

import openai
import pytest

import llmtape
from tests.support.calls import ask
from tests.support.wire import failure


@pytest.fixture
def client(clients):
    return clients.openai(max_retries=0)


@pytest.fixture
def expert(client):
    return llmtape.tool(lambda question: ask(client, question), name="expert")


@pytest.mark.parametrize("options", [{}, {"run_tools": True}], ids=["replayed", "run_tools"])
def test_they_shift_no_answer_and_stay_out_of_the_log(set_mode, client, expert, provider, options):
    seen = []
    for mode, given in ("record", {}), (None, options):
        set_mode(mode)
        with llmtape.tape("app", **given) as tape:
            seen.append([ask(client, "Hi"), expert("Hi"), expert("Why"), ask(client, "Hi")])
        assert (tape.call_count, len(tape.tool_runs)) == (2, 2)
        provider.stop()
    assert seen[0] == seen[1]
    assert seen[0][0] != seen[0][3]


def test_a_tool_inside_a_running_tool_really_runs(record_and_replay):
    balance = llmtape.tool(itertools.count(100).__next__, name="balance")
    pay = llmtape.tool(lambda: balance(), name="pay")
    assert record_and_replay(lambda: [balance(), pay(), balance()]) == [[100, 101, 102]] * 2


def test_decorating_a_sub_agent_later_costs_nothing(set_mode, client, expert, provider):
    for function in expert.__wrapped__, expert:
        set_mode("record-missing")
        with llmtape.tape("app"):
            assert function("Why") == "Answer 1 to Why"
    assert len(provider.requests) == 1


def test_a_miss_inside_fails_the_tape_and_is_not_the_tools_result(set_mode, client, cassettes):
    @llmtape.tool
    def forgiving():
        with contextlib.suppress(Exception), llmtape.tape("pinned", mode="replay"):
            return ask(client)

    set_mode("record")
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape("app"):
        forgiving()
    assert not cassettes()


def test_a_rate_limit_inside_is_not_saved_as_the_tools_error(set_mode, expert, provider, cassettes):
    provider.queue(failure(429))
    set_mode("record")
    with llmtape.tape("app"), pytest.raises(openai.RateLimitError):
        expert("Why")
    assert not cassettes()
