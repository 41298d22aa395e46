"""Offline, an SDK's retry loop does all that it does live, but for the sleep."""

import inspect
import logging
import time

import openai
import pytest

import llmtape
from tests.support import wire
from tests.support.calls import send, text_of
from tests.support.results import done

needs_on_retry = pytest.mark.skipif(
    "on_retry" not in inspect.signature(openai.OpenAI).parameters, reason="not in this release"
)


@needs_on_retry
async def test_on_retry_gets_the_same_events_in_replay(
    make_client, provider, recording, replaying, sleeps
):
    events = []
    client = make_client("openai", max_retries=2, on_retry=events.append)
    provider.queue(wire.failure(429), wire.failure(503))
    for run in (recording, replaying):
        with run(record_errors=True):
            assert text_of(await done(send(client))) == "Answer 3 to Hi"
        assert len(sleeps) == 2
    assert [(event.status_code, event.planned_delay) for event in events] == [
        (429, 0.001),
        (503, 0.001),
    ] * 2


@needs_on_retry
async def test_on_retry_fires_under_a_script_and_its_own_sleep_is_kept(make_client, sleeps):
    client = make_client(
        "openai", max_retries=1, on_retry=lambda event: time.sleep(event.planned_delay + 1)
    )
    with llmtape.tape(script=[llmtape.error("rate_limit", retry=True, retry_after=7), "Scripted"]):
        assert text_of(await done(send(client))) == "Scripted"
    assert sleeps == [8]


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
async def test_a_scripted_retry_is_logged(make_client, sleeps, caplog, sdk):
    client = make_client(sdk, max_retries=1)
    caplog.set_level(logging.INFO, sdk)
    with llmtape.tape(script=[llmtape.error("rate_limit", retry=True), "Scripted"]):
        assert text_of(await done(send(client))) == "Scripted"
    assert [message[:8] for message in caplog.messages].count("Retrying") == 1
    assert sleeps == []
