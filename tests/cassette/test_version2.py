"""Cassettes of version 2 go on matching by the rules that they were recorded under."""

import json
import shutil

import pytest
import yaml
from click.testing import CliRunner

import llmtape
from llmtape._cli.main import main
from tests.cassette.version2 import calls
from tests.cassette.version2.calls import CASSETTES, PROGRAMS, run

REPLAYED = json.loads(CASSETTES.with_name("replayed.json").read_text())  # by llmtape 0.2.0


@pytest.fixture(autouse=True)
def old_cassettes(cassette_dir):
    shutil.copytree(CASSETTES, cassette_dir)


@pytest.fixture
def versions(cassette_dir):
    def versions(tape):
        files = cassette_dir.glob(f"{tape}_*.yaml")
        return sorted(yaml.safe_load(file.read_bytes())["cassette_version"] for file in files)

    return versions


def accept():
    done = CliRunner().invoke(main, ["accept", "--yes"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


@pytest.mark.parametrize("mode", ["replay", "record-missing", "once"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_each_replays_as_it_did_and_stays_as_it_is(
    program, mode, clients, provider, set_mode, saved
):
    before = saved()
    set_mode(mode)
    assert run(program, clients) == REPLAYED[program.__name__]
    assert (saved(), provider.requests) == (before, [])


def test_what_did_not_count_then_does_not_count_for_those_files(clients):
    assert run(calls.schema, clients, ("text", "reasoning")) == REPLAYED["schema"]
    assert run(calls.guardrail, clients, "lax") == REPLAYED["guardrail"]
    other = calls.ORDER.replace("8f", "00")
    assert run(calls.masked, clients, other) == [REPLAYED["masked"][0].replace("8f", "00")]


@pytest.mark.parametrize("entry", ["port", "header.x-route"])
def test_none_serves_a_tape_that_has_match(entry, clients):
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape("repeated", match=[entry]):
        calls.repeated(clients)


def test_record_upgrades_a_file_and_keeps_the_answers_it_did_not_reach(clients, set_mode, versions):
    set_mode("record")
    assert run(calls.repeated, clients, 1) == ["Answer 1 to Hi"]
    set_mode(None)
    assert run(calls.repeated, clients) == ["Answer 1 to Hi", REPLAYED["repeated"][1]]
    assert versions("repeated") == [3]


def test_record_missing_adds_an_answer_and_does_not_upgrade(clients, set_mode, versions):
    set_mode("record-missing")
    recorded = run(calls.repeated, clients, 3)
    set_mode(None)
    assert run(calls.repeated, clients, 3) == recorded == [*REPLAYED["repeated"], "Answer 1 to Hi"]
    assert versions("repeated") == [2]


@pytest.mark.parametrize("program", [calls.decisions, calls.guardrail, calls.schema])
def test_record_leaves_a_file_that_matches_otherwise(program, clients, set_mode, saved):
    before = saved()
    set_mode("record")
    recorded = run(program, clients)
    assert before.items() < saved().items()
    set_mode(None)
    assert run(program, clients) == recorded != REPLAYED[program.__name__]


def test_the_old_file_still_serves_the_request_that_was_not_recorded_again(clients, set_mode):
    set_mode("record")
    run(calls.guardrail, clients, "lax")
    set_mode(None)
    assert run(calls.guardrail, clients, "lax") == ["Answer 1 to Hi"]
    assert run(calls.guardrail, clients) == REPLAYED["guardrail"]


@pytest.mark.parametrize("program", [calls.conversation, calls.schema, calls.credential])
def test_accept_copies_them_as_version_3(program, clients, new_run, saved, versions):
    before = saved()
    with pytest.raises(llmtape.CassetteNotFoundError, match="llmtape accept\n") as missed:
        run(program, clients, system="Be kind.")
    shown = accept()
    new_run()
    assert run(program, clients, system="Be kind.") == REPLAYED[program.__name__]
    turns = len(REPLAYED[program.__name__])
    assert versions(program.__name__) == [2] * turns + [3] * turns
    copies = b"".join(data for path, data in saved().items() if path not in before)
    assert "team-secret" not in f"{missed.value} {shown} {copies}"


@pytest.mark.parametrize("program", [calls.conversation, calls.schema, calls.credential])
def test_accept_follows_a_rename(program, clients, new_run):
    with pytest.raises(llmtape.CassetteNotFoundError, match="under another name"):
        run(program, clients, name="renamed")
    accept()
    new_run()
    assert run(program, clients, name="renamed") == REPLAYED[program.__name__]


@pytest.mark.parametrize("program", [calls.guardrail, calls.decisions])
def test_after_a_rename_also_serves_what_accept_cannot_copy(program, clients):
    with pytest.raises(llmtape.CassetteNotFoundError, match=r"also=\[") as missed:
        run(program, clients, name="renamed")
    assert "llmtape accept" not in str(missed.value)
    with llmtape.tape("renamed", also=[program.__name__]):
        assert program(clients) == REPLAYED[program.__name__]
