"""Cassettes of version 2 mean what they say: today's rules apply to their requests."""

import json
import shutil

import pytest
import yaml
from click.testing import CliRunner

import llmtape
from llmtape._cli.main import main
from tests.cassette.version2 import calls
from tests.cassette.version2.calls import CASSETTES, PROVEN, UNPROVEN, run
from tests.support.calls import ask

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
@pytest.mark.parametrize("program", PROVEN)
def test_each_replays_as_it_did_and_stays_as_it_is(
    program, mode, clients, provider, set_mode, saved
):
    before = saved()
    set_mode(mode)
    assert run(program, clients) == REPLAYED[program.__name__]
    assert (saved(), provider.requests) == (before, [])


def test_another_order_of_a_schema_is_a_miss(clients):
    with pytest.raises(llmtape.CassetteNotFoundError, match="the order changed"):
        run(calls.schema, clients, ("text", "reasoning"))


@pytest.mark.parametrize("name", ["strict", "lax"])
def test_a_header_that_was_not_stored_is_a_miss_which_accept_mends(clients, new_run, name):
    with pytest.raises(llmtape.CassetteNotFoundError, match="guardrailidentifier: added"):
        run(calls.guardrail, clients, name)
    accept()
    new_run()
    assert run(calls.guardrail, clients, name) == REPLAYED["guardrail"]


def test_a_word_that_was_redacted_is_a_miss(clients):
    with pytest.raises(llmtape.CassetteNotFoundError, match="REDACTED"):
        run(calls.decisions, clients, ["declined"])


def test_masks_still_apply(clients):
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
    assert versions("repeated") == [4]


def test_record_missing_adds_an_answer_and_upgrades(clients, set_mode, versions):
    set_mode("record-missing")
    recorded = run(calls.repeated, clients, 3)
    set_mode(None)
    assert run(calls.repeated, clients, 3) == recorded == [*REPLAYED["repeated"], "Answer 1 to Hi"]
    assert versions("repeated") == [4]


@pytest.mark.parametrize("program", UNPROVEN)
def test_record_leaves_a_file_that_may_be_another_requests(program, clients, set_mode, saved):
    before = saved()
    set_mode("record")
    recorded = run(program, clients)
    assert before.items() < saved().items()
    set_mode(None)
    assert run(program, clients) == recorded != REPLAYED[program.__name__]


@pytest.mark.parametrize("program", [calls.schema, calls.credential])
def test_record_gives_a_file_its_new_name(program, clients, set_mode, saved, versions):
    set_mode("record")
    recorded = run(program, clients)
    set_mode(None)
    assert run(program, clients) == recorded != REPLAYED[program.__name__]
    assert set(versions(program.__name__)) == {4}
    assert not any(
        b"team-secret" in data for path, data in saved().items() if program.__name__ in path.name
    )


def test_later_turns_stay_whole_when_the_first_gets_its_new_name(clients, set_mode, versions):
    def first_turn():
        schema = {
            "type": "object",
            "properties": {name: {"type": "string"} for name in ("reasoning", "text")},
        }
        wanted = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "a"}]
        return ask(clients.openai(), messages=messages, response_format=wanted)

    set_mode("record-missing")
    with llmtape.tape("schema"):
        recorded = [first_turn(), first_turn()]
    set_mode(None)
    with llmtape.tape("schema"):
        assert [*calls.schema(clients), first_turn()] == [*REPLAYED["schema"], recorded[1]]
    assert versions("schema") == [4, 4]
    checked = CliRunner().invoke(main, ["check", "schema"], catch_exceptions=False)
    assert "edited" not in checked.output


@pytest.mark.parametrize("program", [calls.conversation, calls.schema, calls.credential])
def test_accept_copies_them_in_todays_format(program, clients, borrow, new_run, saved, versions):
    before = saved()
    with pytest.raises(llmtape.CassetteNotFoundError, match="llmtape accept -- ") as missed:
        run(program, clients, system="Be kind.")
    borrow(run, program, clients, system="Be kind.")
    shown = accept()
    new_run()
    assert run(program, clients, system="Be kind.") == REPLAYED[program.__name__]
    turns = len(REPLAYED[program.__name__])
    assert versions(program.__name__) == [2] * turns + [4] * turns
    copies = b"".join(data for path, data in saved().items() if path not in before)
    assert "team-secret" not in f"{missed.value} {shown} {copies}"


@pytest.mark.parametrize("program", [calls.conversation, calls.schema, calls.credential])
def test_accept_follows_a_rename(program, clients, borrow, new_run):
    with pytest.raises(llmtape.CassetteNotFoundError, match="under another name"):
        run(program, clients, name="renamed")
    borrow(run, program, clients, name="renamed")
    accept()
    new_run()
    assert run(program, clients, name="renamed") == REPLAYED[program.__name__]


@pytest.mark.parametrize("program", [calls.schema, calls.credential])
def test_also_reads_them(program, clients):
    with llmtape.tape("renamed", also=[program.__name__]):
        assert program(clients) == REPLAYED[program.__name__]
