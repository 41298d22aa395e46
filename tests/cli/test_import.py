import base64
import gzip
import io
import json
from pathlib import Path

import openai
import pytest
import yaml

import llmtape
from tests.cli.foreign.record import talk
from tests.support import answers
from tests.support.calls import ask
from tests.support.provider import KEY

FOREIGN = Path(__file__).with_name("foreign")
SAID = [
    "Answer 2 to Hi",
    "Answer 3 to Très bien: 2024-01-01",
    "Answer 4 to Hi",
    "Answer 5 to Hi",
    "Answer 6 to Hi",
]
BODY = {"model": "gpt-test", "messages": [{"role": "user", "content": "Hi"}]}


def vcrpy(text="Hello", code=200, **response):
    request = {"method": "POST", "uri": "http://localhost/v1/chat/completions", "headers": {}}
    usual = {"status": {"code": code}, "body": {"string": json.dumps(answers.chat(text))}}
    return {"request": request | {"body": json.dumps(BODY)}, "response": response or usual}


@pytest.fixture
def saved(tmp_path):
    def saved(*interactions, name="old/one.yaml", dump=yaml.dump):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(dump({"version": 1, "interactions": list(interactions)}))
        return path

    return saved


@pytest.mark.parametrize("file", ["vcrpy.yaml", "cassetter.yaml", "cassetter.toml", "mockllm.yaml"])
def test_imported_calls_replay_through_the_sdks(file, cli, clients, provider, cassettes):
    is_general = not file.startswith("mockllm")
    report = cli("import", FOREIGN / file, "--name", "old/suite", "--json").json
    assert report["skipped"] == ({"not an LLM call": 1} if is_general else {})
    with llmtape.tape("old/suite"):
        zipped, *said = talk(clients, is_general)
    assert said == (SAID if is_general else SAID[:-1])
    assert provider.requests == []
    # cassetter drops the header, so nothing tells that the echo of this made-up key is one.
    assert zipped == f"Zipped, with {KEY if 'cassetter' in file else '[REDACTED]'}"
    texts = "".join(path.read_text("utf-8") for path in cassettes())
    assert (texts.count("continues:"), texts.count("recorded_at:")) == (1, report["calls"])
    assert "Bearer" not in texts
    cli("check", "--max-age", "100000")


@pytest.mark.parametrize("file", ["vcrpy.yaml", "cassetter.toml"])
def test_bare_carriage_returns_end_lines(file, cli, clients, tmp_path):
    (tmp_path / file).write_bytes((FOREIGN / file).read_bytes().replace(b"\n", b"\r"))
    cli("import", tmp_path / file, "--name", "x")
    with llmtape.tape("x"):
        assert talk(clients, True)[1:] == SAID


def test_a_key_whose_header_was_dropped_is_known_from_the_environment(cli, clients, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    cli("import", FOREIGN / "cassetter.yaml", "--name", "x")
    with llmtape.tape("x"):
        assert talk(clients, True) == ["Zipped, with [REDACTED]", *SAID]


def test_a_second_import_changes_nothing(cli, saved, cassettes):
    assert "Would import 1 call" in cli("import", saved(vcrpy()), "--name", "x", "--dry-run").out
    assert cassettes() == []
    cli("import", saved(vcrpy()), "--name", "x")
    before = cassettes()[0].read_bytes()
    assert "has that request already" in cli("import", saved(vcrpy("Bye")), "--name", "x").out
    assert cassettes()[0].read_bytes() == before


def test_a_folder_of_every_vcrpy_layout_is_read_in_order(cli, saved, client):
    unpacked = json.dumps(answers.chat("two"))
    gzip_header = {"Content-Encoding": ["gzip"], "Content-Type": ["application/json"]}
    saved(vcrpy(code=429), vcrpy("one"), name="old/1.json", dump=json.dumps)
    file = saved(vcrpy(status_code=200, content=unpacked, headers=gzip_header), name="old/2.yml")
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert "Skipped 1: a passing error" in cli("import", file.parent, file, "--name", "x").out
    with llmtape.tape("x") as tape:
        for _ in range(2):
            client.chat.completions.with_raw_response.create(**BODY)
    assert [call.text for call in tape.calls] == ["one", "two"]


def test_a_blanked_request_is_pointed_out(cli, saved):
    interaction = vcrpy()
    interaction["request"]["body"] = json.dumps(BODY | {"pin": "[FILTERED]"})
    assert "blanked out" in cli("import", saved(interaction), "--name", "x").err


def test_a_name_stays_inside_the_folder(cli, saved, cassettes, client):
    json_type = {"content-type": ["application/json"]}
    cli("import", saved(vcrpy(**vcrpy()["response"], headers=json_type)), "--name", "../Odd name")
    assert len(cassettes()) == 1
    with llmtape.tape("../Odd name"):
        assert ask(client) == "Hello"


CUT = base64.b64encode(gzip.compress(b"{}")[:-9]).decode()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is no cassette"),
        ("interactions: [", "not valid YAML"),
        ("interactions: [{request: {}}]", "interaction 1 has no 'response'"),
        ("interactions: [3]", "interaction 1 is damaged"),
        ("interactions: !!python/object/apply:os.getcwd []", "tags are not allowed"),
        ("a: &a [1]\ninteractions: *a", "aliases are not allowed"),
        (
            "interactions:\n- request: {method: POST, uri: 'http://x/v1/messages', body: ''}\n"
            "  response:\n    status: {code: 200}\n    headers: {content-encoding: [gzip]}\n"
            f"    body:\n      string: !!binary {CUT}\n",
            "can't unpack its gzip body",
        ),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(text, cause, cli, saved, tmp_path, cassettes):
    (tmp_path / "bad.yaml").write_text(text)
    error = cli("import", saved(vcrpy()), tmp_path / "bad.yaml", "--name", "x", code=1).err
    assert "bad.yaml" in error
    assert cause in error
    assert cassettes() == []


def test_files_that_answer_one_request_differently_are_pointed_out(cli, saved):
    files = saved(vcrpy("Yes"), name="old/a.yaml"), saved(vcrpy("No"), name="old/b.yaml")
    warning = cli("import", *files, "--name", "x").err
    assert "different answers to the same request" in warning and "b.yaml" in warning
    same = saved(vcrpy("Yes"), name="old/c.yaml")
    assert cli("import", files[0], same, "--name", "y").err == ""


def test_an_error_that_no_answer_follows_is_kept(cli, saved, client):
    cli("import", saved(vcrpy(code=401)), "--name", "x")
    with llmtape.tape("x"), pytest.raises(openai.AuthenticationError):
        client.chat.completions.create(**BODY)


def test_other_routes_need_no_user_agent_and_any_value_may_be_binary(cli, saved, client):
    request = {"method": "GET", "uri": "http://localhost/v1/models", "body": None}
    response = {
        "status": {"code": 200},
        "headers": {"Content-Type": b"application/json", "X-Request-Id": [b"7"]},
        "body": {"string": b'{"data": [{"id": "one"}]}'},
    }
    cli("import", saved({"request": request, "response": response}), "--name", "x")
    with llmtape.tape("x"):
        listed = client.models.with_raw_response.list()
    assert (listed.headers["x-request-id"], listed.parse().data[0].id) == ("7", "one")


def test_a_body_that_was_a_file_object_is_read(cli, saved, client):
    interaction = vcrpy(**vcrpy()["response"], headers={"content-type": ["application/json"]})
    interaction["request"]["body"] = io.BytesIO(json.dumps(BODY).encode())
    cli("import", saved(interaction), "--name", "x")
    with llmtape.tape("x"):
        assert ask(client) == "Hello"
