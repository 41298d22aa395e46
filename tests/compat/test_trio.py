"""The SDKs' async clients under trio."""

import threading

import pytest
import trio

import llmtape
from tests.support import answers, wire
from tests.support.calls import ask_async, send, text_of
from tests.support.results import settled, until_error


@pytest.fixture
def client(clients, sdk):
    # aiohttp, which Gemini prefers, needs asyncio.
    return clients.async_gemini(aiohttp=False) if sdk == "gemini" else clients.make_async(sdk)


def test_tasks_keep_their_own_tapes(client, provider, set_mode, streamed):
    async def main(script_for=lambda name: None):
        results = {}

        async def task(name):
            async with llmtape.tape(name, script=script_for(name)) as tape:
                results[name] = await ask_async(client, name, stream=streamed)
            assert tape.call_count == 1

        async with trio.open_nursery() as nursery:
            for name in ("red", "green", "blue"):
                nursery.start_soon(task, name)
        return results

    set_mode("record")
    recorded = trio.run(main)
    assert [text.split()[-1] for text in recorded.values()] == list(recorded)
    provider.stop()
    set_mode(None)
    assert trio.run(main) == recorded
    assert trio.run(main, lambda name: [name.upper()]) == {name: name.upper() for name in recorded}


# trio warns of the SDKs' inner generators, which a caller has no way to close.
@pytest.mark.filterwarnings("ignore:Async generator .* was garbage collected:ResourceWarning")
@pytest.mark.parametrize("closes", [True, False], ids=["closed", "abandoned"])
def test_a_stream_that_was_left_early_is_saved_whole(client, provider, set_mode, closes):
    @llmtape.tape("chat")
    async def first_word():
        stream = await send(client, stream=True)
        async for chunk in stream:
            if text := text_of(chunk):
                if closes:
                    await (stream.close() if hasattr(stream, "close") else stream.aclose())
                break
        return text.strip()

    set_mode("record")
    assert trio.run(first_word) == "Answer"
    provider.stop()
    set_mode(None)
    whole = llmtape.tape("chat")(lambda: ask_async(client, stream=True))
    assert trio.run(whole) == "Answer 1 to Hi"


def test_a_miss_is_raised_as_it_is(client, provider):
    with pytest.raises(llmtape.CassetteNotFoundError):
        trio.run(llmtape.tape("chat")(ask_async), client)
    assert provider.requests == []


def test_a_feed_replays_as_far_as_it_was_read(clients, provider, set_mode):
    @llmtape.tape("feed")
    async def turn():
        async with await clients.async_anthropic().beta.sessions.events.stream("s") as stream:
            first = await anext(stream)
            with trio.move_on_after(0.05) as waiting:
                await anext(stream)
        return first.id, waiting.cancelled_caught

    gate = threading.Event()
    provider.queue(wire.stream({"type": "agent.message", "id": "1", "content": []}, gate))
    for mode in ("record", None):
        set_mode(mode)
        assert trio.run(turn) == ("1", True)
    gate.set()
    assert len(provider.requests) == 1


def test_record_errors_replays_a_stream_that_dropped(clients, provider, set_mode):
    @llmtape.tape("chat", record_errors=True)
    async def read():
        return await settled(until_error(send(clients.async_openai(), stream=True)))

    provider.queue(wire.stream(answers.chat_chunk(content="One"), wire.DROP))
    set_mode("record")
    live = trio.run(read)
    set_mode(None)
    assert trio.run(read) == live
    assert (len(live), len(provider.requests)) == (2, 1)
