"""Closes, drops and refused handshakes, and which of them are kept."""

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

import llmtape
from tests.support import sockets


def ending(how, turns):
    def serve(line):
        sockets.realtime(line, turns)
        while not turns and line.read()["type"] != "response.create":
            pass
        line.drop() if how == "drop" else line.connection.close(*how)

    return serve


async def until_closed(talk, turns):
    async with talk.open() as voice:
        said = [await voice.ask("Hi") for _ in range(turns)]
        with pytest.raises(ConnectionClosed) as closed:
            await (voice.recv() if turns else voice.ask("Hi"))
        return said, type(closed.value), closed.value.rcvd


ENDINGS = ["drop", (1000, ""), (1011, "Restarting"), (4001, "Süß")]


@pytest.mark.parametrize("how", ENDINGS, ids=str)
@pytest.mark.parametrize("turns", [0, 1])
async def test_an_ending_replays_as_the_librarys_own_error(
    talk, provider, recording, replaying, how, turns
):
    provider.queue(ending(how, turns))
    with recording(record_errors=not turns):
        seen = await until_closed(talk, turns)
    with replaying():
        assert await until_closed(talk, turns) == seen
    assert (seen[2] is None) == (how == "drop")


def rate_limited(line):
    sockets.realtime(line, 0)
    while line.read()["type"] != "response.create":
        pass
    error = {"type": "tokens", "code": "rate_limit_exceeded"}
    line.send("response.created", response={"id": "r"})
    failed = {"status": "failed", "status_details": {"type": "failed", "error": error}}
    line.send("response.done", response={"id": "r", "output": [], **failed})
    line.connection.close()


@pytest.mark.parametrize(
    "serve",
    [
        ending("drop", 0),
        ending((1011, ""), 0),
        ending((1007, "API key not valid."), 0),
        rate_limited,
    ],
)
async def test_a_temporary_failure_is_not_saved(talker, provider, recording, saved, logged, serve):
    provider.queue(serve)
    with recording(), pytest.raises(ConnectionClosed):
        async with talker.open() as voice:
            await voice.ask("Hi")
            await voice.recv()
    assert saved() == {}
    assert "was not saved" in logged()[0]


@pytest.mark.parametrize("failure", [404, 429, "drop", (1008, "Policy")], ids=str)
async def test_a_failure_never_replaces_a_success(
    talker, provider, recording, replaying, saved, failure
):
    async def app():
        async with talker.open() as voice:
            return await voice.ask("Hi")

    with recording():
        await app()
    before = saved()
    provider.refusals.append(failure) if type(failure) is int else provider.queue(
        ending(failure, 0)
    )
    with recording(), pytest.raises((InvalidStatus, ConnectionClosed)):
        await app()
    assert saved() == before


async def test_an_app_that_crashes_during_a_response_leaves_nothing(
    talker, provider, recording, saved
):
    provider.queue(lambda line: (line.send("response.created", response={}), list(line)))
    with pytest.raises(ZeroDivisionError), recording():
        async with talker.open() as voice:
            await voice.until("response.created")
            raise ZeroDivisionError
    assert saved() == {}


async def test_a_saved_refusal_replays_and_is_asked_for_again(talk, provider, set_mode, cassettes):
    ask = llmtape.tape("ask")(talk.__call__)
    provider.refusals.append(404)
    for mode in "record-missing", None:
        set_mode(mode)
        with pytest.raises(InvalidStatus) as refused:
            await ask("Hi")
        response = refused.value.response
        assert (response.status_code, response.body) == (404, b"No such model, or no such key.")
    for mode in "record-missing", None:
        set_mode(mode)
        assert await ask("Hi") == ["You said: Hi"]
    assert (len(provider.requests), len(cassettes())) == (2, 1)


async def test_a_refusal_replays_in_its_place_among_connections(
    talker, provider, recording, replaying
):
    async def app(refusals):
        await talker("One")
        provider.refusals.extend(refusals)
        with pytest.raises(InvalidStatus, match="429"):
            await talker("Two")
        return await talker("Two")

    with recording(record_errors=True):
        await app([429])
    with replaying():
        assert await app([]) == ["You said: Two"]


async def test_a_server_that_is_down(talk, provider, recording, replaying, saved):
    provider.stop()
    with recording(), pytest.raises(ConnectionRefusedError):
        await talk("Hi")
    assert saved() == {}
    for tape in recording, replaying:
        with tape(record_errors=True), pytest.raises(ConnectionRefusedError):
            await talk("Hi")


async def test_a_connection_that_is_open_when_its_tape_ends_is_saved(talker, recording, replaying):
    for tape in recording, replaying:
        with tape():
            voice = await (opened := talker.open()).__aenter__()
            assert await voice.ask("Hi") == "You said: Hi"
        if tape is recording:
            left_open = opened
    await left_open.__aexit__(None, None, None)
    await opened.__aexit__(None, None, None)


@pytest.mark.parametrize(
    "how", ["drop", (1011, "Restarting"), KeyboardInterrupt, KeyError], ids=str
)
async def test_a_session_that_breaks_off_between_turns_replaces_no_longer_one(
    talker, provider, recording, saved, logged, how
):
    with recording():
        await talker("One", "Two")
    before, is_apps = saved(), isinstance(how, type)
    if not is_apps:
        provider.queue(ending(how, 1))
    with pytest.raises(how if is_apps else ConnectionClosed), recording():
        async with talker.open() as voice:
            await voice.configure(instructions="Be brief.")
            await voice.ask("One")
            if is_apps:
                await voice.send("input_audio_buffer.clear")  # as its clean-up may
                raise how
            await voice.recv()
    assert saved() == before
    assert "goes further" in logged()[0]


async def test_a_shorter_session_that_ends_in_order_replaces_a_longer_one(
    talker, recording, replaying, saved
):
    for questions in ("One", "Two"), ("One",):
        with recording():
            said = await talker(*questions)
    with replaying():
        assert await talker("One") == said
    assert not any(b"Two" in data for data in saved().values())


async def test_a_changed_session_that_the_app_breaks_off_replaces_a_longer_one(
    talker, recording, saved
):
    with recording():
        await talker("Hi", "One", "Two")
    with pytest.raises(KeyError), recording():
        async with talker.open() as voice:
            await voice.configure(instructions="Be brief.")
            await voice.ask("Hi")
            await voice.ask("Three")
            raise KeyError
    [data] = (data for name, data in saved().items() if str(name).endswith(".yaml"))
    assert b"Three" in data and b"Two" not in data
