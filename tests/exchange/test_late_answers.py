"""An answer that the app had stopped waiting for does not take the place of its retry's."""

import asyncio
import threading
from concurrent import futures

import openai
import pytest

import llmtape
from llmtape._exchange.recording import Recording
from tests.support import answers, wire
from tests.support.calls import ask

ORDERS = pytest.mark.parametrize("ends_first", [False, True], ids=["after the retry", "before it"])


class Slow:
    """A tool whose first call waits to be released."""

    def __init__(self):
        self.started, self.release = threading.Event(), threading.Event()
        self.tool = llmtape.tool(self.run, name="slow")

    def run(self):
        if self.started.is_set():
            return "retry"
        self.started.set()
        assert self.release.wait(30)
        return "abandoned"


@pytest.fixture
def save_ended(monkeypatch):
    ended, save = threading.Event(), Recording.save

    def saving(*args):
        try:
            return save(*args)
        finally:
            ended.set()

    monkeypatch.setattr(Recording, "save", saving)
    return ended


@ORDERS
@pytest.mark.parametrize("how", ["wait_for", "result"])
async def test_a_tool_in_an_abandoned_thread(recording, replaying, save_ended, ends_first, how):
    slow = Slow()
    with recording(), futures.ThreadPoolExecutor() as pool:
        asyncio.get_running_loop().set_default_executor(pool)
        if how == "result":
            first = pool.submit(slow.tool)
            assert slow.started.wait(30)
            with pytest.raises(futures.TimeoutError):
                first.result(0)
        else:
            first = asyncio.ensure_future(asyncio.to_thread(slow.tool))
            assert await asyncio.to_thread(slow.started.wait, 30)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(first, 0)
        if ends_first:
            slow.release.set()
            assert save_ended.wait(30)
        assert await asyncio.to_thread(slow.tool) == "retry"
        slow.release.set()
    with replaying():
        assert slow.tool() == "retry"


def test_a_call_that_is_only_slow_keeps_its_place(recording, replaying):
    slow = Slow()
    with recording(), futures.ThreadPoolExecutor() as pool:
        first = pool.submit(slow.tool)
        assert slow.started.wait(30)
        slow.tool()
        slow.release.set()
        first.result()
    with replaying():
        assert [slow.tool(), slow.tool()] == ["abandoned", "retry"]


@ORDERS
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_through_the_server(
    clients, provider, recording, replaying, monkeypatch, save_ended, ends_first, stream
):
    arrived, release = threading.Event(), threading.Event()

    def late(_):
        arrived.set()
        assert release.wait(30)
        return (
            wire.stream(*answers.chat_events("Late"))
            if stream
            else wire.whole(answers.chat("Late"))
        )

    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)
    provider.queue(late)
    with recording(), llmtape.serve() as server:
        client = clients.openai(base_url=server.env["OPENAI_BASE_URL"])
        with pytest.raises(openai.APITimeoutError):
            ask(client, stream=stream, timeout=0.05)
        assert arrived.wait(30)
        if ends_first:
            release.set()
            assert save_ended.wait(30)
        assert ask(client, stream=stream) == "Answer 2 to Hi"
        release.set()
    with replaying():
        assert ask(clients.openai(), stream=stream) == "Answer 2 to Hi"
