"""How scripts sit among tapes, modes and cassettes."""

import pytest

import llmtape
from llmtape import CassetteNotFoundError, ScriptExhaustedError, reply
from tests.support.calls import ask


@pytest.mark.parametrize("mode", [None, "record", "record-missing", "once", "off"])
def test_a_tests_script_overrides_an_app_function_with_its_own_tape(
    clients, provider, cassette_dir, set_mode, mode
):
    set_mode(mode)

    @llmtape.tape
    def classify():
        return ask(clients.openai())

    with llmtape.tape(script=["Scripted."]) as t:
        assert classify() == "Scripted."
    assert t.last_call.source == "scripted"
    assert not provider.requests
    assert not cassette_dir.exists()


def test_a_script_beats_a_recording_and_never_falls_back_to_it(clients, set_mode):
    @llmtape.tape("classify")
    def classify():
        return ask(clients.openai())

    set_mode("record")
    classify()
    set_mode("replay")
    with pytest.raises(ScriptExhaustedError), llmtape.tape(script=["Scripted."]):
        assert classify() == "Scripted."
        classify()


def test_the_innermost_script_answers_first_and_the_outer_takes_the_rest(clients):
    with llmtape.tape(script=["Outer."]) as outer, llmtape.tape(script=["Inner."]) as inner:
        assert [ask(clients.openai()), ask(clients.openai())] == ["Inner.", "Outer."]
    assert outer.calls == inner.calls


def test_a_script_starts_again_each_time_its_tape_is_entered(clients):
    @llmtape.tape(script=["One.", "Two."])
    def twice():
        return [ask(clients.openai()), ask(clients.openai())]

    assert twice() == twice() == ["One.", "Two."]


def test_one_reply_needs_no_list(clients):
    with llmtape.tape(script=reply("Alone.")):
        assert ask(clients.openai()) == "Alone."


@pytest.fixture
def greet(clients, cassette_dir):
    """A taped function with a handwritten file and no recording."""
    cassette_dir.mkdir()
    (cassette_dir / "greet.yaml").write_text("- Handwritten.\n")
    return llmtape.tape("greet")(lambda prompt: ask(clients.openai(), prompt))


def test_a_handwritten_file_answers_until_the_tape_has_a_recording(greet, set_mode, cassette_dir):
    assert greet("Hi") == greet("Bye") == "Handwritten."
    set_mode("record")
    recorded = greet("Hi")
    set_mode("replay")
    assert greet("Hi") == recorded != "Handwritten."
    with pytest.raises(CassetteNotFoundError):
        greet("Bye")
    assert (cassette_dir / "greet.yaml").read_text() == "- Handwritten.\n"


def test_an_enclosing_script_beats_a_handwritten_file(greet):
    with llmtape.tape(script=["From the test."]):
        assert greet("Hi") == "From the test."


def test_a_bare_tape_finds_its_handwritten_file_and_a_path_starts_at_the_root(project, provider):
    project.write(".cassettes/app/greet.yaml", "- Handwritten.")
    project.write("scripts/hello.yml", "- From the root.")
    project.write("sub/keep", "")
    source = """
        import llmtape, openai

        def ask():
            return openai.OpenAI().responses.create(model="m", input="Hi").output_text

        @llmtape.tape
        def greet():
            return ask()

        print(greet())
        with llmtape.tape(script="scripts/hello.yml"):
            print(ask())
    """
    done = project.run(source, cwd="sub", env={"OPENAI_BASE_URL": f"{provider.url}/v1"})
    assert done.stdout.splitlines() == ["Handwritten.", "From the root."]
