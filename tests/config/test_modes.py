"""The five modes, and which one holds when several are given."""

import sys

import pytest

import llmtape
from tests.support.calls import ask

MODES = ["replay", "record-missing", "record", "once", "off"]
OLD, NEW = "Answer 1 to Hi", "Answer 2 to Hi"


@pytest.fixture
def client(clients, recording, set_mode):
    """A client whose answer to "Hi" was recorded under the name "chat", in an earlier run."""
    client = clients.openai()
    with recording():
        ask(client)
    set_mode(None)
    return client


@pytest.fixture(params=["code", "environment"])
def tape_in(request, set_mode):
    def tape_in(mode, name="chat"):
        set_mode(mode if request.param == "environment" else None)
        return llmtape.tape(name, mode=mode) if request.param == "code" else llmtape.tape(name)

    return tape_in


@pytest.mark.parametrize(
    ("mode", "answer", "kept"),
    [
        ("replay", OLD, OLD),
        ("record-missing", OLD, OLD),
        ("record", NEW, NEW),
        ("once", OLD, OLD),
        ("off", NEW, OLD),
    ],
)
def test_each_mode_with_a_recording(client, tape_in, replaying, mode, answer, kept):
    with tape_in(mode):
        assert ask(client) == answer
    with replaying():
        assert ask(client) == kept


@pytest.mark.parametrize(
    ("mode", "files"), [("record-missing", 2), ("record", 2), ("once", 2), ("off", 0)]
)
def test_each_live_mode_with_no_recording(clients, tape_in, cassettes, mode, files):
    with tape_in(mode):
        ask(clients.openai())
        assert ask(clients.openai(), "Bye") == "Answer 2 to Bye"
    assert len(cassettes()) == files


def test_the_default_mode_never_calls_or_writes(clients, miss, cassette_dir):
    assert "nothing recorded" in miss(ask, clients.openai())
    assert not cassette_dir.exists()


def test_record_missing_adds_a_further_answer_to_a_recorded_request(client, tape_in, replaying):
    with tape_in("record-missing"):
        assert [ask(client), ask(client)] == [OLD, NEW]
    with replaying():
        assert [ask(client), ask(client)] == [OLD, NEW]


def test_once_only_replays_a_tape_that_had_a_cassette(client, provider, tape_in):
    with pytest.raises(llmtape.CassetteNotFoundError), tape_in("once"):
        ask(client, "Bye")
    assert len(provider.requests) == 1


@pytest.mark.parametrize("name", ["other", "cha", "chat_more"])
def test_once_records_a_new_tape_for_the_whole_run(client, set_mode, name):
    greet = llmtape.tape(name)(ask)
    set_mode("once")
    assert [greet(client), greet(client, "Bye")] == [NEW, "Answer 3 to Bye"]
    set_mode("once")
    with pytest.raises(llmtape.CassetteNotFoundError):
        greet(client, "More")


def test_off_reads_no_cassette(client, cassettes, set_mode):
    cassettes()[0].write_text("{broken")
    set_mode("off")
    assert llmtape.tape("chat")(ask)(client) == NEW


@pytest.mark.parametrize(
    ("environment", "outer", "inner", "answer"),
    [
        ("replay", None, "record", OLD),
        ("replay", "off", None, OLD),
        ("record", None, "record-missing", NEW),
        ("off", None, "record-missing", NEW),
        (None, "record", None, NEW),
        (None, None, "record", NEW),
        (None, "record-missing", "record", OLD),
        (None, "record", "record-missing", NEW),
        ("", None, "record", NEW),
    ],
)
def test_the_environment_wins_and_then_the_outermost_tape(
    client, set_mode, environment, outer, inner, answer
):
    set_mode(environment)
    with llmtape.tape("outer", mode=outer), llmtape.tape("chat", mode=inner):
        assert ask(client) == answer


@pytest.mark.parametrize(
    ("environment", "outer", "inner"),
    [
        ("record", None, "replay"),
        ("record", "replay", None),
        ("record", "replay", "record"),
        (None, "record", "replay"),
    ],
)
def test_replay_in_code_pins_a_tape_and_those_inside_it(
    client, set_mode, saved, environment, outer, inner
):
    before = saved()
    set_mode(environment)
    with llmtape.tape("outer", mode=outer), llmtape.tape("chat", mode=inner):
        assert ask(client) == OLD
    assert saved() == before


def test_off_in_the_environment_reaches_a_pinned_tape(client, set_mode):
    set_mode("off")
    with llmtape.tape("chat", mode="replay"):
        assert ask(client) == NEW


def test_an_unknown_mode_is_an_error_that_lists_the_known_ones(tape_in):
    with pytest.raises(llmtape.ConfigError, match="recrod") as caught, tape_in("recrod"):
        pass
    assert all(mode in str(caught.value) for mode in MODES)


def test_the_letter_case_of_a_mode_does_not_matter(client, tape_in):
    with tape_in("Replay"):
        assert ask(client) == OLD
    with tape_in("RECORD"):
        assert ask(client) == NEW


def test_replay_in_any_letter_case_pins_a_tape(client, set_mode, cassette_dir):
    set_mode("record")
    with llmtape.tape("chat", mode="Replay"):
        assert ask(client) == OLD
    with llmtape.LLMRecorder(cassette_dir / "chat.yaml", record_mode="None"):
        assert ask(client) == OLD


@pytest.mark.parametrize(
    ("config", "command"),
    [
        ('mode = "Off"', ["-m", "pytest"]),
        ("", ["-m", "pytest", "--llm-record=Off"]),
        ("", ["-m", "llmtape", "run", "--mode", "OFF", "--", sys.executable, "-m", "pytest"]),
    ],
    ids=["config", "pytest", "command"],
)
def test_the_letter_case_does_not_matter_in_a_file_or_a_flag(project, config, command):
    project.write(".llmtape.toml", config)
    source = """
        import llmtape

        def test_is_off():
            assert llmtape.tape(llmtape.current)() is None
    """
    project.write("test_app.py", source)
    assert "1 passed" in project.python(*command).stdout
