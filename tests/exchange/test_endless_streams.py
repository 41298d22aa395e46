"""A feed of events stays open after its turn, so it is saved as far as the app read it."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import llmtape
from tests.support import answers, wire
from tests.support.calls import ask, send
from tests.support.results import done, entered

EVENTS = [
    {"type": "agent.message", "id": "1", "content": [{"type": "text", "text": "Hello"}]},
    {"type": "session.status_idle", "id": "2", "stop_reason": {"type": "end_turn"}},
]


@pytest.fixture(params=["openai", "anthropic"])
def sdk(request):
    return request.param


@pytest.fixture
def feed(provider):
    """The provider sends two events and a half, and then nothing until this is set."""
    gate = threading.Event()
    provider.queue(wire.stream(*EVENTS, "event: agent.", gate))
    yield gate
    gate.set()


def events_of(client):
    beta = client.beta
    for owner in (beta, getattr(beta, "agents", None)):
        if hasattr(owner, "sessions"):
            return owner.sessions.events.stream("session_1")
    pytest.skip("not in this release")


async def take(stream, count):
    step = stream.__anext__ if hasattr(stream, "__anext__") else stream.__next__
    return [(await done(step())).id for _ in range(count)]


@pytest.mark.parametrize("closes", [True, False], ids=["closed", "left open"])
async def test_a_feed_is_saved_as_far_as_it_was_read(
    make_client, sdk, feed, recording, replaying, logged, closes
):
    client = make_client(sdk)

    async def turn(count):
        stream = await done(events_of(client))
        async with entered(stream) if closes else contextlib.nullcontext():
            return await take(stream, count)

    async with recording():
        assert await turn(2) == ["1", "2"]
    with replaying() as tape:
        assert await turn(2) == ["1", "2"]
    assert (tape.last_call.outcome, logged()) == ("success", [])
    with pytest.raises(llmtape.CassetteNotFoundError, match="read further"), replaying():
        await turn(3)


async def test_a_feed_never_replaces_another_turns(clients, sdk, provider, set_mode, cassettes):
    async def turn():
        with llmtape.tape("turn"), events_of(clients.make(sdk)) as stream:
            return await take(stream, 1)

    gate = threading.Event()
    provider.queue(*(wire.stream(event, gate) for event in EVENTS))
    set_mode("record")
    assert await turn() == ["1"]
    with pytest.raises(llmtape.ConfigError, match="one tape around the calls"):
        await turn()
    gate.set()
    assert cassettes() == []


async def test_a_feed_stays_open_across_other_calls(
    make_client, sdk, provider, recording, replaying
):
    client, gate = make_client(sdk), threading.Event()
    provider.queue(wire.stream(EVENTS[0], gate, EVENTS[1], hold := threading.Event()))

    async def turn():
        async with entered(await done(events_of(client))) as stream:
            first = await take(stream, 1)
            await done(client.post("/files", cast_to=object))
            gate.set()
            return first + await take(stream, 1)

    async with recording():
        assert await turn() == ["1", "2"]
    hold.set()
    with replaying():
        assert await turn() == ["1", "2"]


async def test_a_reader_that_is_cancelled_while_it_waits_also_waits_in_replay(
    clients, sdk, feed, recording, replaying
):
    async def turn():
        async with await events_of(clients.make_async(sdk)) as stream:
            got = await take(stream, 2)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(take(stream, 1), 0.05)
        return got

    async with recording():
        assert await turn() == ["1", "2"]
    with replaying():
        assert await turn() == ["1", "2"]


async def test_a_reader_whose_feed_another_task_closes_is_no_miss(
    clients, sdk, feed, recording, replaying
):
    async def turn():
        async with await events_of(clients.make_async(sdk)) as stream:
            got = await take(stream, 2)
            reader = asyncio.create_task(take(stream, 1))
            await asyncio.sleep(0.05)
            assert not reader.done()
        feed.set()
        await asyncio.gather(reader, return_exceptions=True)
        return got

    async with recording():
        assert await turn() == ["1", "2"]
    with replaying():
        assert await turn() == ["1", "2"]


def test_a_reader_whose_feed_another_thread_closes_is_no_miss(
    clients, sdk, feed, recording, replaying
):
    def turn():
        with ThreadPoolExecutor() as pool, events_of(clients.make(sdk)) as stream:
            got = [next(stream).id, next(stream).id]
            reader = pool.submit(next, stream, None)
            assert not wait([reader], 0.1).done
            stream.close()
            feed.set()
        return got

    with recording():
        assert turn() == ["1", "2"]
    with replaying():
        assert turn() == ["1", "2"]


def test_a_response_that_is_fetched_as_a_stream_has_an_end(clients, provider, recording, replaying):
    def fetch():
        return clients.openai().responses.retrieve("resp_1", stream=True)

    response = wire.stream(*answers.response_events("One two"))
    gate = wire.held(response, after=1)
    provider.queue(response)
    with recording():
        stream = fetch()
        next(stream), gate.set()
    assert list(stream)[-1].type == "response.completed"
    with replaying():
        assert list(fetch())[-1].type == "response.completed"


def test_a_generation_has_an_end_whatever_the_gateways_path(
    clients, provider, sdk, recording, replaying
):
    client = clients.make(sdk, base_url=f"{provider.url}/sessions/1/v1")
    with recording(), send(client, stream=True) as stream:
        next(stream)
    with replaying():
        assert ask(client, stream=True) == "Answer 1 to Hi"


def test_a_feed_that_gave_no_event_replaces_none_that_did(
    clients, sdk, provider, feed, recording, replaying
):
    client = clients.make(sdk)
    with recording(), events_of(client) as stream:
        next(stream), next(stream)
    provider.queue(wire.stream(feed), wire.failure(529, "Overloaded."))
    with pytest.raises(Exception, match="Overloaded"), recording(), events_of(client):
        client.post("/sessions/session_1/events", cast_to=object)
    with replaying(), events_of(client) as stream:
        assert [next(stream).id, next(stream).id] == ["1", "2"]
