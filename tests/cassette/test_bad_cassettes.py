"""A damaged cassette is an error that says where and why. Only `record` writes over it."""

import contextlib
import re

import pytest

import llmtape
from tests.support.calls import ask

DAMAGE = {
    "merge markers": (
        lambda text: text.replace("responses:", "<<<<<<< HEAD\n=======\n>>>>>>> main\nresponses:"),
        "merge",
    ),
    "python tag": (lambda text: text + "note: !!python/tuple [1]\n", "tag"),
    "newer version": (
        lambda text: text.replace("cassette_version: 4", "cassette_version: 99"),
        "newer|upgrade",
    ),
    "cut short": (lambda text: text[: text.index("responses:")], "cut short"),
    "empty": (lambda text: "", "empty|cut short"),
    "not yaml": (
        lambda text: text.replace("responses:", "note: a: b\nresponses:"),
        "YAML|expected",
    ),
}


@pytest.fixture
def cassette(clients, recording, cassettes):
    with recording():
        ask(clients.openai())
    return cassettes()[0]


def edit(path, change):
    path.write_text(change(path.read_text("utf-8")), "utf-8")


@pytest.mark.parametrize("mode", ["replay", "record-missing", "once"])
@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_named_with_file_line_and_cause_and_left_alone(
    clients, provider, cassette, set_mode, saved, kind, mode
):
    damage, cause = DAMAGE[kind]
    edit(cassette, damage)
    before = saved()
    set_mode(mode)
    with pytest.raises(llmtape.CassetteError) as caught, llmtape.tape("chat"):
        ask(clients.openai(max_retries=2))
    explanation = str(caught.value).partition(cassette.name)[2]
    assert re.match(r"(:|,? line )\d+", explanation)
    assert re.search(cause, explanation, re.IGNORECASE)
    assert saved() == before
    assert len(provider.requests) == 1


@pytest.mark.parametrize("kind", DAMAGE)
def test_record_writes_over_damage(clients, cassette, recording, replaying, kind):
    edit(cassette, DAMAGE[kind][0])
    for run in (recording, replaying):
        with run():
            assert ask(clients.openai()) == "Answer 2 to Hi"


@pytest.mark.parametrize("stream", [False, True])
def test_a_cassette_cut_at_any_line_is_never_a_miss_or_a_shorter_answer(
    clients, recording, replaying, cassettes, stream
):
    client = clients.openai()
    with recording():
        ask(client, stream=stream), ask(client, stream=stream)
    [path] = cassettes()
    lines = path.read_bytes().splitlines(keepends=True)
    for count in range(len(lines)):
        path.write_bytes(b"".join(lines[:count]))
        with contextlib.suppress(llmtape.CassetteError), replaying():
            assert ask(client, stream=stream) == "Answer 1 to Hi"
            assert ask(client, stream=stream) == "Answer 2 to Hi"


def test_a_swallowed_cassette_error_still_fails_the_tape(clients, cassette, replaying):
    edit(cassette, DAMAGE["merge markers"][0])
    with pytest.raises(llmtape.CassetteError), replaying(), contextlib.suppress(Exception):
        ask(clients.openai())


def test_a_damaged_neighbour_does_not_stop_a_hit(clients, cassette, recording, replaying):
    with recording():
        ask(clients.openai(), "Bye")
    edit(cassette, DAMAGE["merge markers"][0])
    with replaying():
        assert ask(clients.openai(), "Bye") == "Answer 2 to Bye"


def test_a_cassette_under_another_requests_file_name_never_answers_it(
    clients, cassette, recording, replaying, cassettes
):
    with recording():
        ask(clients.openai(), "Bye")
    [other] = set(cassettes()) - {cassette}
    other.replace(cassette)
    with pytest.raises(llmtape.LLMTapeError), replaying():
        ask(clients.openai())


@pytest.mark.parametrize("stream", [False, True])
def test_a_folder_that_cannot_be_written_is_named(clients, recording, cassette_dir, sdk, stream):
    cassette_dir.write_text("A file is in the way.")
    with pytest.raises(llmtape.CassetteError, match="cassettes"), recording():
        ask(clients.make(sdk), stream=stream)
    assert cassette_dir.read_text() == "A file is in the way."
