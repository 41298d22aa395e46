"""Cassettes that were recorded with the oldest SDKs, replayed with the installed ones."""

import shutil

import pytest
import yaml
from click.testing import CliRunner

import llmtape
from llmtape._cli.main import main
from tests.compat.model import RAIN
from tests.compat.old_sdks.calls import CASSETTES, RESPELLED, UNCHANGED


@pytest.fixture(autouse=True)
def old_cassettes(cassette_dir, provider):
    shutil.copytree(CASSETTES, cassette_dir)
    provider.stop()


def test_the_cassettes_come_from_the_oldest_sdks():
    versions = {
        answer["metadata"]["sdk_version"]
        for path in CASSETTES.iterdir()
        for answer in yaml.safe_load(path.read_bytes())["responses"]
    }
    assert versions == {"openai==1.100.0", "anthropic==0.60.0", "google-genai==1.30.0"}


@pytest.mark.parametrize("name", UNCHANGED)
def test_a_plain_call_replays(clients, name):
    with llmtape.tape(name):
        assert UNCHANGED[name](clients) == RAIN


@pytest.mark.parametrize("name", RESPELLED)
def test_accept_mends_a_call_that_is_now_spelled_differently(clients, borrow, new_run, name):
    call = llmtape.tape(name)(RESPELLED[name])
    with pytest.raises(llmtape.CassetteNotFoundError, match="llmtape accept"):
        call(clients)
    borrow(call, clients)
    accepted = CliRunner().invoke(main, ["accept", "--yes"], catch_exceptions=False)
    assert accepted.exit_code == 0, accepted.output
    new_run()
    assert call(clients) == RAIN
