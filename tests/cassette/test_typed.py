"""A cassette that a person has edited gives what they meant, or says what is wrong and where."""

from dataclasses import replace

import pytest
from hypothesis import given

import llmtape
from llmtape._cassette import cassette_file
from llmtape._cassette.yaml import comments, reader, writer
from tests.cassette.samples import (
    chunk,
    edit,
    event,
    line_with,
    replay,
    save,
    seeded,
    streamed,
    values,
    whole,
)
from tests.support import answers, wire
from tests.support.calls import ask, send


def chat(content):
    return whole({"choices": [{"message": {"content": content}}]})


def fails_at(path, text, cause):
    with pytest.raises(llmtape.CassetteError, match=f"line {line_with(path, text)}: .*{cause}"):
        replay(path)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("Order #12 has shipped", "the # would start a comment"),
        ("Größe 😀 #12", "the # would start a comment"),
        ("#1 choice", "the # would start a comment"),
        ("# A heading", "the # would start a comment"),
        ("[{type: text, text: Yes, please}]", "a value is missing"),
        ("42", "`content` must be text"),
        ("1.10", "`content` must be text"),
        ("true", "`content` must be text"),
        ('{"action": "refund"}', "`content` must be text"),
        ('[{"action": "refund"}]', "`content` must be text"),
        ("[draft]", "`content` must be text"),
        ("[]", "`content` must be text"),
    ],
)
def test_text_that_yaml_would_change_is_an_error_until_it_is_quoted(tmp_path, typed, cause):
    path = save(tmp_path / "a.yaml", chat("WORDS"))
    edit(path, "WORDS", typed)
    fails_at(path, f"content: {typed}", f"{cause}.*quotes")
    edit(path, f"content: {typed}", f"content: '{typed}'")
    assert replay(path) == [chat(typed)]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("C# and F#", "C# and F#"), ("Yes # checked", "Yes"), ('"Yes" #ok', "Yes"), ("null", None)],
)
def test_what_is_not_in_doubt_is_read(tmp_path, typed, meant):
    path = save(tmp_path / "a.yaml", chat("WORDS"))
    edit(path, "WORDS", typed)
    assert replay(path) == [chat(meant)]


@pytest.mark.parametrize(
    "answer",
    [
        whole({"choices": [{"message": {"tool_calls": [{"function": {"arguments": "WORDS"}}]}}]}),
        whole({"output": [{"content": [{"text": "WORDS"}]}], "text": {"format": {}}}),
        whole({"output": {"message": {"content": [{"text": "WORDS"}]}}}),
        whole({"content": [{"type": "text", "text": "WORDS"}]}),
        whole({"candidates": [{"content": {"parts": [{"text": "WORDS"}]}}]}),
        whole({"message": {"content": "WORDS", "tool_calls": [{"function": {"arguments": {}}}]}}),
        whole({"message": {"content": [{"type": "text", "text": "WORDS"}]}}),
        whole({"created_at": "today", "response": "WORDS"}),
        whole({"generation_id": "a", "text": "WORDS"}),
        whole({"output": [{"arguments": {}}, {"name": "weather", "arguments": "WORDS"}]}),
        streamed(event({"message": {"content": []}}), chunk({"content": "WORDS"})),
    ],
)
def test_json_in_place_of_any_apis_text_is_an_error(tmp_path, answer):
    path = save(tmp_path / "a.yaml", answer)
    assert "verbatim" not in path.read_text()
    edit(path, "WORDS", '{"a": 1}')
    fails_at(path, '{"a": 1}', "must be text")


@pytest.mark.parametrize("content", [42, {"action": "refund"}])
def test_a_server_that_sends_no_text_there_replays(
    provider, clients, recording, replaying, content
):
    body = answers.chat("")
    body["choices"][0]["message"]["content"] = content
    provider.queue(wire.whole(body))
    for run in recording, replaying:
        with run():
            assert send(clients.openai()).choices[0].message.content == content


def test_such_an_answer_from_an_earlier_release_replays_also_once_it_is_rewritten(tmp_path):
    path = save(tmp_path / "a.yaml", chat("WORDS"))
    edit(path, "WORDS", "42")
    edit(path, "cassette_version: 4", "cassette_version: 3")
    assert replay(path) == [chat(42)]
    cassette_file.write(cassette_file.read(path))
    assert replay(path) == [chat(42)]


@pytest.mark.parametrize(
    ("before", "typed", "meant"),
    [
        ("  metadata:", "  status_code: 429", "status"),
        ("  metadata:", "  statusCode: 429", "status"),
        ("  metadata:", "  http_status: 429", "status"),
        ("  metadata:", "  Status: 429", "status"),
        ("  metadata:", "  stauts: 429", "status"),
        ("  metadata:", "  header: {retry-after: 2}", "headers"),
        ("    events:", "    new_line: x", "newline"),
        ("  metadata:", "      time: 3", "times"),
    ],
)
def test_a_near_miss_names_the_key_that_was_meant(tmp_path, before, typed, meant):
    path = save(tmp_path / "a.yaml", streamed(chunk({})))
    edit(path, before, f"{typed}\n{before}")
    fails_at(path, typed, f"Did you mean `{meant}`")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("status: 429", "line it up"),
        ("    status: 429", "line it up"),
        ("\xa0\xa0status: 429", "no-break spaces"),
    ],
)
def test_a_status_that_is_indented_wrongly_is_an_error(tmp_path, typed, cause):
    path = save(tmp_path / "a.yaml", chat("Hi"))
    edit(path, "\nmetadata:", f"\n{typed}\nmetadata:")
    fails_at(path, typed, cause)


def test_a_no_break_space_after_a_key_is_named(tmp_path):
    path = save(tmp_path / "a.yaml", chat("Hi"))
    edit(path, "provider: ", "provider:\xa0")
    with pytest.raises(llmtape.CassetteError, match="no-break spaces"):
        replay(path)


@pytest.mark.parametrize("key", ["note", "description", "test", "reason", "old_body", "code"])
def test_other_unknown_keys_are_allowed(tmp_path, key):
    path = save(tmp_path / "a.yaml", chat("Hi"))
    edit(path, "  metadata:", f"  {key}: a\n  metadata:")
    assert replay(path) == [chat("Hi")]


def test_comments_stay_while_answers_are_added_and_replaced(
    clients, recording, replaying, set_mode, cassettes
):
    client = clients.openai()
    with recording():
        ask(client)
    [path] = cassettes()
    edit(path, "cassette_version", "# Checked by Ann.\n\n# Keep it.\ncassette_version")
    edit(path, "Answer 1 to Hi", "Edited  # on purpose")
    path.write_bytes((path.read_bytes() + b"# The end.\n").replace(b"\n", b"\r\n"))
    for mode, first in ("record-missing", "Edited"), ("record", "Answer 4 to Hi"):
        set_mode(mode)
        with llmtape.tape("chat"):
            said = [ask(client) for _ in range(3)]
        lines = [line.strip() for line in path.read_text().splitlines()]
        assert lines[:2] + lines[-1:] == ["# Checked by Ann.", "# Keep it.", "# The end."]
        assert lines[lines.index("# on purpose") + 1] == f"content: {first}"
        assert sum("#" in line for line in lines) == 4
        with replaying():
            assert [ask(client) for _ in range(3)] == said


def test_a_comment_outlives_its_value_and_text_is_never_taken_for_one(tmp_path):
    path = save(tmp_path / "a.yaml", chat("# Title\nOrder #12"), chat("Bye"))
    edit(path, "|-", "|- # markdown")
    edit(path, "Bye", "Bye # gone soon")
    cassette = cassette_file.read(path)
    copy = tmp_path / "b.yaml"
    cassette_file.write(replace(cassette, path=copy, responses=cassette.responses[:1]))
    assert replay(copy) == [chat("# Title\nOrder #12")]
    assert "# gone soon\nresponses:" in copy.read_text()
    assert "# markdown\n        content: |-" in copy.read_text()
    assert copy.read_text().count("#") == 4


@seeded(100)
@given(values)
def test_a_comment_above_each_value_changes_nothing_and_stays_in_place(value):
    bare = writer.dump({"a": value, "b": [value]}).encode()
    starts = set(reader.lines_of(bare).values())
    commented = b"".join(
        b"%b# note\n%b" % (row[: len(row) - len(row.lstrip(b" "))], row) if n in starts else row
        for n, row in enumerate(bare.splitlines(keepends=True), 1)
    )
    assert comments.carried(commented, bare) == commented
    assert repr(reader.load(commented)) == repr(reader.load(bare))
