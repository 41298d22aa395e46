"""A stream that the app leaves early has been paid for, so it is saved however it was left."""

import asyncio
import contextlib
import gc
import weakref

import pytest

import llmtape
from llmtape._request.redact import Redactor
from tests.support import answers, wire
from tests.support.calls import ask, send, text_of

TEXT = "One two three four"
EVENTS = {
    "openai": answers.chat_events,
    "anthropic": answers.message_events,
    "gemini": answers.generated_events,
}


@pytest.fixture
def gate(provider, sdk):
    """The provider sends one event, and the rest once this is set."""
    response = wire.stream(*EVENTS[sdk](TEXT))
    gate = wire.held(response, after=1)
    provider.queue(response)
    yield gate
    gate.set()


@pytest.fixture
def replayed(clients, replaying, sdk):
    def replayed():
        with replaying():
            return ask(clients.make(sdk), stream=True)

    return replayed


@pytest.fixture
def garbage():
    """A weak reference to a cycle. Only a collection that someone asks for would free it."""

    def cycle():
        pass

    gc.disable()
    cycle.itself, reference = cycle, weakref.ref(cycle)
    del cycle
    yield reference
    gc.enable()


def close(stream):
    return stream.close() if hasattr(stream, "close") else stream.aclose()


async def breaks(client):
    async for _ in await send(client, stream=True):
        break


async def keeps_it(client):
    stream = await send(client, stream=True)
    await anext(stream)
    return stream


async def raises(client):
    with contextlib.suppress(LookupError):
        async for _ in await send(client, stream=True):
            raise LookupError


async def relayed(client):
    async for chunk in await send(client, stream=True):
        yield chunk


async def breaks_out_of_a_relay(client):
    async for _ in relayed(client):
        break


async def closes_a_relay(client):
    async with contextlib.aclosing(relayed(client)) as chunks:
        await anext(chunks)


async def breaks_out_of_a_relay_that_closes(client):
    async def closing():
        stream = await send(client, stream=True)
        try:
            async for chunk in stream:
                yield chunk
        finally:
            await close(stream)

    async for _ in closing():
        break


async def breaks_out_of_a_taped_relay(client):
    async for _ in llmtape.tape("chat")(relayed)(client):
        break


async def breaks_out_of_a_relay_that_closes_the_client(client):
    async def closing():
        try:
            async for chunk in await send(client, stream=True):
                yield chunk
        finally:
            await close(client)

    if not hasattr(client, "close") and not hasattr(client, "aclose"):
        pytest.skip("not in this release")
    async for _ in closing():
        break


async def breaks_in_a_task(client):
    await asyncio.create_task(breaks(client))


FORMS = [
    breaks,
    keeps_it,
    raises,
    breaks_out_of_a_relay,
    closes_a_relay,
    breaks_out_of_a_relay_that_closes,
    breaks_out_of_a_taped_relay,
    breaks_out_of_a_relay_that_closes_the_client,
    breaks_in_a_task,
]


@pytest.mark.parametrize(
    ("tape_is", "pause"),
    [("inside the loop", 0.02), ("inside the loop", 0), ("around the loop", 0)],
)
@pytest.mark.parametrize("leave", FORMS)
def test_an_async_stream_left_under_a_plain_block_is_saved_as_the_loop_ends(
    clients, sdk, gate, recording, replayed, leave, tape_is, pause
):
    client, tapes = clients.make_async(sdk), {tape_is: recording()}

    async def main():
        with tapes.get("inside the loop", contextlib.nullcontext()):
            kept = await leave(client)
        if pause:
            await asyncio.sleep(pause)
        # The rest comes only when `asyncio.run` has cancelled every task.
        asyncio.get_running_loop().call_later(0.01, gate.set)
        return kept

    with tapes.get("around the loop", contextlib.nullcontext()):
        asyncio.run(main())
    assert replayed() == TEXT


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_ctrl_c_in_the_loop_does_not_wait_for_a_stream(
    clients, sdk, gate, recording, saved, logged
):
    def interrupt():
        raise KeyboardInterrupt

    async def main():
        async with recording(), await keeps_it(clients.make_async(sdk)):
            asyncio.get_running_loop().call_soon(interrupt)
            await asyncio.Event().wait()

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(main())
    [warning] = logged()
    assert "CancelledError" in warning and saved() == {}


@pytest.mark.parametrize("leave", FORMS)
async def test_an_async_stream_left_under_an_async_block_is_saved_at_its_exit(
    clients, sdk, gate, recording, replayed, leave
):
    async with recording():
        await leave(clients.make_async(sdk))
        gate.set()
    assert replayed() == TEXT


async def cancel_while_closing(client, tape):
    async def read_one_chunk():
        async with tape:
            stream = await keeps_it(client)
            asyncio.get_running_loop().call_later(0.01, task.cancel)
            await stream.close()

    task = asyncio.create_task(read_one_chunk())
    await asyncio.wait([task])
    assert task.cancelled()


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
async def test_cancelling_a_task_while_it_closes_a_stream_loses_nothing(
    clients, sdk, gate, recording, replayed
):
    async with recording():
        await cancel_while_closing(clients.make_async(sdk), contextlib.nullcontext())
        gate.set()
    assert replayed() == TEXT


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
async def test_a_tape_that_is_cancelled_while_a_stream_closes_does_not_wait_for_it(
    clients, sdk, gate, recording, saved, logged, replayed
):
    client = clients.make_async(sdk)
    await cancel_while_closing(client, recording())
    [warning] = logged()
    assert "CancelledError" in warning and saved() == {}
    async with llmtape.tape("chat"):  # in the same run, which must not wait for it either
        await breaks(client)
    assert replayed() == "Answer 2 to Hi"


def test_an_open_stream_of_an_inner_tape_is_saved_when_the_outer_one_exits(
    clients, sdk, gate, recording, replayed, cassettes
):
    @recording()
    def peek():
        stream = send(clients.make(sdk), stream=True)
        return next(stream), [stream]

    with llmtape.tape("outer"):
        first, [stream] = peek()
        assert cassettes() == []
        gate.set()
    assert replayed() == TEXT
    assert "".join(map(text_of, [first, *stream])) == TEXT


def test_a_stream_is_saved_when_the_taped_function_raises(clients, sdk, gate, recording, replayed):
    @recording()
    def fails():
        stream = send(clients.make(sdk), stream=True)
        next(stream), gate.set()
        raise LookupError(stream)

    with pytest.raises(LookupError) as caught:
        fails()
    assert replayed() == TEXT
    assert caught.value.args


async def test_a_stream_is_saved_when_the_taped_coroutine_raises(
    clients, sdk, gate, recording, replayed
):
    @recording()
    async def fails():
        stream = await keeps_it(clients.make_async(sdk))
        gate.set()
        raise LookupError(stream)

    with pytest.raises(LookupError) as caught:
        await fails()
    assert replayed() == TEXT
    assert caught.value.args


@pytest.mark.parametrize("ending", ["returns", "is closed"])
async def test_a_stream_is_saved_when_a_taped_async_generator_exits(
    clients, sdk, gate, recording, replayed, ending
):
    @recording()
    async def first_chunk():
        async for chunk in await send(clients.make_async(sdk), stream=True):
            yield chunk
            break

    generator = first_chunk()
    await anext(generator)
    gate.set()
    await (anext(generator, None) if ending == "returns" else generator.aclose())
    assert replayed() == TEXT


@pytest.mark.parametrize("mode", ["record", "replay"])
async def test_an_exit_with_no_open_stream_collects_no_garbage(
    clients, recording, set_mode, garbage, mode
):
    def read():
        return ask(clients.openai(), stream=True)

    async def read_async():
        return read()

    recording()(read)()
    set_mode(mode)
    assert llmtape.tape("chat")(read)() == await llmtape.tape("chat")(read_async)()
    assert garbage() is not None


def test_a_collection_during_one_save_does_not_take_its_place(
    clients, provider, recording, replaying, garbage, monkeypatch
):
    def secrets_of(*arguments):
        gc.collect()  # which may happen at any moment
        return original(*arguments)

    original, client = Redactor.secrets_of, clients.openai()
    monkeypatch.setattr(Redactor, "secrets_of", secrets_of)
    provider.queue(*(wire.stream(*answers.chat_events(f"{n} and more")) for n in ("One", "Two")))
    with recording():
        for _ in range(2):
            cycle = [iter(send(client, stream=True))]
            cycle += [next(cycle[0]), cycle]
            del cycle
    with replaying():
        assert [ask(client, stream=True) for _ in range(2)] == ["One and more", "Two and more"]
