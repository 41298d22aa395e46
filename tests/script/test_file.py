from pathlib import Path

import pytest

import llmtape
from llmtape import ScriptError, ScriptUnusedError, TokenUsage, error, reply, tool_call
from llmtape._script.file import read
from tests.support.calls import ask

GOLDEN = Path(__file__).with_name("every_key.yaml")


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "s.yml").write_bytes(text.encode() if isinstance(text, str) else text)
        return [entry for _, entry in read("s.yml", tmp_path)]

    return load


def test_every_key_means_what_it_means_in_python(load):
    assert load(GOLDEN.read_bytes()) == [
        reply("It is raining."),
        reply("Two\nlines\n", thinking="Hm.", finish_reason="length", delay=0.5, times=2),
        reply(json={"intent": "refund"}, when="refund"),
        reply(
            refusal="No.",
            when={"text": "a", "regex": r"\d+", "system": "b", "model": "c*", "tool": "d"},
        ),
        reply(
            tool_calls=[tool_call("weather", city="Oslo"), tool_call("clock")],
            tool_call_chunks=['{"city":', '"Oslo"}'],
        ),
        reply(chunks=["1", "0"], cut_after=1, usage=TokenUsage(3, 4)),
        reply(embedding=[0.6, 0.8]),
        error("rate_limit", times=2, retry=True, retry_after=1.5),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "No",
        "42",
        "1.10",
        "12:30",
        "null",
        "007",
        "2024-01-01",
        "C# 7",
        "http://a.b/#c",
        "لا، شكراً 🙂",
    ],
)
def test_a_reply_is_text_exactly_as_typed(load, text):
    assert load(f"- {text}\n- text: {text}\n  when: {text}") == [
        reply(text),
        reply(text, when=text),
    ]


def test_json_and_arguments_have_only_jsons_types(load):
    typed = (
        "{country: NO, at: 12:30, zip: 01234, on: 2024-01-01, n: 1e3, ok: true, x: null, q: '1'}"
    )
    value = {"country": "NO", "at": "12:30", "zip": "01234", "on": "2024-01-01"}
    value |= {"n": 1000, "ok": True, "x": None, "q": "1"}
    assert load(f"- json: {typed}\n- tool_calls: [{{name: f, arguments: {typed}}}]") == [
        reply(json=value),
        reply(tool_call("f", **value)),
    ]


def test_a_setting_may_be_quoted(load):
    assert load("- {error: server, times: '2', retry: 'Yes'}") == [
        error("server", times=2, retry=True)
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_line_ends_marks_and_comments_change_nothing(load, encoding, newline):
    text = "# Greetings\n---\n- Grüß dich # polite\n\n- |\n  Two\n  lines\n".replace("\n", newline)
    assert load(text.encode(encoding)) == [reply("Grüß dich"), reply("Two\nlines\n")]


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("- Hi\n- Note: be careful", 2, "put it in quotes"),
        ("- error: the file is gone", 1, "put it in quotes"),
        ("- Hi\n- Step 1: mix: stir", 2, "put it in quotes"),
        ('- "Hi," she said', 1, "put it in quotes"),
        ('- "Hi\n- There\n', 1, "quoted scalar"),
        ("- **Bold** move", 1, "put it in quotes"),
        ("- !Hola amigo", 1, "put it in quotes"),
        ("- [1, 2]", 1, "JSON goes after `json:`"),
        ('- {"intent": "refund"}', 1, "JSON goes after `json:`"),
        ("- Your order is #123", 1, "would start a comment"),
        ("- One\n - Two", 1, "Line the dashes up"),
        ("- Hi\n-\n- There", 2, "a value is missing"),
        ("- text: Hi\n  tool_call: []", 2, "Did you mean 'tool_calls'"),
        ("- tool_calls:\n  - name: a\n    argument: {}", 3, "Did you mean 'arguments'"),
        ("- text: Hi\n  when:\n    modle: a", 3, "Did you mean 'model'"),
        ("- times: 2\n  error: rate-limit", 2, "Did you mean 'rate_limit'"),
        ("- text: Hi\n  times: twice", 2, "times must be a whole number"),
        ("- text: Hi\n  text: There", 2, "given twice"),
        ("- error: server\n  text: Hi", 2, "text can't go with `error:`"),
        ("- text: Hi\n  retry: true", 2, "retry needs `error:`"),
        ("- when: refund", 1, "says nothing"),
        ("- text: Hi\n\ttimes: 2", 2, "not tabs"),
        ("- error:server", 1, "needs a plain space"),
        ("- error:\xa0server", 1, "needs a plain space"),
        ("- when:\xa0refund\n  text: No", 2, "no-break spaces"),
        ("text: Hi", 1, "list of replies"),
        ("", 1, "list of replies"),
        ("- Hi\n- Grüße".encode("latin-1"), 2, "UTF-8"),
    ],
)
def test_a_mistake_is_reported_with_its_file_line_and_cure(load, text, line, advice):
    with pytest.raises(ScriptError) as raised:
        load(text)
    assert f"s.yml, line {line}: " in str(raised.value)
    assert advice in str(raised.value)


def test_a_file_answers_calls_and_an_unused_reply_is_named_by_its_line(clients, tmp_path):
    path = tmp_path / "s.yaml"
    path.write_text("- No\n\n- Left over\n")
    with (
        pytest.raises(ScriptUnusedError, match=r"s\.yaml:3 \('Left over'\)"),
        llmtape.tape(script=path),
    ):
        assert ask(clients.openai()) == "No"
