"""What a recording run does when it meets another run, its own earlier answers, or a failure."""

import sys

import pytest

import llmtape
from tests.support import answers, wire
from tests.support.calls import ask
from tests.support.clients import http_library
from tests.support.results import done

ANOTHER_RUN = """
    import llmtape, {library}

    with llmtape.tape("chat", mode="record-missing", cassette_dir={folder!r}):
        {library}.post("{url}/v1/chat/completions", json={request!r})
"""


@pytest.fixture
def overtaken(project, provider, cassette_dir):
    """While the provider works on this response, another run records the same request."""

    def overtaken(response):
        def respond(request):
            values = {"library": http_library("openai").__name__, "folder": str(cassette_dir)}
            project.run(ANOTHER_RUN.format(url=provider.url, request=request.json, **values))
            return response

        provider.queue(respond)

    return overtaken


@pytest.mark.parametrize("mode", ["record-missing", "once"])
def test_of_two_runs_that_fill_one_gap_both_get_the_first_answer(
    clients, overtaken, replaying, mode
):
    overtaken(wire.whole(answers.chat("Slow")))
    with llmtape.tape("chat", mode=mode) as tape:
        assert ask(clients.openai()) == tape.last_call.text == "Answer 2 to Hi"
    with replaying():
        assert ask(clients.openai()) == "Answer 2 to Hi"


def test_a_stream_that_comes_second_replaces_nothing_and_warns(
    clients, overtaken, replaying, logged
):
    overtaken(wire.stream(*answers.chat_events("Slow")))
    with llmtape.tape("chat", mode="record-missing") as tape:
        assert ask(clients.openai(), stream=True) == tape.last_call.text == "Slow"
    [warning] = logged()
    assert "another run" in warning
    with replaying():
        assert ask(clients.openai(), stream=True) == "Answer 2 to Hi"


def batch(status, **fields):
    return wire.whole({"id": "batch_1", "status": status, **fields})


@pytest.fixture
def status(make_client):
    client = make_client("openai")

    @llmtape.tape("chat")
    async def status():
        return (await done(client.batches.retrieve("batch_1"))).status

    return status


@pytest.mark.parametrize("mode", ["record", "record-missing", "once"])
@pytest.mark.parametrize("last", ["completed", "failed"])
async def test_a_taped_poll_moves_on_and_replays_its_last_answer(
    provider, set_mode, offline, status, mode, last
):
    error = {"code": "server_error"} if last == "failed" else None
    provider.queue(batch("validating"), batch("in_progress"), batch(last, error=error))
    set_mode(mode)
    assert [await status() for _ in range(3)] == ["validating", "in_progress", last]
    with offline():
        assert await status() == last


async def test_polls_within_one_entry_keep_their_order(provider, recording, replaying, status):
    provider.queue(batch("in_progress"), batch("completed"))
    for run in (recording, replaying):
        with run("outer"):
            assert [await status(), await status()] == ["in_progress", "completed"]


async def test_record_missing_replays_the_poll_of_an_earlier_run(provider, set_mode, status):
    provider.queue(batch("completed"))
    for _ in range(2):
        set_mode("record-missing")
        assert await status() == "completed"
    assert len(provider.requests) == 1


def test_a_function_that_deletes_what_it_fetched_can_be_called_again(clients, provider, set_mode):
    @llmtape.tape("chat")
    def use_a_file():
        files = clients.openai().files
        made = files.create(file=("notes.txt", b"Notes"), purpose="user_data")
        return files.retrieve(made.id).status, files.delete(made.id).deleted

    file = wire.whole({"id": "file-1", "status": "processed", "deleted": True})
    provider.queue(file, file, file, wire.failure(404, "No such file."))
    set_mode("record")
    assert [use_a_file(), use_a_file()] == [("processed", True)] * 2


CONVERSATIONS = """
    import llmtape
    from {library} import Client

    def ask(prompt):
        return Client().post("{url}/v1/chat/completions", json={{"prompt": prompt}}).status_code

    def test_talk():
        with llmtape.tape("whole"):
            ask("One")
        with llmtape.tape("retried"):
            ask("One"), ask("One")
        with llmtape.tape("broken"):
            ask("One"), ask("Two")

    if __name__ == "__main__":
        test_talk()
"""


@pytest.mark.parametrize(
    "command",
    [
        ["test_app.py"],
        ["-m", "pytest"],
        ["-m", "pytest", "-n", "1"],
        ["-m", "llmtape", "run", "--", sys.executable, "test_app.py"],
        ["-m", "llmtape", "run", "--", sys.executable, "-m", "pytest"],
    ],
    ids=["script", "pytest", "xdist", "run", "run pytest"],
)
def test_a_run_ends_by_naming_the_tapes_that_it_left_half_recorded(project, provider, command):
    library = http_library("openai").__name__
    project.write("test_app.py", CONVERSATIONS.format(library=library, url=provider.url))
    good, bad = wire.whole(answers.chat("Hello")), wire.failure(500)
    provider.queue(good, bad, good, good, bad)
    ran = project.python(*command, env={"LLMTAPE_MODE": "record"})
    _, notice = (ran.stdout + ran.stderr).split("left half recorded")
    notice = notice.partition("record-missing")[0]
    assert "broken" in notice and "whole" not in notice and "retried" not in notice
