"""Crashes, full disks, rival processes and streams that nobody finishes."""

import asyncio
import contextlib
import errno
import gc
import multiprocessing
import os
import random
import shutil
import signal
import socket
import threading
import time

import pytest
import yaml

import llmtape
from llmtape._run.recording_lock import held_locks
from tests.support import answers, wire
from tests.support.calls import ask, ask_async, send, text_of

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="forks its recorders")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def start(function, *args):
    process = multiprocessing.get_context("fork").Process(target=function, args=args)
    process.start()
    return process


def converse(client, *prompts, stream=False):
    messages = []
    for prompt in prompts:
        messages.append({"role": "user", "content": prompt})
        answer = ask(client, messages=messages, stream=stream)
        messages.append({"role": "assistant", "content": answer})
    return messages


@needs_fork
def test_a_recorder_killed_100_times_leaves_every_cassette_whole(
    clients, recording, replaying, cassettes, set_mode
):
    client, prompts = clients.openai(), ["One", "Two", "Three " * 2000]
    with recording():
        for prompt in prompts:
            ask(client, prompt)

    def record_until_killed():
        while True:
            with recording():
                for prompt in prompts:
                    ask(client, prompt)

    def slowly(function):
        # Most of a recorder's time is then spent around its writes, where a kill matters.
        def call(*args, **kwargs):
            time.sleep(0.004)
            result = function(*args, **kwargs)
            time.sleep(0.004)
            return result

        return call

    def child(writing):
        from llmtape._cassette import disk

        def open_slowly(*args):
            writing.set()
            return slowly(open)(*args)

        disk.open, os.replace = open_slowly, slowly(os.replace)
        record_until_killed()

    moments, versions = random.Random(7), set()
    for _ in range(100):
        writing = multiprocessing.get_context("fork").Event()
        process = start(child, writing)
        assert writing.wait(60)
        time.sleep(moments.uniform(0, 0.06))
        os.kill(process.pid, signal.SIGKILL)
        process.join()
        assert len(cassettes()) == len(prompts)
        set_mode(None)
        with llmtape.tape("chat"):
            replayed = tuple(ask(client, prompt) for prompt in prompts)
        assert all(map(str.endswith, replayed, prompts))
        versions.add(replayed)
    assert len(versions) > 10

    with recording():  # no dead recorder still holds a lock, and their temp files go
        for prompt in prompts:
            ask(client, prompt)
    assert sorted(cassettes()[0].parent.iterdir()) == cassettes()


@needs_fork
@pytest.mark.parametrize("mode", ["record", "record-missing", "once"])
@pytest.mark.parametrize("stream", [False, True])
def test_8_processes_record_overlapping_requests_and_each_replays(
    clients, provider, set_mode, offline, tmp_path, mode, stream
):
    client = clients.openai()

    @llmtape.tape("chat")
    def program(number):
        prompts = "Shared", f"Pair {number // 2}", f"Own {number}"
        return [converse(client, *prompts, stream=stream), ask(client, "Shared", stream=stream)]

    def record(number):
        (tmp_path / f"{number}.txt").write_text(repr(program(number)))

    set_mode(mode)
    for process in [start(record, number) for number in range(8)]:
        process.join()
        assert process.exitcode == 0
    assert len(provider.requests) == 2 + 4 + 8
    with offline():
        for number in range(8):
            assert repr(program(number)) == (tmp_path / f"{number}.txt").read_text()


def test_a_read_only_folder_is_found_before_paying(clients, sdk, provider, recording, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # root may write anywhere
    with pytest.raises(llmtape.CassetteError, match="read-only"), recording():
        ask(clients.make(sdk))
    assert provider.requests == []


def test_a_file_in_the_folders_place_is_found_before_paying(
    clients, provider, recording, cassette_dir
):
    cassette_dir.write_text("")
    with pytest.raises(llmtape.CassetteError, match="not a folder"), recording():
        ask(clients.openai())
    assert provider.requests == []


def test_a_full_disk_is_found_before_paying(clients, provider, recording, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(llmtape.CassetteError, match="disk is full"), recording():
        ask(clients.openai())
    assert provider.requests == []


@pytest.mark.parametrize("stream", [False, True])
def test_a_disk_that_fills_during_a_call_is_an_error_and_no_retry(
    clients, sdk, provider, recording, saved, monkeypatch, stream
):
    client = clients.make(sdk, **{} if sdk == "gemini" else {"max_retries": 2})
    with recording():
        ask(client, stream=stream)
    before = saved()

    def no_room(*args):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "replace", no_room)
    with pytest.raises(llmtape.CassetteError, match="No space left"), recording():
        ask(client, stream=stream)
    assert len(provider.requests) == 2 and saved() == before


@pytest.fixture
def lose_home(monkeypatch, tmp_path):
    def lose_home():
        (tmp_path / "file").write_text("")
        monkeypatch.setenv("HOME", str(tmp_path / "file" / "home"))
        monkeypatch.setenv("LLMTAPE_CACHE_DIR", str(tmp_path / "file" / "home" / "cache"))

    return lose_home


def test_replay_and_its_misses_need_no_home_folder(clients, recording, replaying, miss, lose_home):
    client = clients.openai()
    with recording():
        recorded = ask(client)
    lose_home()
    with replaying():
        assert ask(client) == recorded
    assert "the request changed" in miss(ask, client, "Bye")


def test_recording_without_a_home_folder_says_so_before_paying(
    clients, provider, recording, lose_home
):
    lose_home()
    with pytest.raises(llmtape.CassetteError, match="LLMTAPE_CACHE_DIR"), recording():
        ask(clients.openai())
    assert provider.requests == []


@pytest.fixture
def nothing_left(provider, cassette_dir):
    """Asserts that no claim is held, no temp file lies about and no connection is open."""
    port = provider.server_address[1]

    def is_connected(thing):
        try:
            return type(thing) is socket.socket and thing.getpeername()[1] == port
        except (OSError, IndexError):
            return False

    def nothing_left():
        assert not held_locks
        assert all(path.suffix == ".yaml" for path in cassette_dir.rglob("*") if path.is_file())
        assert not any(map(is_connected, gc.get_objects()))

    return nothing_left


def held_stream(provider):
    response = wire.stream(*answers.chat_events("One two three"))
    gate = wire.held(response, after=1)
    provider.queue(response)
    return gate


@pytest.mark.parametrize("stream", [False, True])
async def test_a_cancelled_task_leaves_nothing(
    clients, provider, set_mode, cassettes, nothing_left, stream
):
    response = wire.whole(answers.chat("Late"))
    gate = held_stream(provider) if stream else wire.held(response, after=0)
    provider.queue(response)
    set_mode("record")
    task = asyncio.create_task(llmtape.tape(ask_async)(clients.async_openai(), stream=stream))
    while not provider.requests:
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.05)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.sleep(0)
    nothing_left()
    assert cassettes() == []
    gate.set()


def test_ctrl_c_between_two_chunks_leaves_nothing(
    clients, provider, recording, cassettes, nothing_left
):
    gate = held_stream(provider)
    with pytest.raises(KeyboardInterrupt), recording():
        for _ in send(clients.openai(), stream=True):
            raise KeyboardInterrupt
    nothing_left()
    assert cassettes() == []
    gate.set()


def test_ctrl_c_during_the_write_leaves_nothing(
    clients, recording, saved, monkeypatch, nothing_left
):
    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), recording():
        patch.setattr(os, "replace", interrupt)
        ask(clients.openai())
    nothing_left()
    assert saved() == {}
    thread = threading.Thread(target=recording()(ask), args=[clients.openai()])
    thread.start()
    thread.join(30)
    assert len(saved()) == 1


def test_a_stream_that_a_function_never_reads_is_saved_and_closed(
    clients, set_mode, replaying, nothing_left
):
    client = clients.openai()
    set_mode("record")
    llmtape.tape("chat")(lambda: send(client, stream=True) and None)()
    nothing_left()
    with replaying():
        assert ask(client, stream=True) == "Answer 1 to Hi"


def test_a_returned_stream_that_is_dropped_is_saved_and_closed(
    clients, recording, replaying, nothing_left
):
    client = clients.openai()
    stream = recording()(send)(client, stream=True)
    next(stream)
    del stream
    gc.collect()
    nothing_left()
    with replaying():
        assert ask(client, stream=True) == "Answer 1 to Hi"


def test_a_stream_still_open_when_the_program_ends_is_saved(project, provider):
    source = """
        import llmtape, openai
        create = llmtape.tape("chat")(openai.OpenAI().chat.completions.create)
        stream = create(model="m", messages=[{"role": "user", "content": "Hi"}], stream=True)
        next(stream)
    """
    project.run(source, env=provider.env | {"LLMTAPE_MODE": "record"})
    (path,) = (project.root / ".cassettes").iterdir()
    assert "Answer 1 to Hi" in str(yaml.safe_load(path.read_text())["responses"])


def test_a_stream_left_inside_asyncio_run_is_saved_whole(
    clients, sdk, recording, replaying, nothing_left
):
    client = clients.make_async(sdk)

    async def first_chunk_only():
        async for _ in await send(client, stream=True):
            break

    with recording():
        asyncio.run(first_chunk_only())
    nothing_left()
    with replaying():
        assert ask(clients.make(sdk), stream=True) == "Answer 1 to Hi"


def test_a_function_can_peek_at_a_stream_and_return_it_live(clients, provider, recording):
    gate = held_stream(provider)

    @recording()
    def peek():
        stream = send(clients.openai(), stream=True)
        return {"first": next(stream), "rest": stream}

    result = peek()
    gate.set()
    assert "".join(map(text_of, [result["first"], *result["rest"]])) == "One two three"


def test_two_tapes_that_hold_one_stream_open_pay_once(clients, provider, recording):
    open_stream = recording()(send)
    streams = [open_stream(clients.openai(), stream=True) for _ in range(2)]
    assert ["".join(map(text_of, stream)) for stream in streams] == ["Answer 1 to Hi"] * 2
    assert len(provider.requests) == 1


async def test_two_async_tapes_that_hold_one_stream_open_pay_once(clients, provider, recording):
    open_stream, client = recording()(send), clients.async_openai()
    streams = await asyncio.gather(*(open_stream(client, stream=True) for _ in range(2)))
    for stream in streams:
        assert "".join([text_of(chunk) async for chunk in stream]) == "Answer 1 to Hi"
    assert len(provider.requests) == 1


def test_identical_streams_replay_in_the_order_they_were_opened(clients, recording, replaying):
    def read_backwards(client):
        streams = [send(client, stream=True) for _ in range(3)]
        return ["".join(map(text_of, stream)) for stream in reversed(streams)]

    for _ in ("first recording", "over the old one"):
        with recording():
            recorded = read_backwards(clients.openai())
        with replaying():
            assert read_backwards(clients.openai()) == recorded


def events_of(sdk):
    return wire.stream(
        *(answers.chat_events if sdk == "openai" else answers.message_events)("a b c")
    )


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_a_stream_left_before_its_client_closes_is_saved(
    clients, provider, recording, replaying, sdk
):
    provider.queue(response := events_of(sdk))
    gate = wire.held(response, after=1)
    with recording(), clients.make(sdk) as client:
        for _ in send(client, stream=True):
            break
        gate.set()
    with replaying():
        assert ask(clients.make(sdk), stream=True) == "a b c"


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
async def test_a_stream_left_before_its_async_client_closes_is_saved(
    clients, provider, recording, replaying, sdk
):
    provider.queue(response := events_of(sdk))
    gate = wire.held(response, after=1)
    async with recording(), clients.make_async(sdk) as client:
        async for _ in await send(client, stream=True):
            break
        gate.set()
    with replaying():
        assert ask(clients.make(sdk), stream=True) == "a b c"


@needs_fork
def test_two_processes_with_unfinished_streams_do_not_wait_for_each_other(
    clients, provider, set_mode
):
    client, both = clients.openai(timeout=20), multiprocessing.get_context("fork").Barrier(2)

    @llmtape.tape("chat")
    def work(one, other):
        next(held := send(client, one, stream=True))
        both.wait()
        ask(client, other, stream=True), held.close()

    set_mode("record-missing")
    for process in [start(work, "x", "y"), start(work, "y", "x")]:
        process.join()
        assert process.exitcode == 0
    assert len(provider.requests) == 2


def test_a_stream_collected_during_a_look_up_is_saved(clients, recording, replaying):
    """The look-up holds a lock, for which a writer may be waiting with the one a save needs."""
    client = clients.openai()

    def collect(body):
        if body["messages"][0]["content"] == "Stored":
            cycle.clear(), gc.collect()
        return body

    with recording():
        ask(client, "Stored")
    cycle = [llmtape.tape("chat")(send)(client, "Dropped", stream=True)]
    with llmtape.tape("chat", mode="replay", normalize=collect) as tape:
        with pytest.raises(llmtape.CassetteNotFoundError):
            ask(client, "New")
        tape.misses.clear()
    with replaying():
        assert ask(client, "Dropped", stream=True) == "Answer 2 to Dropped"


def test_an_async_function_that_left_a_stream_has_saved_it_when_it_returns(
    clients, sdk, recording, cassettes
):
    """Nothing runs on this loop afterwards that could still read the rest."""
    client, loop = clients.make_async(sdk), asyncio.new_event_loop()

    @recording()
    async def first_chunk_only():
        async for _ in await send(client, stream=True):
            break

    with contextlib.closing(loop):
        loop.run_until_complete(first_chunk_only())
        assert len(cassettes()) == 1
        loop.run_until_complete(loop.shutdown_asyncgens())


def test_a_stream_that_a_method_keeps_on_a_large_object_stays_live(clients, provider, recording):
    class Chat:
        @recording()
        def start(self):
            self.history = [[[number]] for number in range(50_000)]
            self.history[-1][0].append(send(clients.openai(), stream=True))

    gate, chat = held_stream(provider), Chat()
    chat.start()
    gate.set()
    assert "".join(map(text_of, chat.history[-1][0][1])) == "One two three"
