"""The sweep, mocks and pytest's summary."""

import re

import pytest
from websockets.exceptions import ConnectionClosedError

import llmtape


@pytest.mark.parametrize("options", [{}, {"script": llmtape.reply("Hello you", times=2)}])
async def test_each_response_gets_the_faults(talker, provider, set_mode, saved, options):
    @llmtape.tape(**options)
    async def run():
        said = []
        async with talker.open() as voice:
            for question in "Hi", "Bye":
                text = await voice.ask(question)
                said.append(await voice.respond() if text == "rate_limit_exceeded" else text)
        return said

    set_mode("record")
    await run()
    before, rows = (len(provider.requests), saved()), await llmtape.sweep(run)
    outcomes = {
        "rate_limit": "recovered",
        **dict.fromkeys(["timeout", "cut"], "raised"),
        **dict.fromkeys(["outage", "length", "refusal", "empty"], "different"),
    }
    assert {(row.call, row.fault): row.outcome for row in rows} == {
        (f"model call {n}", fault): outcome for n in (1, 2) for fault, outcome in outcomes.items()
    }
    assert (len(provider.requests), saved()) == before


async def test_an_app_that_connects_again_recovers(talker, set_mode):
    @llmtape.tape
    async def run():
        try:
            return await talker("Hi", "Bye")
        except (ConnectionClosedError, TimeoutError):
            return await talker("Hi", "Bye")

    set_mode("record")
    await run()
    rows = await llmtape.sweep(run, faults=["cut", "timeout"])
    assert [row.outcome for row in rows] == ["recovered"] * 4


async def test_an_app_that_overlooks_an_error_event_is_still_waiting(talker, set_mode, impatient):
    @llmtape.tape
    async def run():
        async with talker.open() as voice:
            await voice.send("response.create")
            await voice.until("response.done")

    set_mode("record")
    await run()
    [row] = await llmtape.sweep(run, faults="rate_limit")
    assert (row.outcome, "still waiting" in row.detail) == ("repeated", True)


@pytest.mark.parametrize("option", ["endpoints", "services"])
async def test_other_sockets_replay_with_no_faults(talker, provider, set_mode, option):
    @llmtape.tape(**{option: "localhost/own"})
    async def run():
        async with talker.open(f"{provider.ws}/own") as voice:
            await voice.ask("Hi")
        return await talker("Hi")

    set_mode("record")
    await run()
    rows = await llmtape.sweep(run, faults="outage")
    assert ([row.call for row in rows], len(provider.requests)) == (["model call 1"], 2)


@pytest.mark.parametrize(
    "options", [{"services": "localhost/own", "run_tools": True}, {"endpoints": "!localhost"}]
)
async def test_no_option_lets_a_socket_out(talker, provider, options):
    talker.url = f"{provider.ws}/own" if "services" in options else talker.url

    @llmtape.tape(**options)
    async def run():
        await talker("Hi")

    with pytest.raises(llmtape.TapeUnsupportedError, match="sends nothing"):
        await llmtape.sweep(run)
    assert provider.requests == []


TESTS = """
    import json, os, pytest
    from websockets.sync.client import connect

    def talk(*texts):
        with connect(os.environ["URL"]) as socket:
            for text in texts:
                socket.send(json.dumps({"type": "response.create", "model": "m", "input": text}))
                while (event := json.loads(socket.recv()))["type"] != "response.completed":
                    pass
        return event["response"]["output"][0]["content"][0]["text"]

    @pytest.mark.llm_record
    def test_first():
        talk(os.environ["TEXT"], "Bye")

    @pytest.mark.llm_record
    def test_later():
        talk("Hi", os.environ["TEXT"])

    @pytest.mark.llm_record(also=["test_later"])
    def test_mocked(mock_openai):
        assert talk("Hi", "One") == "You said: One"

    @pytest.mark.llm_record(also=["test_later"])
    def test_queued(mock_openai):
        mock_openai.add_response("Mine")
        assert talk("Hi") == "Mine"

    @pytest.mark.llm_record
    def test_new():
        talk("Hi")
"""


def test_under_pytest_mocks_leave_it_to_the_tape_and_the_summary_names_the_mode(project, provider):
    def run(text, *args):
        env = {"URL": f"{provider.ws}/v1/responses", "TEXT": text}
        return project.python("-m", "pytest", "-q", *args, env=env, check=False).stdout

    project.write("test_it.py", TESTS)
    assert "2 passed" in run("One", "--llm-record=record", "-k", "first or later")
    out = run("Two")
    anew, missing = out.partition("To record these anew:")[2].split("To record what is missing:")
    assert "3 failed, 2 passed" in out
    assert re.findall(r"::(\w+)|=(record\S*)", anew) == [
        ("test_first", ""),
        ("test_later", ""),
        ("", "record"),
    ]
    assert "::test_new --llm-record=record-missing" in missing
