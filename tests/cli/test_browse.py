import io
import json
import shutil
import sys
from pathlib import Path

import pytest

import llmtape
from llmtape._cli import output
from llmtape._cli.main import main
from tests.cli.talking import converse, edit, holding
from tests.support import answers, wire
from tests.support.calls import ask

VERSION1 = Path(__file__).with_name("version1")
V1_NAME = "app__classify_7f7f7f7f7f7f"
KEY = "sk-proj-" + "aB3d" * 12


def kinds(done):
    return [problem["kind"] for problem in done.json["problems"]]


def prompts(cli, *pattern):
    return [row["prompt"] for row in cli("list", *pattern, "--json").json["cassettes"]]


def test_list_has_a_row_for_each_cassette_and_totals(client, record, cli):
    record(converse, client, "First question", "Second\nquestion", model="gpt-4o")
    record(converse, client, "Other", name="sub/other")
    listed = cli("list", "--json").json
    rows = {row["prompt"]: row for row in listed["cassettes"]}
    assert (rows["Second question"]["model"], rows["Second question"]["tokens"]) == ("gpt-4o", 8)
    assert rows["Other"]["function"].endswith("talking.converse")
    cost = pytest.approx(2 * (3 * 2.5 + 5 * 10) / 1e6)
    assert listed["total"] == {"cassettes": 3, "tokens": 24, "cost": cost, "unpriced": 1}
    assert cli("list").out.endswith("3 cassettes, 24 tokens, $0.000115 (1 with no known price)\n")


@pytest.mark.parametrize("pattern", ["sub/*", "other", "other_*.yaml", "sub.other", "sub/other_"])
def test_a_pattern_is_a_glob_or_part_of_a_name(pattern, client, record, cli):
    record(converse, client, "a")
    record(converse, client, "b", name="sub/other")
    assert prompts(cli, pattern) == ["b"]


def test_a_short_word_is_not_sought_among_the_digits(client, record, cli, cassettes):
    record(converse, client, "a", name="tape")
    digits = cassettes()[0].stem[-12:]
    record(converse, client, "b", name=f"x{digits[:3]}x")
    assert prompts(cli, digits[:3]) == ["b"]
    assert prompts(cli, digits[:6]) == prompts(cli, f"tape_{digits[:2]}") == ["a"]


@pytest.mark.parametrize("pattern", ["app/ask", "app.ask"])
def test_deleting_a_tape_spares_one_with_a_longer_name(pattern, client, record, cli):
    record(converse, client, "a", "b", name="app/ask")
    record(converse, client, "c", name="app/ask_again")
    cli("delete", pattern, "--yes")
    assert prompts(cli) == ["c"]


@pytest.mark.parametrize("path", ["cassettes/sub", "./cassettes/sub/", "cassettes/sub/*.yaml"])
def test_a_pattern_may_be_a_path_as_the_shell_completes_it(
    path, client, record, cli, tmp_path, monkeypatch
):
    record(converse, client, "a", name="subway")
    record(converse, client, "b", name="sub/other")
    monkeypatch.chdir(tmp_path)
    assert prompts(cli, path) == ["b"]
    assert prompts(cli, "..") == []


@pytest.mark.parametrize("command", ["list", "list --json", "show chat", "show chat --json"])
def test_a_key_in_a_cassette_is_not_printed(command, client, record, cli, cassettes):
    record(converse, client, "Use the KEY", system="It is KEY")
    edit(cassettes()[0], "KEY", KEY)
    out = cli(*command.split()).out
    assert "Use the [REDACTED]" in out
    assert KEY[:12] not in out


def test_columns_line_up_beside_wide_characters(capfd):
    output.say_table(["Name", "N"], [["店員", "1"], ["é\x1b", "22"]], {1})
    assert capfd.readouterr().out.splitlines() == ["Name    N", "店員    1", "é\\x1b  22"]


def test_list_works_without_prices_and_beside_a_broken_file(
    client, record, cli, cassette_dir, monkeypatch
):
    record(converse, client, "a", model="gpt-4o")
    (cassette_dir / "bad_000000000000.yaml").write_text("[")
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    text = cli("list").out
    assert "unreadable" in text
    assert text.endswith("2 cassettes, 8 tokens\n")


def test_a_missing_folder_is_no_error(cli):
    assert "No cassettes" in cli("list").out
    assert "0 cassettes" in cli("check").out
    assert "No cassettes match" in cli("delete", "x").out
    assert "No cassette matches x" in cli("show", "x", code=1).err


def test_show_has_the_whole_conversation(client, provider, record, cli, cassettes):
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "sky", "arguments": '{"at":"Oslo"}'},
    }
    provider.queue(wire.whole(answers.chat(None, tool_calls=[call])))

    @llmtape.tape
    def agent():
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Wet?"}]
        ask(client, messages=messages)
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": "c", "content": "rain"})
        ask(client, messages=messages, stream=True)

    record(agent)
    last = holding(cassettes(), "continues")
    transcript = cli("show", last.stem[-12:]).out.partition("\n\n")[2]
    assert transcript.startswith(
        'system:\n  Be brief.\n\nuser:\n  Wet?\n\nassistant:\n  calls sky({"at": "Oslo"})\n\n'
        "tool:\n  result: rain\n\nanswer (streamed"
    )
    assert transcript.endswith("\n  Answer 2 to rain\n")
    assert cli("show", last, "--json").json["answers"][0]["text"] == "Answer 2 to rain"
    assert cli("show", "agent").out.count("Wet?") == 1

    holding(cassettes(), "Be brief.").unlink()
    assert "earlier turn's cassette is missing" in cli("show", last).out
    assert kinds(cli("check", "--json", code=1)) == ["gap"]


def test_show_has_errors_and_apis_with_no_transcript(client, provider, record, cli):
    provider.queue(wire.failure(400, "Too large."))

    @llmtape.tape
    def draw():
        with pytest.raises(Exception, match="Too large"):
            client.images.generate(model="m", prompt="A heron")

    record(draw)
    text = cli("show", "draw").out
    assert all(part in text for part in ("A heron", "status 400", "Too large."))


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
@pytest.mark.parametrize("command", [["list"], ["show", "raw"], ["diff"], ["list", "--json"]])
def test_prompts_are_printed_as_text(
    command, encoding, client, provider, record, miss, monkeypatch
):
    @llmtape.tape("raw")
    def send(text):
        body = json.dumps({"model": "m\x1b[2J", "messages": [{"role": "user", "content": text}]})
        client._client.post(f"{provider.url}/v1/chat/completions", content=body)

    provider.queue(wire.whole(answers.chat("\x1b]0;title\x07")))
    record(send, "[/b] \x1b[31m\x9b\r\ud800 雨")
    miss(send, "[/b] \x1b[32m\x9b\r\ud800 雨")
    terminal = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setenv("NO_COLOR", "1")
    main(command, standalone_mode=False)
    terminal.flush()
    text = terminal.buffer.getvalue().decode()
    assert "[/b]" in text
    assert "\\ud800" in text
    assert text.replace("\n", "").isprintable()


def test_a_terminal_gets_color_and_progress(capfd, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    paths = [Path("a")] * 500
    assert output.progress(paths) is paths
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    output.say("Red", err=True, fg="red")
    assert list(output.progress(paths)) == paths
    text = capfd.readouterr().err
    assert "\x1b[31mRed" in text
    assert "Working" in text


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ('recorded_at: "20', 'recorded_at: "19', "stale"),
        ("responses:", "<<<<<<< HEAD\nresponses:", "unreadable"),
        ("Answer 1", KEY, "secret"),
        ("responses:", f"# {KEY}\nresponses:", "secret"),
        ("finish_reason: stop", "api_key: hunter2", "secret"),
        ("content: Question", "content: Edited", "edited"),
    ],
)
def test_check_names_the_one_cassette_at_fault(old, new, kind, client, record, cli, cassettes):
    record(converse, client, "Question", "More")
    cli("check")
    first = holding(cassettes(), "content: Question")
    edit(first, old, new)
    problems = cli("check", "--json", code=1).json["problems"]
    assert [(problem["name"], problem["kind"]) for problem in problems] == [(first.stem, kind)]
    assert KEY not in cli("check", code=1).out


def test_check_finds_a_key_split_over_chunks(client, record, cli, cassettes):
    record(converse, client, "Question", stream=True)
    edit(cassettes()[0], "Answer 1 to", f"{KEY} to")
    assert kinds(cli("check", "--json", code=1)) == ["secret"]


def test_check_allows_an_edited_answer_and_takes_an_age(client, record, cli, cassettes):
    record(converse, client, "Question", rules={"mask": ["uuid"]})
    cli("check", "--max-age", "1")
    assert kinds(cli("check", "--max-age", "0", "--json", code=1)) == ["stale"]
    edit(cassettes()[0], "Answer 1", "Reply")
    cli("check", "--max-age", "0")


def test_delete_keeps_conversations_whole_and_scripts(client, record, cli, cassettes, cassette_dir):
    record(converse, client, "First", "Second", "Third")
    script = cassette_dir / "chat.yaml"
    script.write_text("- Hello\n")
    first = holding(cassettes(), "content: First")
    assert cli("delete", first.name, "--dry-run", "--json").json["deleted"] == [first.stem]
    assert first.exists()
    cli("delete", first.name, "--yes")
    assert cli("check", "--json").json["checked"] == 2
    assert "First" in cli("show", holding(cassettes(), "content: Third")).out
    cli("delete", "", "--yes", code=2)
    cli("delete", "*", "--yes")
    assert list(cassette_dir.iterdir()) == [script]


def test_a_whole_conversation_goes_without_a_rewrite(client, record, cli, cassettes, monkeypatch):
    record(converse, client, *"abcdef")
    monkeypatch.delattr("llmtape._cassette.cassette_file.write")
    cli("delete", "chat", "--yes")
    assert cassettes() == []


def test_the_commands_of_llmtape_01_work_on_its_files(cli, tmp_path, monkeypatch):
    shutil.copytree(VERSION1, tmp_path / "old")
    monkeypatch.chdir(tmp_path)
    folder = "--cassette-dir", "old"
    (row,) = cli("list", *folder, "--json").json["cassettes"]
    assert (row["function"], row["model"], row["tokens"]) == ("app__classify", "gpt-4o-mini", 8)
    for name in V1_NAME, f"{V1_NAME}.yaml":
        assert "user:\n  Good film?" in cli("show", name, *folder).out
    cli("check", *folder, "--max-age", "100000")
    assert "stale" in cli("check", *folder, "--max-age", "30", code=1).out
    monkeypatch.setattr(sys, "stdin", io.StringIO(""))
    assert "--yes" in cli("delete", "classify", *folder, code=1).err
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    cli("delete", "classify", *folder)
    assert list((tmp_path / "old").iterdir()) == []


@pytest.mark.parametrize("pattern", ["app/ask", "app.ask", "app/ask_a"])
def test_deleting_a_tape_twice_deletes_no_other(pattern, client, record, cli):
    for name in pattern.replace(".", "/"), "app/ask_all", "shop/app/ask", "webapp/ask":
        record(converse, client, name, name=name)
    deleted = [len(cli("delete", "-y", "--json", pattern).json["deleted"]) for _ in range(2)]
    assert deleted == [1, 0]
