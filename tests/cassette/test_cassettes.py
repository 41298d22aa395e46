"""A cassette is plain, short YAML that a person can read and edit."""

import json
import re
from datetime import datetime, timedelta, timezone

import pytest
import yaml

from tests.support import answers, wire
from tests.support.calls import ask, send

AWKWARD = [
    "no",
    "1.10",
    "1e-7",
    "2024-01-01",
    "~",
    "",
    "end  ",
    "a\r\nb\n",
    " a\n\n",
    "\0",
    "\ud800",
]


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text("utf-8"))
    assert count
    path.write_text(text, "utf-8")


def test_a_cassette_is_plain_yaml_with_the_request_and_its_answers(clients, recording, cassettes):
    with recording():
        ask(clients.openai(), "Blåbær\ntwo lines")
    [path] = cassettes()
    cassette = yaml.safe_load(path.read_bytes())
    assert (cassette["cassette_version"], cassette["provider"]) == (4, "openai")
    assert cassette["request"]["fingerprint"].startswith(f"sha256:{path.stem[-12:]}")
    assert cassette["responses"][0]["body"] == answers.chat("Answer 1 to Blåbær\ntwo lines")
    assert re.search(r"\|-\n +Blåbær\n +two lines\n", path.read_text("utf-8"))


def test_every_json_value_comes_back_exactly_and_in_order(clients, provider, recording, replaying):
    body = {"z": AWKWARD, "a": [1.0, 1, 1e-7, 1e22, 2**70, None, True, {}], "1": [], "<<": "="}
    provider.queue(wire.raw(json.dumps(body), content_type="application/json"))
    for run in (recording, replaying):
        with run():
            answer = clients.openai().post("/anything", body={"v": AWKWARD[:-1]}, cast_to=object)
        assert repr(answer) == repr(body)


@pytest.mark.parametrize("stream", [False, True])
def test_editing_the_text_changes_the_replay(clients, recording, replaying, cassettes, sdk, stream):
    with recording():
        ask(clients.make(sdk), stream=stream)
    edit(cassettes()[0], "Answer", "A longer reply")
    with replaying():
        assert ask(clients.make(sdk), stream=stream) == "A longer reply 1 to Hi"


def test_a_cassette_saved_with_a_bom_and_crlf_replays_the_same(
    clients, recording, replaying, cassettes
):
    with recording():
        ask(clients.openai(), "One\ntwo")
    [path] = cassettes()
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    with replaying():
        assert ask(clients.openai(), "One\ntwo") == "Answer 1 to One\ntwo"


def test_unknown_keys_survive_a_rewrite(clients, recording, cassettes):
    with recording():
        ask(clients.openai())
    edit(cassettes()[0], "provider:", "reviewed: yesterday\nprovider:")
    with recording():
        ask(clients.openai())
    text = cassettes()[0].read_text("utf-8")
    assert "Answer 2" in text
    assert "reviewed: yesterday" in text


def test_500_chunks_are_stored_in_little_more_than_their_text(
    clients, provider, recording, replaying, cassettes
):
    text = " ".join(f"word{number}" for number in range(500))
    provider.queue(wire.stream(*answers.chat_events(text)))
    with recording():
        recorded = list(send(clients.openai(), stream=True))
    with replaying():
        assert list(send(clients.openai(), stream=True)) == recorded
    assert cassettes()[0].stat().st_size < 2 * len(text)


@pytest.mark.parametrize(("config", "limit"), [("", 30), ("max_age_days = 2", 2)])
def test_a_cassette_past_max_age_days_logs_one_warning(
    clients, provider, project, recording, cassettes, cassette_dir, config, limit
):
    for name, days in (("fresh", limit - 1), ("stale", limit + 1)):
        with recording(name):
            clients.openai().responses.create(model="gpt-test", input="Hi")
        then = datetime.now(timezone.utc) - timedelta(days)
        edit(cassettes()[-1], r"(recorded_at: \W?)\d{4}-\d\d-\d\d", rf"\g<1>{then.date()}")
    project.write(".llmtape.toml", config)
    done = project.run(
        """
        import logging, llmtape, openai
        logging.basicConfig()

        for name in ["fresh", "stale"] * 2:
            with llmtape.tape(name):
                openai.responses.create(model="gpt-test", input="Hi")
        """,
        env={**provider.env, "LLMTAPE_CASSETTE_DIR": str(cassette_dir)},
    )
    [warning] = done.stderr.splitlines()
    assert warning.startswith("WARNING:llmtape:")
    assert cassettes()[-1].name in warning
