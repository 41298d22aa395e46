"""`record-missing` asks again for a saved failure, and no mode but `record` undoes an edit."""

import json
import uuid

import ollama
import openai
import pytest
import yaml

import llmtape
from llmtape._run.run import current_run
from llmtape._run.summary import Summary
from tests.exchange.test_refresh import backdate
from tests.support import bedrock, wire
from tests.support import ollama as ollama_server
from tests.support.aws import aws, chain, said, streamed  # noqa: F401
from tests.support.calls import ask, send, text_of
from tests.support.results import done, each

# ruff: noqa: F811

MISSING = "record-missing"


def not_pulled(message="Not pulled."):
    return wire.failure(404, message, headers={"x-request-id": uuid.uuid4().hex})


def asked(client, prompt="Hi"):
    try:
        return ask(client, prompt)
    except openai.APIStatusError as error:
        return error.status_code


@pytest.fixture
def run(clients, provider, set_mode):
    """A new run, with two entries into the tape that must agree."""

    def run(mode, *responses, client=None, **options):
        provider.queue(*responses)
        set_mode(mode)
        results = []
        for _ in range(2):
            with llmtape.tape("chat", **options) as tape:
                results.append(asked(client or clients.openai()))
            assert tape.call_count == 1
        assert results[0] == results[1]
        return results[0]

    return run


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("mode", [MISSING, "refresh"])
def test_a_saved_failure_is_asked_for_once_in_each_run_until_it_is_gone(run, provider, saved, mode):
    assert run(MISSING, not_pulled()) == run("replay") == 404
    before = saved()
    assert run(mode, not_pulled()) == 404
    assert (len(provider.requests), saved()) == (2, before)
    assert run(mode, wire.failure(400)) == run("replay") == 400
    assert run(mode) == run(mode) == run("replay") == "Answer 4 to Hi"


async def test_every_sdk_asks_again(make_client, sdk, provider, set_mode):
    client = make_client(sdk)
    for response in not_pulled(), wire.hang_up():
        provider.queue(response)
        set_mode(MISSING)
        with llmtape.tape("chat"), pytest.raises(Exception, match="Not pulled"):
            await done(send(client))
    set_mode(MISSING)
    with llmtape.tape("chat"):
        assert text_of(await done(send(client))) == "Answer 3 to Hi"


def test_each_of_several_failures_is_asked_for(clients, provider, set_mode):
    provider.queue(*[not_pulled()] * 3)
    for expected in [404, 404], [404, "Answer 4 to Hi"], ["Answer 5 to Hi", "Answer 4 to Hi"]:
        for mode in MISSING, "replay":
            set_mode(mode)
            with llmtape.tape("chat"):
                assert [asked(clients.openai()) for _ in range(2)] == expected


@pytest.mark.parametrize("response", [wire.hang_up(), wire.failure(401), wire.failure(503)])
def test_the_failure_replays_if_asking_again_brings_no_answer(run, provider, saved, response):
    run(MISSING, not_pulled())
    before = saved()
    assert run(MISSING, response) == 404
    assert (len(provider.requests), saved()) == (2, before)


def test_the_failure_replays_with_no_key(run, provider, set_mode):
    run(MISSING, not_pulled())
    set_mode(MISSING)
    with llmtape.tape("chat") as tape, openai.OpenAI(base_url=f"{provider.url}/v1") as client:
        assert asked(client) == 404
    assert (tape.last_call.source, len(provider.requests)) == ("replayed", 1)


async def test_the_failure_replays_with_no_aws_credentials(aws, chain, provider, set_mode):
    provider.queue(bedrock.failure(404, "ResourceNotFoundException", "No such model."))
    for chain.has_keys in True, False:
        set_mode(MISSING)
        async with llmtape.tape("chat") as tape:
            with pytest.raises(Exception, match="No such model"):
                await said(await aws.client(keys={}))
    assert [call.source for call in tape.calls] == ["replayed"]


@pytest.mark.parametrize("when", ["recorded", "run"])
def test_a_failure_that_the_tape_wants_is_not_asked_for(run, when):
    run(MISSING, not_pulled(), record_errors=when == "recorded")
    assert run(MISSING, record_errors=when == "run") == 404


@pytest.mark.parametrize("change", [("status: 404", "status: 418"), ("ask_again", "was_asked")])
def test_an_edited_or_unmarked_failure_is_not_asked_for(run, provider, cassettes, change):
    run(MISSING, not_pulled())
    edit(cassettes()[0], *change)
    assert run(MISSING) in (404, 418)
    assert len(provider.requests) == 1


def test_a_lookup_and_a_tool_are_not_asked_again(clients, provider, set_mode):
    fails = llmtape.tool(lambda: 1 / 0, name="fails")
    provider.queue(not_pulled())
    for source in "recorded", "replayed":
        set_mode(MISSING)
        with llmtape.tape("chat") as tape:
            with pytest.raises(openai.NotFoundError):
                clients.openai().files.retrieve("f1")
            with pytest.raises(ZeroDivisionError):
                fails()
        assert tape.last_call.source == tape.tool_runs[0].source == source


PAGE = wire.raw("<h1>Sign in</h1>", content_type="text/html")
SIGN_IN = [wire.raw(status=307, headers={"location": "/sign-in"}), PAGE]
NOT_ANSWERS = {
    "page": [PAGE],
    "text": [wire.raw("upstream connect error", content_type="text/plain")],
    "other JSON": [wire.whole({"detail": "Not authenticated"})],
    "307": SIGN_IN,
    "302": [wire.raw(status=302, headers={"location": "/sign-in"}), PAGE],
}


@pytest.mark.parametrize("kind", NOT_ANSWERS)
def test_a_gateways_answer_neither_stays_nor_replaces(clients, provider, set_mode, logged, kind):
    for mode in MISSING, "record":
        provider.queue(*NOT_ANSWERS[kind])
        set_mode(mode)
        with llmtape.tape("chat"):
            send(clients.openai())
        assert "record_errors=True" in logged()[-1]
        set_mode(MISSING)
        with llmtape.tape("chat"):
            assert ask(clients.openai()) == f"Answer {len(NOT_ANSWERS[kind]) + 1} to Hi"


def test_a_runner_that_crashed_in_mid_stream_is_asked_again(provider, set_mode):
    crash = ollama_server.lines({"message": {"role": "assistant"}}, {"error": "It stopped."})
    provider.queue(crash, ollama_server.streamed("Hello"))

    def chat(mode):
        set_mode(mode)
        with llmtape.tape("chat"), ollama.Client(provider.url) as client:
            return "".join(e.message.content or "" for e in client.chat("m", [], stream=True))

    for mode in MISSING, "replay":
        with pytest.raises(ollama.ResponseError):
            chat(mode)
    assert chat(MISSING) == chat("replay") == "Hello"


@pytest.mark.parametrize("frames", [2, -1], ids=["in its text", "before its metadata"])
async def test_a_bedrock_stream_that_stops_early_is_a_failure(
    aws, provider, recording, saved, frames
):
    client, whole = await aws.client(), bedrock.converse_stream("One", " two")
    cut, states = bedrock.frames(*whole.pieces[:frames]), []
    for response in cut, whole, cut:
        provider.queue(response)
        async with recording() as tape:
            await streamed(client)
        states.append((tape.last_call.outcome, saved()))
    assert states == [("connection", {}), ("success", saved()), ("connection", saved())]


async def test_an_agent_may_say_what_looks_like_an_error(aws, provider, recording, replaying):
    client, error = await aws.client("bedrock-agent-runtime"), {"error": {"code": 503}}
    provider.queue(bedrock.frames(wire.aws_chunk(error)))
    for run in recording, replaying:
        with run() as tape:
            call = client.invoke_agent(agentId="A", agentAliasId="B", sessionId="talk")
            [event] = [event async for event in each((await done(call))["completion"])]
        assert (json.loads(event["chunk"]["bytes"]), tape.last_call.outcome) == (error, "success")


def test_refresh_leaves_an_edited_answer_and_does_not_call_it_stale(run, cassettes, logged):
    run("record")
    backdate(cassettes()[0], 0)
    edit(cassettes()[0], "Answer 1", "My answer")
    assert run("refresh") == run("replay") == "My answer to Hi"
    assert not any("days old" in warning for warning in logged())
    assert run("record") == "Answer 2 to Hi"


def test_refresh_leaves_a_replaced_side_file(clients, provider, set_mode, cassette_dir, cassettes):
    def speak(mode):
        set_mode(mode)
        with llmtape.tape("speech"):
            return clients.openai().audio.speech.create(model="m", voice="ash", input="Hi").content

    speak("record")
    backdate(cassettes()[0], 0)
    [sound] = set(cassette_dir.glob("speech*")) - set(cassettes())
    sound.write_bytes(b"ID3 mine")
    assert speak("refresh") == b"ID3 mine"


@pytest.mark.parametrize("stream", [False, True])
def test_another_layout_is_no_edit(clients, set_mode, cassettes, sdk, stream):
    for number, mode in enumerate(["record", "refresh"], 1):
        set_mode(mode)
        with llmtape.tape("chat"):
            assert ask(clients.make(sdk), stream=stream) == f"Answer {number} to Hi"
        [path] = cassettes()
        backdate(path, 0)
        text = yaml.safe_dump(yaml.safe_load(path.read_text()), indent=4, sort_keys=False)
        path.write_text(f"# Mine\n{text}", newline="\r\n")


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_new_masked_value_neither_makes_nor_hides_an_edit(
    clients, set_mode, cassettes, is_edited
):
    def talk(mode, times):
        prompt = f"Find {uuid.uuid4()}"
        set_mode(mode)
        with llmtape.tape("chat", mask=["uuid"]):
            return [ask(clients.openai(), prompt)[:8] for _ in range(times)]

    talk("record", 1)
    if is_edited:
        edit(cassettes()[0], "Answer 1", "Answer 0")
    talk(MISSING, 2)
    backdate(cassettes()[0], 0)
    assert talk("refresh", 2) == ["Answer 0" if is_edited else "Answer 3", "Answer 2"]


def test_a_failure_that_replays_again_leaves_nothing_half_recorded(run):
    run(MISSING, not_pulled())
    assert run(MISSING, not_pulled()) == 404
    assert not Summary(current_run().folder).cut_short
