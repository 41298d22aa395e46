"""A recording run sees what replay will see, and loses nothing that it did not replace."""

import pytest

import llmtape
from tests.support import answers, wire
from tests.support.calls import ask, send


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_recorded_in_this_run_is_not_paid_for_twice(clients, provider, set_mode, stream):
    greet = llmtape.tape("greet")(lambda: ask(clients.openai(), stream=stream))
    set_mode("record")
    assert [greet(), greet(), greet()] == ["Answer 1 to Hi"] * 3
    assert len(provider.requests) == 1
    set_mode("record")
    assert greet() == "Answer 2 to Hi"


def test_record_says_once_how_to_get_a_fresh_answer_per_call(clients, set_mode, logged):
    greet = llmtape.tape("greet")(lambda: ask(clients.openai()))
    set_mode("record")
    greet(), greet(), greet()
    [advice] = logged()
    assert "tape():" in advice


def test_record_replaces_only_the_answers_that_it_reaches(clients, recording, replaying):
    client = clients.openai()
    with recording():
        ask(client), ask(client), ask(client, "Bye")
    with recording():
        ask(client)
    with replaying():
        assert [ask(client), ask(client)] == ["Answer 4 to Hi", "Answer 2 to Hi"]
        assert ask(client, "Bye") == "Answer 3 to Bye"


def test_an_answer_is_saved_even_if_the_body_fails_later(clients, recording, replaying):
    with pytest.raises(KeyboardInterrupt), recording():
        ask(clients.openai())
        raise KeyboardInterrupt
    with replaying():
        assert ask(clients.openai()) == "Answer 1 to Hi"


@pytest.mark.parametrize(
    "response",
    [
        wire.failure(401, "Incorrect API key provided."),
        wire.failure(400, "API key not valid. Please pass a valid API key."),
        wire.failure(404, "No such model."),
        wire.failure(500),
        wire.hang_up(),
        wire.raw('{"id": ', wire.DROP, content_type="application/json"),
    ],
    ids=["401", "400 about the key", "404", "500", "no answer", "half an answer"],
)
def test_a_failed_re_recording_leaves_the_old_file_as_it_was(
    clients, provider, recording, saved, sdk, response
):
    client = clients.make(sdk)
    with recording():
        ask(client)
    before = saved()
    provider.queue(response)
    with pytest.raises(Exception) as caught, recording():
        ask(client)
    assert not isinstance(caught.value, llmtape.LLMTapeError)
    assert saved() == before


def test_an_interrupted_re_recording_leaves_the_old_file_as_it_was(
    clients, provider, recording, saved
):
    client = clients.openai(timeout=1)
    with recording():
        ask(client, stream=True)
    before = saved()
    response = wire.stream(*answers.chat_events("Never finished"))
    gate = wire.held(response, after=1)
    provider.queue(response)
    with pytest.raises(KeyboardInterrupt), recording():
        stream = send(client, stream=True)
        next(stream)
        assert saved() == before
        raise KeyboardInterrupt
    stream.close()
    gate.set()
    assert saved() == before


def test_the_request_reaches_the_provider_unchanged(clients, provider, recording, sdk):
    client = clients.make(sdk)
    ask(client)
    with recording():
        ask(client)
    direct, recorded = provider.requests
    assert (recorded.body, recorded.query) == (direct.body, direct.query)
    assert recorded.headers == direct.headers


def test_only_cassettes_are_written_to_the_cassette_folder(clients, recording, saved):
    with recording():
        ask(clients.openai()), ask(clients.openai(), stream=True)
    assert [path.suffix for path in saved()] == [".yaml", ".yaml"]


def test_replay_writes_nothing_in_the_cassette_folder(clients, recording, replaying, cassette_dir):
    def times():
        return {path: path.stat().st_mtime_ns for path in [cassette_dir, *cassette_dir.rglob("*")]}

    with recording():
        ask(clients.openai())
    before = times()
    with replaying():
        ask(clients.openai())
    assert times() == before
