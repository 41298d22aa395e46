"""The cassettes of llmtape 0.3 replay in place. Those of MCP servers are in tests/compat/mcp."""

import json
import shutil
from functools import partial

import pytest
import yaml
from click.testing import CliRunner

import llmtape
from llmtape._cli.main import main
from llmtape._request.request import StoredRequest, fingerprint
from tests.cassette.version3 import calls
from tests.cassette.version3.calls import CASSETTES, PROGRAMS, run
from tests.support import answers
from tests.support.calls import ask

REPLAYED = json.loads(CASSETTES.with_name("replayed.json").read_text())  # by llmtape 0.3.0


@pytest.fixture(autouse=True)
def old_cassettes(cassette_dir):
    shutil.copytree(CASSETTES, cassette_dir)


@pytest.mark.parametrize("mode", ["replay", "record-missing", "once"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_each_replays_as_it_did_and_stays_as_it_is(
    program, mode, clients, provider, set_mode, saved
):
    before = saved()
    set_mode(mode)
    assert run(program, clients) == REPLAYED[program.__name__]
    assert (saved(), provider.requests, calls.ran) == (before, [], [])


def test_their_rules_still_apply(clients):
    later = run(calls.clock, clients, ("11:00:00", "11:00:00"))
    assert later == [REPLAYED["clock"][0].replace("10:00:00", "11:00:00")]
    other = run(calls.redacted, clients, "219-09-9999")
    assert other == [REPLAYED["redacted"][0].replace("078-05-1120", "219-09-9999")]


@pytest.fixture
def told_apart(cassette_dir):
    """Two files whose requests differ only in a password, which version 3 did not remove."""
    prompts = [f"Check postgres://app:{name}-Pa55word@db" for name in ("ada", "bob")]
    for prompt in prompts:
        body = {"model": "gpt-test", "messages": [{"role": "user", "content": prompt}]}
        request = StoredRequest("POST localhost/v1/chat/completions", (), body)
        section = {"fingerprint": fingerprint(request), "url": request.url, "normalized": body}
        document = {"cassette_version": 3, "provider": "openai", "request": section}
        document |= {"responses": [{"body": answers.chat(prompt[21:24])}], "metadata": {}}
        path = cassette_dir / f"audit_{fingerprint(request)[7:19]}.yaml"
        path.write_text(yaml.safe_dump(document, sort_keys=False))
    return prompts


@pytest.mark.parametrize("command", [["check"], ["check", "--fix"]])
def test_files_that_a_secret_told_apart_keep_their_own_answers(clients, told_apart, command):
    audit = llmtape.tape("audit")(partial(ask, clients.openai()))
    assert CliRunner().invoke(main, command).exit_code == 1
    assert list(map(audit, told_apart[::-1])) == ["bob", "ada"]
    with pytest.raises(llmtape.CassetteNotFoundError, match="2 cassettes match"):
        audit(told_apart[0].replace("ada", "eve"))
