"""What only aiohttp does. The rest is in test_stacks.py."""

import asyncio
import subprocess
import sys

import aiohttp
import pytest

import llmtape
from tests.support import wire
from tests.support.stacks import BODY, PATH

STREAMED = BODY | {"stream": True}


@pytest.fixture
def url(public_url):
    return public_url + PATH


def new_session(**options):
    connector = aiohttp.TCPConnector(limit=1, resolver=aiohttp.ThreadedResolver())
    return aiohttp.ClientSession(connector=connector, **options)


def held_story(provider):
    provider.queue(response := wire.stream({"n": 1}, {"n": 2}, "data: [DONE]\n\n"))
    return wire.held(response, after=1)


async def test_calls_at_the_same_time_share_one_connection(url, set_mode):
    async def ask(word):
        async with session.post(url, json=BODY | {"model": word}) as response:
            return (await response.text()).split("Answer ")[1][0]

    answers = []
    for mode in "record", "replay":
        set_mode(mode)
        async with llmtape.tape(), new_session() as session:
            answers.append(await asyncio.gather(*map(ask, "abc")))
    assert answers[0] == answers[1] and sorted(answers[0]) == ["1", "2", "3"]


async def test_a_read_that_is_given_up_does_not_end_the_stream(url, provider, set_mode, cassettes):
    gate = held_story(provider)
    set_mode("record")
    async with llmtape.tape(), new_session() as session, session.post(url, json=BODY) as response:
        await response.content.readany()
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(response.content.readany(), 0.01)
        gate.set()
        assert b"[DONE]" in await response.read()
    assert len(cassettes()) == 1


async def test_a_cancelled_call_is_not_saved_and_does_not_wait(url, provider, set_mode, cassettes):
    async def read():
        async with new_session() as session, session.post(url, json=BODY) as response:
            async for _ in response.content:
                begun.set()

    gate, begun = held_story(provider), asyncio.Event()
    set_mode("record")
    async with llmtape.tape():
        task = asyncio.create_task(read())
        await begun.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    gate.set()
    assert cassettes() == []


async def test_the_total_timeout_holds_in_a_stream(url, provider, set_mode, cassettes):
    gate = held_story(provider)
    set_mode("record")
    async with llmtape.tape(), new_session(timeout=aiohttp.ClientTimeout(total=0.2)) as session:
        with pytest.raises(asyncio.TimeoutError):
            await (await session.post(url, json=BODY)).read()
    gate.set()
    assert cassettes() == []


async def test_a_stream_that_is_left_at_its_last_event_is_saved_at_once(url, set_mode, cassettes):
    set_mode("record")
    async with new_session() as session:
        with llmtape.tape():
            async with session.post(url, json=STREAMED) as response:
                await response.content.readuntil(b"[DONE]")
        assert len(cassettes()) == 1


async def test_a_tracer_sees_a_recorded_request_once(url, set_mode):
    async def note(*_):
        seen.append("sent")

    seen, tracer = [], aiohttp.TraceConfig()
    tracer.on_request_headers_sent.append(note)
    set_mode("record")
    async with llmtape.tape(), new_session(trace_configs=[tracer]) as session:
        assert (await session.post(url, json=BODY)).status == 200
    assert seen == ["sent"]


async def test_a_form_and_a_large_answer_are_replayed(public_url, provider, set_mode):
    provider.queue(wire.whole({"text": "word " * 100_000}))
    for mode in "record", "replay":
        set_mode(mode)
        form = aiohttp.FormData({"model": "m"})
        form.add_field("file", b"\xff\x00", filename="a.wav")
        async with llmtape.tape(endpoints=["provider.test"]), new_session() as session:
            response = await session.post(f"{public_url}/v1/audio/transcriptions", data=form)
            assert len((await response.json())["text"]) == 500_000
    assert [b"\xff\x00" in request.body for request in provider.requests] == [True]


@pytest.mark.parametrize("option", ["expect100", "chunked"])
async def test_other_ways_to_send_a_body(url, provider, set_mode, option):
    for mode in "record", "replay":
        set_mode(mode)
        async with llmtape.tape(), new_session() as session:
            response = await session.post(url, json=BODY, **{option: True})
            assert "Answer 1 to Hi" in await response.text()
    assert len(provider.requests) == 1


async def test_a_websocket_is_refused(public_url, provider):
    with pytest.raises(llmtape.TapeUnsupportedError, match="aiohttp's WebSocket"):
        async with llmtape.tape(script=[], endpoints=["provider.test"]), new_session() as session:
            await session.ws_connect(f"{public_url}/v1/realtime")
    assert provider.requests == []


APP = """
import asyncio, sys
sys.modules["anyio"] = None
import aiohttp, llmtape

@llmtape.tape(endpoints=["localhost"], pace=100)
async def ask():
    async with aiohttp.ClientSession() as session:
        response = await session.post(sys.argv[1], json={"messages": ["Hi"], "stream": True})
        print((await response.content.readline())[:5])

asyncio.run(ask())
"""


def test_anyio_is_not_needed(provider, set_mode, tmp_path):
    (app := tmp_path / "app.py").write_text(APP)
    last = {"choices": [{"finish_reason": "stop"}]}
    provider.queue(wire.stream({"n": 1}, last, "data: [DONE]\n\n"))
    for mode in "record", "replay":
        set_mode(mode)
        result = subprocess.run([sys.executable, app, provider.url + PATH], capture_output=True)
        assert (result.stdout.strip(), result.stderr) == (b"b'data:'", b"")
    assert len(provider.requests) == 1
