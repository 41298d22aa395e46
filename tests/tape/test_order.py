"""Identical requests get their recorded answers in order."""

import asyncio
import json
import time

import pytest

import llmtape
from tests.support import answers, wire
from tests.support.calls import ask, ask_async


def test_a_bad_answer_then_a_good_one_replay_in_order_and_then_run_out(
    clients, provider, recording, replaying
):
    client = clients.openai()
    provider.queue(wire.whole(answers.chat('{"city": ')), wire.whole(answers.chat('{"city": 1}')))
    with recording():
        ask(client), ask(client)
    with replaying() as tape:
        with pytest.raises(json.JSONDecodeError):
            json.loads(ask(client))
        assert json.loads(ask(client)) == {"city": 1}
        with pytest.raises(llmtape.CassetteNotFoundError, match=r"(?i)all 2 answers used"):
            ask(client)
        tape.misses.clear()


@pytest.mark.parametrize("body", [b'{"choices": [', b"", b"\xff\xfe not UTF-8"])
def test_a_body_that_is_not_json_replays_as_it_came(clients, provider, recording, replaying, body):
    client = clients.openai()
    create = client.chat.completions.with_raw_response.create
    provider.queue(wire.raw(body, content_type="application/json"))
    for run in (recording, replaying):
        with run(record_errors=True):
            assert create(model="gpt-test", messages=[]).content == body
            assert create(model="gpt-test", messages=[]).parse().object == "chat.completion"


def test_each_request_keeps_its_own_count(clients, recording, replaying, cassettes, sdk):
    client = clients.make(sdk)
    with recording():
        for prompt in "ABAB":
            ask(client, prompt)
    with replaying():
        replayed = [ask(client, prompt) for prompt in "BBAA"]
    assert replayed == ["Answer 2 to B", "Answer 4 to B", "Answer 1 to A", "Answer 3 to A"]
    assert len(cassettes()) == 2


def test_the_count_starts_with_the_outermost_tape(clients, recording, replaying, offline):
    greet = llmtape.tape("greet")(lambda: ask(clients.openai()))
    for run in (recording, replaying):
        with run():
            assert [greet(), greet()] == ["Answer 1 to Hi", "Answer 2 to Hi"]
    with offline():
        assert [greet(), greet()] == ["Answer 1 to Hi", "Answer 1 to Hi"]


def test_repeat_gives_the_last_answer_again(clients, recording, replaying):
    client = clients.openai()
    with recording():
        ask(client), ask(client)
    with replaying(repeat=True):
        assert [ask(client).split()[1] for _ in range(4)] == ["1", "2", "2", "2"]


def test_repeat_does_not_answer_another_request(clients, recording, replaying):
    with recording():
        ask(clients.openai())
    with pytest.raises(llmtape.CassetteNotFoundError), replaying(repeat=True):
        ask(clients.openai(), "Bye")


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
async def test_a_new_clients_first_calls_keep_their_order(
    clients, recording, replaying, monkeypatch, sdk
):
    def get_platform():
        time.sleep(pauses.pop() if pauses else 0)  # In threads, the first call would end last.
        return "Linux"

    monkeypatch.setattr(f"{sdk}._base_client.get_platform", get_platform)
    said = []
    for run, pauses in (recording, []), (replaying, [0.05]):  # noqa: B007
        client = getattr(clients, f"async_{sdk}")()
        with run():
            said.append(await asyncio.gather(*(ask_async(client) for _ in range(3))))
    assert said[0] == said[1] and len(set(said[0])) == 3


async def test_a_call_that_is_retried_keeps_its_place(clients, provider, recording, replaying):
    async def later(client):
        while not provider.requests:
            await asyncio.sleep(0.001)
        return await ask_async(client)

    provider.queue(wire.failure(429, headers={"retry-after-ms": "200"}))
    said = []
    for run in recording, replaying:
        client = clients.async_openai(max_retries=1)
        with run():
            said.append(await asyncio.gather(ask_async(client), later(client), later(client)))
    assert said[0] == said[1] and len(set(said[0])) == 3
