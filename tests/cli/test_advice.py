"""`accept` keeps only an answer that the new request could get, and printed commands work."""

import json
import re
import shlex
import subprocess
import sys

import pytest

import llmtape
from llmtape._config import process
from llmtape._run import shell_hints
from tests.cli.talking import converse, tool
from tests.support import answers, wire
from tests.support.calls import ask, send

MISS = llmtape.CassetteNotFoundError
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def message_of(program, *arguments, **options):
    with pytest.raises(MISS) as missed:
        program(*arguments, **options)
    return str(missed.value)


def advised(text):
    """The arguments of each `llmtape accept` that the text tells its reader to run."""
    return [shlex.split(line)[1:] for line in re.findall(r"(?m)(?:^ +|: )(llmtape accept.*)", text)]


def an_object(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def as_json(schema):
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    }


def weather(schema):
    return {"type": "function", "function": {"name": "weather", "parameters": schema}}


def calling_weather(request):
    function = {"name": "weather", "arguments": '{"city":"Oslo"}'}
    calls = [{"id": id, "type": "function", "function": function} for id in ("c1", "c2")]
    return wire.whole(answers.chat(None, tool_calls=calls))


def searching(request):
    result = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
    return wire.whole(answers.message("") | {"content": [result]})


def chat(clients, **options):
    return send(clients.openai(), **options)


def claude(clients, **options):
    return send(clients.make("anthropic"), **options)


def gemini(clients, **config):
    return send(clients.gemini(), config=config)


def embed(clients, **options):
    return clients.openai().embeddings.create(**{"model": "small", "input": "Hi"} | options)


def gemini_json(schema):
    return {"response_mime_type": "application/json", "response_schema": schema}


CITY = {"tools": [weather(an_object(city=TEXT))]}
OWN_TOOL = {"tools": [{"name": "weather", "input_schema": an_object()}]}
SEARCH = {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}
ONLY_TIME = {
    "tool_choice": {
        "type": "allowed_tools",
        "allowed_tools": {"mode": "auto", "tools": [tool("time")]},
    }
}
UNFIT = {
    "dimensions": (embed, {"dimensions": 1536}, {"dimensions": 256}, "`dimensions` changed"),
    "encoding": (embed, {}, {"encoding_format": "float"}, "`encoding_format` changed"),
    "vectors": (embed, {}, {"model": "large"}, "another model"),
    "logprobs": (chat, {}, {"logprobs": True}, "`logprobs` changed"),
    "candidates": (gemini, {}, {"candidate_count": 2}, "`candidateCount` changed"),
    "limit": (claude, {}, {"max_tokens": 4}, "has 5 tokens, and `max_tokens` is now 4"),
    "limit raised": (claude, {"max_tokens": 5}, {"max_tokens": 50}, "was cut off at 5 tokens"),
    "stop": (chat, {}, {"stop": ["\n\n", " "]}, "past a text that is now in `stop`"),
    "serial": (chat, CITY, CITY | {"parallel_tool_calls": False}, "several tools at once"),
    "tool not allowed": (chat, CITY, CITY | ONLY_TIME, "'weather', which is no longer"),
    "search removed": (claude, SEARCH, OWN_TOOL, "'web_search', which is no longer"),
    "tool removed": (chat, CITY, {"tools": [tool("time")]}, "'weather', which is no longer"),
    "no tools": (chat, CITY, {}, "'weather', which is no longer"),
    "tools forbidden": (chat, CITY, CITY | {"tool_choice": "none"}, "no longer offered"),
    "arguments": (
        chat,
        CITY,
        {"tools": [weather(an_object(city=NUMBER))]},
        "'Oslo' is not of type",
    ),
    "tool forced": (claude, OWN_TOOL, OWN_TOOL | {"tool_choice": {"type": "any"}}, "must now be"),
    "schema": (
        chat,
        as_json(an_object(text=TEXT)),
        as_json(an_object(["score"], text=TEXT)),
        "'score' is a required",
    ),
    "gemini schema": (
        gemini,
        gemini_json(an_object(text=TEXT)),
        gemini_json(an_object(text=NUMBER)),
        "not of type 'integer'",
    ),
    "json": (chat, {}, {"response_format": {"type": "json_object"}}, "is not JSON"),
}
FIT = {
    "limit": (claude, {}, {"max_tokens": 5}),
    "stop": (chat, {}, {"stop": "END"}),
    "unused search removed": (claude, {"tools": SEARCH["tools"]}, {}),
    "search updated": (claude, SEARCH, {"tools": [SEARCH["tools"][0] | {"max_uses": 3}]}),
    "schema was broken before": (
        chat,
        as_json(an_object(["score"], text=TEXT)),
        as_json(an_object(["score"], text=TEXT, why=TEXT)),
    ),
    "default spelled out": (chat, {}, {"logprobs": False}),
    "tool added": (chat, CITY, {"tools": [*CITY["tools"], tool("time")]}),
    "optional argument": (chat, CITY, {"tools": [weather(an_object(city=TEXT, days=NUMBER))]}),
    "optional property": (
        chat,
        as_json(an_object(text=TEXT)),
        as_json(an_object(score=NUMBER, text=TEXT)),
    ),
    "gemini property": (
        gemini,
        gemini_json(an_object(text=TEXT)),
        gemini_json(an_object(text=TEXT | {"nullable": True}, n=NUMBER)),
    ),
}


@pytest.fixture
def changed(clients, provider, record, new_run):
    """Record a call with some options. Gives the call with others, and its miss."""

    def changed(call, before, after):
        if before is CITY:
            provider.queue(calling_weather)
        if before is SEARCH:
            provider.queue(searching)
        record(llmtape.tape("app")(call), clients, **before)
        again = llmtape.tape("app")(lambda: call(clients, **after))
        message = message_of(again)
        new_run()
        return again, message

    return changed


@pytest.mark.parametrize("case", UNFIT)
def test_an_answer_that_the_request_could_not_get_is_declined(case, changed, cli, cassettes):
    *change, reason = UNFIT[case]
    _, message = changed(*change)
    [cassette] = cassettes()
    assert reason in message
    assert reason in cli("accept", "--yes", code=1).out
    assert reason in cli("accept", "--yes", cassette, code=1).out
    assert advised(message + cli("diff").out) == []
    assert cassettes() == [cassette]


@pytest.mark.parametrize("case", FIT)
def test_an_answer_that_still_fits_is_kept(case, changed, cli):
    again, message = changed(*FIT[case])
    assert [words[:3] for words in advised(message)] == [["accept", "--", "pytest"]]
    cli("accept", "--yes")
    assert again()


def test_a_schema_that_refers_to_a_url_is_never_fetched(changed, provider, cli):
    schema = an_object(text={"$ref": f"{provider.url}/text.json"})
    changed(chat, as_json(an_object(text=TEXT)), as_json(schema))
    cli("accept", "--yes")
    assert len(provider.requests) == 1


def test_an_answer_that_does_not_fit_is_not_lent(client, provider, record, borrow, cli):
    def program(name, tools):
        with llmtape.tape(name):
            return send(client, name, tools=tools)

    both = [*CITY["tools"], tool("time")]
    record(program, "text", both)
    provider.queue(calling_weather)
    record(program, "call", both)
    with pytest.raises(MISS, match="no longer offered"):
        borrow(lambda: [program(name, both[1:]) for name in ("text", "call")])
    [copy] = cli("accept", "--yes", "--json", code=1).json["copied"]
    assert copy["to"].startswith("text_")


@pytest.mark.parametrize(
    "order", [("why", "text"), ("why", "score", "text"), ("text", "score", "why")]
)
def test_a_new_order_of_properties_is_carried_to_other_tapes(order, client, record, borrow, cli):
    def program(names):
        options = as_json(an_object(**dict.fromkeys(names, TEXT)))
        return [converse(client, "a", "b", name=name, **options) for name in ("one", "two")]

    recorded = record(program, ("text", "why"))
    borrow(program, order)
    assert "In 4 cassettes" in cli("accept", "--yes").out
    assert program(order) == recorded


def test_a_changed_header_is_carried_over(client, record, borrow, cli):
    def program(route):
        options = {"rules": {"match": ["header.x-route"]}, "extra_headers": {"x-route": route}}
        return converse(client, "a", "b", **options)

    recorded = record(program, "blue")
    borrow(program, "green")
    assert "header.x-route" in cli("accept", "--yes").out
    assert program("green") == recorded


def test_the_advice_for_a_changed_message_works(client, record, borrow, cli):
    recorded = record(converse, client, "Rain?", "Sure?", name="-odd name")
    borrow(converse, client, "Snow?", "Sure?", name="-odd name")
    cli(*advised(cli("accept", "--yes", code=1).out)[0], "--yes")
    assert converse(client, "Snow?", "Sure?", name="-odd name") == recorded


def test_a_cassette_that_another_request_has_used_is_not_offered(client, record):
    record(converse, client, "Rain?")
    converse(client, "Rain?")
    assert advised(message_of(converse, client, "Snow?")) == []
    assert advised(message_of(converse, client, "Rain?", temperature=0)) == []
    assert advised(message_of(converse, client, "Rain?", name="other")) == []


def test_a_cassette_that_the_run_goes_on_to_use_is_not_taken(client, record, cli, cassettes):
    record(converse, client, "Rain?")
    message_of(converse, client, "Snow?")
    converse(client, "Rain?")
    assert "Another request has used" in cli("accept", "--yes", "chat", code=1).out
    assert len(cassettes()) == 1


def test_the_advice_names_the_nearest_of_compact_json_prompts(client, record, cli, new_run):
    def order(item, note):
        return converse(client, f'{{"item":"{item}","note":"{note}"}}')

    recorded = {item: record(order, item, "old") for item in ("hat", "shoe", "sock")}
    for item in recorded:
        new_run()
        message_of(order, item, f"{item}box")
        cli("accept", "--yes", "chat")
        assert order(item, f"{item}box") == recorded[item]


def test_no_cassette_is_taken_where_two_are_equally_near(client, record, cli):
    record(converse, client, "Rain in Oslo?")
    record(converse, client, "Rain in Rome?")
    message = message_of(converse, client, "Rain in Bern?")
    assert "Just as near: " in message
    assert cli("accept", "--yes", "--json", "chat", code=1).json["copied"] == []


def test_accept_prints_no_choice_that_it_would_refuse(client, record, cli):
    record(converse, client, "Rain?", system="A")
    record(converse, client, "Rain?", system="B")
    for system in "C", "D d", "E e e":
        message_of(converse, client, "Rain?", system=system)
    printed = advised(cli("accept", code=1).out)
    assert printed
    for command in printed:
        assert len(cli(*command, "--dry-run", "--json", code=1).json["copied"]) == 1


def test_a_merge_conflict_is_named_and_mended_for_free(
    client, record, cli, new_run, tmp_path, cassettes, provider
):
    def git(*arguments, check=True):
        identity = "-c", "user.name=Test", "-c", "user.email=test@example.com"
        done = subprocess.run(
            ["git", *identity, *map(str, arguments)], cwd=tmp_path, capture_output=True
        )
        assert not (check and done.returncode), done

    def program(first, last):
        return converse(client, "Hi", system=f"{first}\n" + "A rule.\n" * 8 + last)

    def edit_on(branch, *lines):
        git("checkout", "-b", branch, "start")
        [old] = cassettes()
        new_run()
        message_of(program, *lines)
        cli("accept", "--yes")
        cli("delete", "--yes", old)
        git("add", "-A")
        git("commit", "-m", branch)
        return cassettes()[0]

    recorded = record(program, "First.", "Last.")
    git("init", "-b", "start")
    git("add", "-A")
    git("commit", "-m", "start")
    theirs, ours = edit_on("one", "1st.", "Last."), edit_on("two", "First.", "End.")
    git("merge", "one", check=False)
    assert "<<<<<<<< " in ours.read_text()

    new_run()
    for text in (
        message_of(program, "1st.", "End."),
        cli("accept", code=1).out,
        cli("check", code=1).out,
    ):
        assert "merge conflict" in text
        assert "git checkout HEAD -- FILE" in text
    git("checkout", "HEAD", "--", ours)
    git("rm", theirs)
    new_run()
    assert advised(message_of(program, "1st.", "End."))
    cli("accept", "--yes")
    assert program("1st.", "End.") == recorded
    assert len(provider.requests) == 1


def test_a_merge_conflict_in_a_script_is_named(tmp_path):
    script = tmp_path / "script.yaml"
    script.write_text("- Hi\n<<<<<<< HEAD\n- Yes\n=======\n- No\n>>>>>>> other\n")
    with (
        pytest.raises(llmtape.ScriptError, match="line 2: a merge conflict"),
        llmtape.tape(script=script),
    ):
        pass


def outside_pytest(monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    monkeypatch.setattr(process, "state", process.state._replace(pytest_words=None))


def test_on_windows_the_advice_is_for_powershell(client, monkeypatch, cli, provider):
    monkeypatch.setattr(shell_hints, "_ON_WINDOWS", True)
    outside_pytest(monkeypatch)
    arguments = [r"src\app.py", "it's $5", "-a.b", "--n=1", "a,b", "@x"]
    monkeypatch.setattr(sys, "orig_argv", ["python", *arguments])
    expected = (
        r"llmtape run --mode record-missing python src\app.py 'it''s $5' '-a.b' --n=1 'a,b' '@x'"
    )
    assert message_of(llmtape.tape(ask), client).endswith(f"\n  {expected}")

    show = "import json, os, sys; print(json.dumps([os.environ['LLMTAPE_MODE'], *sys.argv[1:]]))"
    done = cli("run", "--mode", "record-missing", sys.executable, "-c", show, *arguments)
    assert json.loads(done.out) == ["record-missing", *arguments]


def test_the_advice_hides_an_option_that_the_tape_redacts(client, monkeypatch):
    outside_pytest(monkeypatch)
    monkeypatch.setattr(sys, "orig_argv", ["python", "app.py", "--pin", "1234", "--project", "5"])
    message = message_of(llmtape.tape(redact=["pin"])(ask), client)
    assert message.endswith("python app.py --pin '[REDACTED]' --project 5")
