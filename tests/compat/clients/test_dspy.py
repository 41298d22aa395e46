"""DSPy's own HTTP client, against the fake provider."""

import asyncio
import shutil
import time
from pathlib import Path

import dspy
import pytest
from dspy.utils.exceptions import LMRateLimitError, LMTransportError

import llmtape
from llmtape import CassetteNotFoundError, LLMTapeError
from tests.compat.model import response_for
from tests.support import answers, wire
from tests.support.provider import KEY
from tests.support.results import done

PARIS = "<answer>\nIt is Paris.\n</answer>"
OLD_CASSETTE = (
    Path(__file__).parents[2] / "cassette/version2/cassettes/conversation_61f908fdbc07.yaml"
)
MODELS = {
    "chat": ("openai/gpt-test", "/v1", {"model_type": "chat"}),
    "responses": ("openai/gpt-test", "/v1", {"model_type": "responses"}),
    "anthropic": ("anthropic/claude-test", "/v1", {}),
    "gemini": ("gemini/gemini-test", "/v1beta", {}),
}


@pytest.fixture(autouse=True)
def new_cache():
    """The one on disk leaves a database open in each thread that uses it."""
    dspy.configure_cache(enable_disk_cache=False)


@pytest.fixture
def make(public_url):
    def make(api="chat", **options):
        model, path, more = MODELS[api]
        return dspy.LM(model, api_base=public_url + path, engine="lm15", **more, **options)

    return make


@pytest.fixture(params=["__call__", "acall"])
def ask(request):
    async def ask(lm, prompt="Hi"):
        [text] = await done(getattr(lm, request.param)(prompt))
        return text

    return ask


@pytest.fixture
def sleeps(monkeypatch):
    """The seconds that anyone has asked to sleep."""
    asked, sleep = [], asyncio.sleep
    monkeypatch.setattr(time, "sleep", asked.append)
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: asked.append(seconds) or sleep(0))
    return asked


@pytest.mark.parametrize("api", MODELS)
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
async def test_a_program_is_recorded_replayed_and_scripted(
    three_ways, make, api, is_async, streamed
):
    async def app():
        program = dspy.Predict("question -> answer")
        with dspy.context(lm=make(api, api_key=KEY)):
            if not streamed:
                return (await done((program.acall if is_async else program)(question="?"))).answer
            listeners = [dspy.streaming.StreamListener("answer")]
            stream = dspy.streamify(program, stream_listeners=listeners, is_async_program=is_async)
            *pieces, last = [item async for item in stream(question="?")]
            assert "".join(piece.chunk for piece in pieces).strip() == last.answer
            return last.answer

    assert await three_ways(app, PARIS) == "It is Paris."


async def test_chunks_reach_the_app_while_they_are_recorded(make, provider):
    response = wire.stream(*answers.chat_events(PARIS))
    gate = wire.held(response, after=2)
    provider.queue(response)
    async with llmtape.tape("t", mode="record") as t:
        with dspy.context(lm=make(api_key=KEY, num_retries=0)):
            async for _ in dspy.streamify(dspy.Predict("question -> answer"))(question="?"):
                gate.set()
    assert [call.text for call in t.calls] == [PARIS]


async def test_replay_needs_no_key_and_a_live_call_does(make, ask, provider, set_mode, monkeypatch):
    with llmtape.tape("t", mode="record"):
        recorded = await ask(make(api_key=KEY))
    set_mode("replay")
    lm = make()
    with llmtape.tape("t"):
        assert await ask(lm) == recorded
    set_mode(None)
    with pytest.raises(LLMTapeError, match="key is missing"):
        await ask(lm)
    assert len(provider.requests) == 1
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    await ask(lm)
    assert provider.requests[1].headers["authorization"] == f"Bearer {KEY}"


async def test_a_cloud_is_not_signed_in_to_offline(ask, public_url, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setattr("dspy._vendor.lm15.cloud.chains.resolve", None)
    with llmtape.tape("t", script=["Hello."]):
        assert await ask(dspy.LM("bedrock-chat:some.model", api_base=public_url)) == "Hello."


def test_a_call_that_is_let_out_is_signed(provider, public_url, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)
    provider.queue(response_for("Live."))
    with llmtape.tape("t", endpoints=["!provider.test"]):
        assert dspy.LM("bedrock-chat:some.model", api_base=public_url)("Hi") == ["Live."]
    assert "Credential=made-up/" in provider.requests[0].headers["authorization"]


async def test_a_miss_reaches_the_app_as_it_is(make, ask, provider):
    with pytest.raises(CassetteNotFoundError), llmtape.tape("t") as t:
        await ask(make())
    assert (len(t.misses), provider.requests) == (1, [])


@pytest.mark.parametrize(
    ("reply", "raised"),
    [
        (llmtape.error("rate_limit"), LMRateLimitError),
        (llmtape.error("connection"), LMTransportError),
        (ZeroDivisionError(), ZeroDivisionError),
    ],
)
async def test_a_scripted_error_outlasts_the_retries(make, ask, sleeps, reply, raised):
    with llmtape.tape("t", script=[reply, "Hello."]) as t:
        with pytest.raises(raised):
            await ask(make())
        assert await ask(make()) == "Hello."
    assert (len(t.calls), any(sleeps)) == (2, False)


async def test_retries_sleep_only_when_live(make, ask, provider, set_mode, sleeps):
    provider.queue(wire.hang_up(), response_for("Hello."))
    for mode, count in [("record", 1), ("replay", 0)]:
        set_mode(mode)
        sleeps.clear()
        with llmtape.tape("t", record_errors=True) as t:
            assert await ask(make(api_key=KEY)) == "Hello."
        assert (len(t.calls), len([*filter(None, sleeps)])) == (2, count)


async def test_a_tape_has_a_cache_of_its_own(make, ask, provider):
    lm = make(api_key=KEY)
    before = await ask(lm)
    with llmtape.tape("t", mode="record") as t:
        assert await ask(lm) == await ask(lm) != before
    assert len(t.calls) == 1
    with llmtape.tape("t", script=["Scripted."]):
        assert await ask(lm, "Again") == "Scripted."
    assert await ask(lm) == before
    assert await ask(lm, "Again") == "Answer 3 to Again"


def test_a_scripted_reply_stays_out_of_the_cache_on_disk(make, tmp_path):
    dspy.configure_cache(enable_memory_cache=False, disk_cache_dir=str(tmp_path / "dspy"))
    with llmtape.tape("t", script=["Scripted."]):
        assert make()("Hi") == make()("Hi") == ["Scripted."]
    with dspy.cache.disk_cache as stored:
        assert len(stored) == 0


def test_dspys_own_cache_answers_no_tape_with_old_cassettes(make, provider, cassette_dir):
    lm = make(api_key=KEY)
    lm("Hi")
    cassette_dir.mkdir()
    shutil.copy(OLD_CASSETTE, cassette_dir / "t_61f908fdbc07.yaml")
    with pytest.raises(CassetteNotFoundError), llmtape.tape("t"):
        lm("Hi")
    assert len(provider.requests) == 1


def test_a_cache_that_is_off_stays_off(make):
    with llmtape.tape("t", script=["One", "Two", "Three", "Four"]):
        assert make(cache=False)("Hi") + make(cache=False)("Hi") == ["One", "Two"]
        dspy.cache.enable_disk_cache = dspy.cache.enable_memory_cache = False
        assert make()("Hi") + make()("Hi") == ["Three", "Four"]


def test_the_threads_of_a_batch_are_in_the_tape(make, provider, set_mode):
    provider.queue(*[response_for(PARIS)] * 3)
    examples = [dspy.Example(question=text).with_inputs("question") for text in "abc"]
    for mode in ("record", "replay"):
        set_mode(mode)
        with llmtape.tape("t") as t, dspy.context(lm=make(api_key=KEY)):
            results = dspy.Predict("question -> answer").batch(examples, num_threads=3)
        assert ([each.answer for each in results], len(t.calls)) == (["It is Paris."] * 3, 3)
        provider.stop()


def test_a_miss_that_a_batch_swallows_fails_the_tape(make):
    examples = [dspy.Example(question="a").with_inputs("question")]
    with pytest.raises(CassetteNotFoundError), llmtape.tape("t"), dspy.context(lm=make()):
        assert dspy.Predict("question -> answer").batch(examples, num_threads=2) == [None]


def test_a_release_whose_transport_has_moved_sends_nothing(provider, project):
    code = f"""
import dspy, llmtape, pytest
from dspy._vendor.lm15 import transports
lm = dspy.LM("openai/gpt-test", api_key="key", api_base={provider.url!r}, cache=False)
del transports.StdlibTransport
with llmtape.tape("other", script=[]):
    pass
with pytest.raises(llmtape.TapeUnsupportedError) as error, llmtape.tape("t"):
    lm("Hi")
print(error.value)
"""
    assert "StdlibTransport.stream is missing" in project.python("-c", code).stdout
    assert provider.requests == []
