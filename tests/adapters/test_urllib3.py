"""What only urllib3 and requests do. The rest is in test_stacks.py."""

import json
import time

import pytest
import requests
import urllib3

import llmtape
from tests.support import wire
from tests.support.stacks import BODY, PATH

STREAMED = BODY | {"stream": True}
RETRY = urllib3.Retry(3, allowed_methods=None, status_forcelist=[429, 500], backoff_factor=30)


@pytest.fixture
def url(public_url):
    return public_url + PATH


@pytest.fixture
def sleeps(monkeypatch):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    return slept


@pytest.fixture
def retrying():
    with requests.Session() as session:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=RETRY))
        yield session


def test_retries_take_the_next_replies_and_do_not_sleep(retrying, url, sleeps):
    errors = [llmtape.error(kind, retry=True) for kind in ("connection", "timeout")]
    errors.append(llmtape.error("rate_limit", retry=True, retry_after=9))
    with llmtape.tape(script=[*errors, "At last"]) as t:
        assert "At last" in retrying.post(url, json=BODY).text
    assert (t.call_count, sleeps) == (4, [])


def test_a_scripted_error_outlasts_the_retries(retrying, url, sleeps):
    script = [llmtape.error("server")]
    with llmtape.tape(script=script), pytest.raises(requests.exceptions.RetryError):
        retrying.post(url, json=BODY)
    assert sleeps == []


def test_a_live_retry_sleeps_and_only_its_answer_is_saved(
    retrying, url, provider, set_mode, sleeps
):
    provider.queue(wire.failure(429, headers={"retry-after": "7"}))
    for mode in "record", "replay":
        set_mode(mode)
        with llmtape.tape():
            assert "Answer 2" in retrying.post(url, json=BODY).text
    assert (sleeps, len(provider.requests)) == ([7], 2)


def test_a_replys_own_exception_is_not_retried(url):
    tape = llmtape.tape(script=[llmtape.reply("Unused", when="never"), TimeoutError("mine")])
    with urllib3.PoolManager(retries=RETRY) as pools, tape as t, pytest.raises(TimeoutError):
        pools.request("POST", url, body=json.dumps(BODY))
    assert t.call_count == 1


@pytest.mark.parametrize("preload", [True, False])
@pytest.mark.parametrize("body", [BODY, STREAMED], ids=["whole", "streamed"])
def test_a_pool_gets_its_one_connection_back(url, set_mode, body, preload):
    options = {"body": json.dumps(body), "preload_content": preload, "pool_timeout": 1}
    with urllib3.PoolManager(maxsize=1, block=True) as pools:
        for mode in "record", "replay":
            set_mode(mode)
            with llmtape.tape() as t:
                for _ in 1, 2:
                    assert b"Answer" in pools.request("POST", url, **options).data
            assert [call.text for call in t.calls] == ["Answer 1 to Hi", "Answer 2 to Hi"]


def test_a_loop_that_breaks_off_leaves_a_whole_recording(url, set_mode):
    set_mode("record")
    with llmtape.tape():
        for _ in requests.post(url, json=STREAMED, stream=True).iter_lines():
            break
    set_mode("replay")
    with llmtape.tape():
        events = list(requests.post(url, json=STREAMED, stream=True).iter_content(None))
    assert events[-1] == b"data: [DONE]\n\n"


def test_a_recorded_response_sets_its_cookies(url, provider, set_mode):
    provider.queue(wire.whole({}, headers={"set-cookie": "visit=1"}))
    set_mode("record")
    with llmtape.tape():
        assert requests.post(url, json=BODY).cookies["visit"] == "1"


@pytest.mark.parametrize(
    ("kind", "line"),
    [("text/event-stream", 'data: {"a":"é"}\n'), ("application/x-ndjson", '{"a":"é"}')],
)
def test_a_stream_replays_with_its_charset(kind, line, provider, public_url, set_mode):
    last = line.replace('"a":"é"', '"choices":[{"finish_reason":"stop"}]')
    provider.queue(wire.raw(f"{line}\n{last}\n", content_type=f"{kind}; charset=utf-8"))
    for mode in ("record", "replay"):
        set_mode(mode)
        with llmtape.tape("a"), requests.post(public_url + PATH, json=BODY, stream=True) as answer:
            assert next(answer.iter_lines(decode_unicode=True)) == line.strip()
