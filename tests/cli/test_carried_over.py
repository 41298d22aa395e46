"""Answers that `accept` carried over are marked, and `refresh` replaces them."""

import re

import boto3
import pytest

import llmtape
from tests.cli.talking import converse, edit
from tests.support import answers, bedrock, wire


@pytest.fixture(params=["names its model", "names no model"])
def names_model(request):
    return request.param == "names its model"


@pytest.fixture
def program(names_model, client, provider, record):
    """Recorded with the model `first`."""
    keys = {"aws_access_key_id": "stub", "aws_secret_access_key": "stub"}
    aws = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=provider.url, **keys)

    def program(model):
        if names_model:
            return converse(client, "Hi", model=model)
        with llmtape.tape("chat"):
            messages = [{"role": "user", "content": [{"text": "Hi"}]}]
            return aws.converse(modelId=model, messages=messages)["output"]

    chat = wire.whole(answers.chat("Hello.") | {"model": "first"})
    provider.queue(chat if names_model else bedrock.converse("Hello."))
    record(program, "first")
    yield program
    aws.close()


@pytest.fixture
def accept(program, miss, cli, cassettes):
    """`accept(model)` carries the answer over to that model, and returns the new file."""

    def accept(model):
        before = set(cassettes())
        miss(program, model)
        cli("accept", "--yes")
        [new] = set(cassettes()) - before
        return new

    return accept


def as_0_2_wrote_it(path):
    text, found = re.subn(" *answered_by: .*\n", "", path.read_text())
    assert found
    path.write_text(text)


def test_an_answer_of_its_own_has_no_mark(program, cli):
    [row] = cli("list", "--json").json["cassettes"]
    assert (row["carried_over"], row["answered_by"]) == (0, [])
    [answer] = cli("show", "chat", "--json").json["answers"]
    assert (answer["carried_over"], answer["answered_by"]) == (False, "first")
    assert "carried over" not in cli("list").out + cli("show", "chat").out
    cli("check", "--carried-over")


def test_the_first_model_is_named_after_two_accepts_and_with_the_old_files_gone(
    accept, cli, cassettes
):
    for model in "second", "third":
        [old] = cassettes()
        accept(model)
        cli("delete", old, "--yes")
    [row] = cli("list", "--json").json["cassettes"]
    assert (row["model"], row["carried_over"], row["answered_by"]) == ("third", 1, ["first"])
    listed = cli("list").out
    assert "first (carried over)" in listed and ", 1 carried over" in listed
    [answer] = cli("show", "chat", "--json").json["answers"]
    assert (answer["carried_over"], answer["answered_by"]) == (True, "first")
    assert f"carried over from {old.name}, answered by first)" in cli("show", "chat").out


def test_a_copy_by_0_2_names_the_model_if_anything_still_knows_it(
    accept, names_model, cli, cassettes
):
    [first] = cassettes()
    as_0_2_wrote_it(accept("second"))
    as_0_2_wrote_it(third := accept("third"))
    assert "answered by first" in cli("show", third).out
    first.unlink()
    [answer] = cli("show", third, "--json").json["answers"]
    assert answer["carried_over"] and answer["answered_by"] == ("first" if names_model else None)


@pytest.mark.parametrize("names_model", [False])
def test_copies_that_name_each_other_name_no_model(accept, cli, cassettes):
    [first] = cassettes()
    as_0_2_wrote_it(second := accept("second"))
    edit(first, "    recorded_at", f"    carried_over: {second.name}\n    recorded_at")
    assert cli("list").out.count("- (carried over)") == 2


def test_check_fails_on_them_only_if_asked(accept, cli):
    copy = accept("second")
    cli("check")
    assert "llmtape run --mode refresh" in cli("check", "--carried-over", code=1).out
    [problem] = cli("check", "--carried-over", "--json", code=1).json["problems"]
    detail = "answered by first for another request"
    assert problem == {"name": copy.stem, "kind": "carried-over", "detail": detail}


def test_refresh_replaces_them_one_by_one(client, provider, record, miss, cli, set_mode):
    def program(model, times=2):
        with llmtape.tape("outer"):
            return [converse(client, "Hi", model=model)[0] for _ in range(times)]

    record(program, "first")
    miss(program, "second")
    cli("accept", "--yes")
    set_mode("refresh")
    assert program("second", 1) == ["Answer 3 to Hi"]
    assert "(1 of 2 carried over)" in cli("list").out
    set_mode("refresh")
    assert program("second") == ["Answer 3 to Hi", "Answer 4 to Hi"]
    cli("check", "--carried-over")


def test_the_remedy_for_a_stale_cassette_is_refresh(client, record, cli):
    record(converse, client, "Hi")
    assert "llmtape run --mode refresh" in cli("check", "--max-age", "0", code=1).out


def test_check_lets_an_edited_one_pass_as_refresh_would_leave_it(accept, cli):
    edit(accept("second"), "Hello.", "By hand.")
    cli("check", "--carried-over")
