"""Streams reach the caller as they arrive, and are saved whole or not at all."""

import asyncio
import contextlib

import pytest

from tests.support import answers, wire
from tests.support.calls import ask, ask_async, send, text_of
from tests.support.results import done, each, entered, every, until_error, within

MESSAGE = {"model": "claude-test", "max_tokens": 99, "messages": []}
TEXT = "One two three four"
EVENTS = {
    "openai": answers.chat_events,
    "anthropic": answers.message_events,
    "gemini": answers.generated_events,
}


def in_small_reads(events):
    """Three bytes at a time, which cuts every emoji in two."""
    data = "".join(wire.stream(*events).pieces).encode()
    return wire.stream(*(data[start : start + 3] for start in range(0, len(data), 3)))


def tool_use(index, name, *pieces):
    block = {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": {}}
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    return answers.block_events(index, block, deltas)


async def test_a_chunk_reaches_the_caller_before_the_next_is_sent(
    make_client, provider, recording, sdk
):
    response = wire.stream(*EVENTS[sdk](TEXT))
    gate = wire.held(response, after=1)
    provider.queue(response)
    text = ""
    with recording():
        async for chunk in each(send(make_client(sdk), stream=True)):
            gate.set()
            text += text_of(chunk)
    assert text == TEXT


async def test_thinking_a_signature_tool_calls_and_unknown_fields_replay_equal(
    round_trip, make_client
):
    thoughts = [{"type": "thinking_delta", "thinking": word} for word in ("Rain ", "🌧", "?\n")]
    signature = {"type": "signature_delta", "signature": "c2lnbmVk+/=", "unheard_of": [None, 1.5]}
    thinking = {"type": "thinking", "thinking": "", "signature": ""}
    blocks = [
        *answers.block_events(0, thinking, [*thoughts, signature]),
        {"type": "ping"},
        *tool_use(1, "weather", "", '{"city', '": "Oslo"}'),
        *tool_use(2, "clock", '{"zone": ', '"CET"}'),
    ]
    client = make_client("anthropic")
    events, (_, final) = await round_trip(
        lambda: within(client.messages.stream(**MESSAGE), every, lambda s: s.get_final_message()),
        in_small_reads(answers.events_around(blocks, "tool_use")),
    )
    thought, weather, clock = final["content"]
    assert (thought["thinking"], thought["signature"]) == ("Rain 🌧?\n", "c2lnbmVk+/=")
    assert (weather["input"], clock["input"]) == ({"city": "Oslo"}, {"zone": "CET"})
    assert "'unheard_of': [None, 1.5]" in str(events)


async def test_an_emoji_split_across_reads_replays_equal(round_trip, make_client, sdk):
    client = make_client(sdk)

    async def texts():
        return "".join(map(text_of, await every(send(client, stream=True))))

    text = "Rain 🌧 in  Tromsø\r\n東京 "
    assert await round_trip(texts, in_small_reads(EVENTS[sdk](text))) == text


async def test_comments_and_crlf_between_events_replay_equal(round_trip, clients):
    pieces = wire.stream(*answers.chat_events(TEXT)).pieces
    response = wire.stream(": waiting\r\n\r\n", *(p.replace("\n", "\r\n") for p in pieces))
    assert await round_trip(lambda: ask(clients.openai(), stream=True), response) == TEXT


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
async def test_an_error_event_replays_as_the_same_exception(round_trip, make_client, sdk):
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": "Filtered."}}
    client = make_client(sdk)
    *chunks, (kind, message) = await round_trip(
        lambda: until_error(send(client, stream=True)), wire.stream(*EVENTS[sdk](TEXT)[:3], error)
    )
    assert len(chunks) == 3
    assert kind.__module__.startswith(sdk)
    assert "Filtered." in message


def test_a_stream_that_the_caller_broke_out_of_is_saved_whole(clients, recording, replaying, sdk):
    client = clients.make(sdk)
    with recording():
        for _ in send(client, stream=True):
            break
    with replaying():
        assert ask(client, stream=True) == "Answer 1 to Hi"


async def test_an_async_stream_that_the_caller_broke_out_of_is_saved_whole(
    clients, recording, replaying, sdk
):
    client = clients.make_async(sdk)
    async with recording():
        async for _ in await send(client, stream=True):
            break
    with replaying():
        assert await ask_async(client, stream=True) == "Answer 1 to Hi"


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
async def test_a_stream_closed_unread_is_saved_whole(
    clients, make_client, recording, replaying, sdk
):
    with recording():
        async with entered(await done(send(make_client(sdk), stream=True))):
            pass
    with replaying():
        assert ask(clients.make(sdk), stream=True) == "Answer 1 to Hi"


def test_the_rest_of_a_closed_stream_is_awaited_only_until_the_timeout(
    clients, provider, recording, saved, logged
):
    response = wire.stream(*answers.chat_events(TEXT))
    gate = wire.held(response, after=1)
    provider.queue(response)
    with recording(), send(clients.openai(timeout=0.5), stream=True) as stream:
        assert text_of(next(stream)) == "One "
    gate.set()
    assert saved() == {}
    assert len(logged()) == 1


async def test_a_stream_that_breaks_saves_nothing_and_warns(
    make_client, provider, recording, saved, logged, sdk
):
    provider.queue(wire.stream(*EVENTS[sdk](TEXT)[:2], wire.DROP))
    with recording():
        *chunks, _ = await until_error(send(make_client(sdk), stream=True))
    assert len(chunks) == 2
    assert saved() == {}
    assert len(logged()) == 1


async def test_a_stream_that_is_cancelled_saves_nothing_and_warns(
    clients, provider, recording, saved, logged, sdk
):
    response = wire.stream(*EVENTS[sdk](TEXT))
    gate = wire.held(response, after=1)
    provider.queue(response)
    started = asyncio.Event()

    async def read():
        async for _ in await send(clients.make_async(sdk), stream=True):
            started.set()

    async with recording():
        task = asyncio.create_task(read())
        await started.wait()
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task
        gate.set()
    assert task.cancelled()
    assert saved() == {}
    assert len(logged()) == 1
