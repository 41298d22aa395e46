"""Replay is instant, unless `pace` asks for the recorded speed."""

import re

import pytest

from tests.support.calls import ask, send
from tests.support.results import each


@pytest.fixture
def slow_recording(clients, recording, cassettes):
    """A stream whose first chunk took 2 s, and all of it 10 s."""
    with recording():
        ask(clients.openai(), stream=True)
    [path] = cassettes()
    text = re.sub(r"latency_ms: [\d.]+", "latency_ms: 10000", path.read_text("utf-8"))
    path.write_text(re.sub(r"first_chunk_ms: [\d.]+", "first_chunk_ms: 2000", text), "utf-8")


async def slept_before_each_chunk(client, sleeps):
    return [sum(sleeps) async for _ in each(send(client, stream=True))]


async def test_replay_is_instant_by_default(slow_recording, make_client, replaying, sleeps):
    with replaying():
        assert await slept_before_each_chunk(make_client("openai"), sleeps) == [0] * 5


async def test_pace_1_keeps_the_first_chunk_and_total_times(
    slow_recording, make_client, replaying, sleeps
):
    with replaying(pace=1.0):
        times = await slept_before_each_chunk(make_client("openai"), sleeps)
    assert times[0] == pytest.approx(2)
    assert times == sorted(set(times))
    assert sum(sleeps) == pytest.approx(10)
