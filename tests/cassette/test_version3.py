"""The cassettes of llmtape 0.3 replay in place. Those of MCP servers are in tests/compat/mcp."""

import json
import shutil

import pytest

from tests.cassette.version3 import calls
from tests.cassette.version3.calls import CASSETTES, PROGRAMS, run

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
