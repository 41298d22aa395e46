"""`check --fix`, and the secrets of old cassettes in the copies that commands make."""

import json
import re
import shutil
import uuid

import pytest
import yaml

import llmtape
from tests.cassette.version2 import calls as version2
from tests.cassette.version3 import calls as version3
from tests.cli.talking import converse, edit, holding
from tests.cli.test_import import BODY, vcrpy
from tests.support import answers, wire
from tests.support.calls import ask

TOKEN = "MARKER0123456789abcdef"
CHECK = "check", "--max-age", "36500"


@pytest.fixture
def text(saved):
    return lambda paths=None: b"".join(saved()[path] for path in paths or saved()).decode("latin-1")


@pytest.fixture
def config(monkeypatch):
    """`config(redact=...)` stands for that entry in the config file."""
    from llmtape._config.settings import project

    return lambda **options: [monkeypatch.setitem(project().options, *o) for o in options.items()]


def test_a_new_redact_entry_needs_no_new_recording(cli, client, record, config, text, saved):
    def app(pin):
        return converse(client, json.dumps({"pin": pin}), f"Is {pin} safe?", "Thanks")

    record(app, "MARKER-1")
    config(redact=("pin",))
    assert "llmtape check --fix" in cli(*CHECK, code=1).out
    assert cli(*CHECK, "--fix", "--json").json == {"checked": 3, "problems": [], "rewritten": 3}
    assert "MARKER" not in text() and text().count("continues:") == 2
    assert app("other-22")[:2] == [
        'Answer 1 to {"pin": "other-22"}',
        "Answer 2 to Is other-22 safe?",
    ]
    before = saved()
    assert "Rewrote 0 cassettes" in cli(*CHECK, "--fix").out
    assert saved() == before


def test_requests_that_become_one_keep_all_their_answers(cli, client, record, config, cassettes):
    def app():
        with llmtape.tape("chat"):
            return [ask(client, f"{name}@example.com") for name in ("ann", "bob")]

    record(app)
    config(redact=(re.compile(r"\w+@example\.com"),))
    cli(*CHECK, "--fix")
    assert len(cassettes()) == 1
    assert [said.rpartition(" ")[2] for said in app()] == ["ann@example.com", "bob@example.com"]


@pytest.mark.parametrize("rules", [{"mask": ["uuid"]}, {"normalize": dict}, {"mask": [TOKEN]}])
def test_rules_streams_headers_and_side_files_are_kept(
    cli, client, provider, record, monkeypatch, text, rules
):
    def app():
        order = str(uuid.uuid4()) if rules == {"mask": ["uuid"]} else "A1"
        with llmtape.tape("chat", **rules):
            speech = client.audio.speech.create(model="m", voice="v", input="Hi")
            assert order in ask(client, f"{order} {TOKEN}", stream=True)
        return speech.read()

    provider.queue(wire.raw(b"\xff\0" + TOKEN.encode(), headers={"x-request-id": TOKEN}))
    record(app)
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    cli(*CHECK, code=1)
    cli(*CHECK, "--fix")
    assert "MARKER" not in text()
    assert app() == b"\xff\0[REDACTED]"


def test_a_tool_still_names_the_cassettes_inside_it(cli, client, record, monkeypatch, cassettes):
    research = llmtape.tool(lambda: ask(client, TOKEN)[:8], name="research")
    record(llmtape.tape("chat")(lambda: research()))
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    cli(*CHECK, "--fix")
    assert holding(cassettes(), "gpt-test").name in holding(cassettes(), "inside:").read_text()


def test_a_tape_with_a_damaged_cassette_is_left_alone(
    cli, client, record, monkeypatch, cassettes, saved
):
    record(converse, client, TOKEN, "Thanks")
    edit(holding(cassettes(), "Thanks"), "responses:", "<<<<<<< HEAD\nresponses:")
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    before = saved()
    assert "unreadable" in cli(*CHECK, "--fix", code=1).out
    assert saved() == before


@pytest.mark.parametrize(
    ("old", "programs"), [(version2, version2.PROVEN), (version3, version3.PROGRAMS)], ids="23"
)
def test_old_cassettes_replay_as_before(cli, clients, cassette_dir, text, new_run, old, programs):
    shutil.copytree(old.CASSETTES, cassette_dir)
    replayed = json.loads(old.CASSETTES.with_name("replayed.json").read_text())
    assert cli(*CHECK, "--fix", "--json").json["rewritten"]
    assert not re.search("team-secret|123456789012", text())
    assert text().count("cassette_version: 4") >= text().count("cassette_version:") - 5
    for program in programs:
        new_run()
        assert old.run(program, clients) == replayed[program.__name__]


def test_a_file_of_version_1_stays_as_it_has_no_host(cli, cassette_dir, saved):
    document = {
        "cassette_version": 1,
        "provider": "openai",
        "request": {"fingerprint": f"sha256:{'0' * 64}", "normalized": BODY},
        "response": {"raw": answers.chat("db://me:MARKER-1@host")},
        "metadata": {},
    }
    cassette_dir.mkdir()
    (cassette_dir / f"app__ask_{'0' * 12}.yaml").write_text(yaml.safe_dump(document))
    before = saved()
    assert "llmtape delete" in cli(*CHECK, "--fix", code=1).out
    assert saved() == before


@pytest.mark.parametrize("known_by", ["variable", "tape"])
def test_accept_copies_no_secret(cli, client, record, borrow, monkeypatch, saved, text, known_by):
    prompts = json.dumps({"pin": TOKEN}), f"Is {TOKEN} safe?"
    record(converse, client, *prompts, system="Old")
    before, rules = saved(), {"redact": ["pin"]} if known_by == "tape" else {}
    if known_by == "variable":
        monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    borrow(converse, client, *prompts, system="New", rules=rules)
    assert "MARKER" not in cli("accept", "--yes").out
    assert "MARKER" not in text(saved().keys() - before.keys())
    replayed = converse(client, *prompts, system="New", rules=rules)
    assert replayed[1] == f"Answer 2 to Is {TOKEN} safe?"


def test_import_remembers_a_secret_from_call_to_call(cli, tmp_path, monkeypatch, text):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    first, second = vcrpy(), vcrpy(f"MARKER-1 and {TOKEN}")
    first["request"]["body"] = json.dumps(BODY | {"metadata": {"api_key": "MARKER-1"}})
    old = tmp_path / "old.yaml"
    old.write_text(yaml.dump({"version": 1, "interactions": [first, second]}))
    cli("import", old, "--name", "chat")
    assert "[REDACTED] and [REDACTED]" in text()


def test_a_secret_in_a_comment_goes_and_the_comment_stays(cli, client, record, cassettes, text):
    record(converse, client, "Hi")
    edit(cassettes()[0], "provider:", f"# Recorded with sk-{TOKEN}.\nprovider:")
    cli(*CHECK, code=1)
    cli(*CHECK, "--fix")
    assert "# Recorded with [REDACTED].\n" in text()
