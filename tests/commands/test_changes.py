"""What `review` finds, and what it leaves out."""

import contextlib
import json
import shutil
import uuid
from datetime import datetime

import pytest

import llmtape
from tests.commands.world import REFUND, TOOLS, change_everything, use
from tests.support import answers, wire
from tests.support.calls import ask

EXPECTED = [
    ("argument", 1, "argument"),
    ("cut-off", 1, "cut-off"),
    ("error", 1, "error"),
    ("fewer", 2, "tool"),
    ("fewer", 3, "turns"),
    ("field", 1, "field"),
    ("more", 2, "tool"),
    ("more", 3, "turns"),
    ("refusal", 1, "refusal"),
    ("tool", 1, "tool"),
    ("wording", 1, "wording"),
]


def forget_the_last_run(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("LLMTAPE_CACHE_DIR", str(tmp_path_factory.mktemp("another machine")))


def test_it_finds_exactly_what_was_planted(world, monkeypatch, tmp_path_factory):
    change_everything(world)
    before = world.review().out
    with monkeypatch.context() as patch:
        forget_the_last_run(patch, tmp_path_factory)
        assert world.found() == EXPECTED
    world.prune()
    assert (world.found(), world.review().out) == (EXPECTED, before)
    assert before.startswith(
        "Requests:\n"
        "  model gpt-4o-mini -> gpt-4.1-mini, in 55 calls\n"
        '  system prompt "Be brief{+ and kind+}.", in 55 calls\n\n'
    )
    assert (
        '  support "tool", turn 1: calls another tool\n'
        '    - refund(order="A7", amount=20)\n'
        '    + escalate(order="A7")\n'
    ) in before
    assert 'support "field": field `label` changed from "negative" to "neutral"\n' in before
    assert 'support "fewer", turn 3: ends after 2 turns, not 3\n' in before
    assert 'support "wording": It [-will-]{+may+} rain in Oslo today.\n' in before
    assert before.splitlines()[-1].startswith("10 behave differently, 1 reworded, 46 the same. Tok")
    world.review("--check", code=1)


@pytest.mark.parametrize("stream", [False, True])
def test_equal_answers_are_no_change_whatever_their_ids_and_chunks(world, stream):
    plans = {"a": ["It will rain in Oslo."], "b": ["Fine."] if stream else [REFUND, "Done."]}
    world.record(plans, settings={"stream": stream})
    world.commit()
    assert world.review("--check").out == "No cassette has changed.\n"
    world.record(plans, settings={"stream": stream})
    assert world.git("status", "--short")
    assert "\n0 behave differently, 0 reworded, " in "\n" + world.review("--check").out
    assert world.found() == []


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_new_answer_to_the_same_request_ends_the_old_conversation(world, is_pruned):
    world.record({"a": [REFUND, REFUND, "Done."], "b": [REFUND, "Done."]})
    world.commit()
    world.record({"a": ["No."], "b": [REFUND, "Done."]})
    if is_pruned:
        world.prune()
    assert world.found() == [("a", 1, "tool"), ("a", 2, "turns"), ("a", 3, "removed")]


@pytest.mark.parametrize("is_pruned", [False, True])
def test_an_edited_template_pairs_each_question_with_its_own(world, is_pruned):
    words = [f"topic{n} subject{n}" for n in range(40)]
    world.record({f"Sum up this text for me: {each}": [each] for each in words})
    world.commit()
    world.record({f"Please shorten this text for me: {each}": [each] for each in words[::-1]})
    if is_pruned:
        world.prune()
    report = world.review("--json").json
    assert report["summary"]["same"] == len(report["calls"]) == 40
    assert [(edit["what"], edit["calls"]) for edit in report["requests"]] == [("user message", 40)]


def test_another_question_is_added_or_removed(world, monkeypatch, tmp_path_factory):
    plans = {f"Is this positive? {word}": [word] for word in ("Dull.", "Fun.", "Slow.", "Odd.")}
    world.record(plans)
    world.commit()
    del plans["Is this positive? Odd."]
    world.record(plans | {"Is this positive? Great.": ["Yes"]})
    world.prune()
    assert world.found() == [
        ("Is this positive? Great.", 1, "added"),
        ("Is this positive? Odd.", 1, "removed"),
    ]
    world.review("--check")


def test_a_cassette_that_is_still_in_use_is_not_taken_for_replaced(world):
    world.record({"Hi": ["One"]})
    world.commit()
    world.set_mode("record-missing")
    with llmtape.tape("support"):
        for model in "gpt-4o-mini", "gpt-4.1":
            world._talk("Hi", "Be brief.", model=model)
    assert world.found() == [("Hi", 1, "added")]


def test_masked_values_and_their_echoes_are_no_change(world):
    for _ in range(2):
        world.commit()
        id = uuid.uuid4()
        world.record({f"Find {id}": [use("refund", order=str(id)), f"Found {id}"]}, mask=["uuid"])
    report = world.review("--json").json
    assert (report["summary"]["same"], len(report["calls"]), report["requests"]) == (2, 2, [])


def test_parallel_calls_and_json_fields_have_no_order(world):
    calls = REFUND["tool_calls"] + use("escalate")["tool_calls"]
    world.record({"a": [{"tool_calls": calls}, '{"a": 1, "b": [2]}']})
    world.commit()
    world.record({"a": [{"tool_calls": calls[::-1]}, '```json\n{"b": [2],\n "a": 1}\n```']})
    assert world.found() == []


def test_a_setting_is_told_once(world):
    plans = {"a": ["One"], "b": ["Two"]}
    world.record(plans, settings={"temperature": 1})
    world.commit()
    world.record(plans, settings={"temperature": 0.2, "seed": 7})
    lines = world.review().out.splitlines()
    assert lines[1:3] == ["  temperature 1 -> 0.2, in 2 calls", "  seed (none) -> 7, in 2 calls"]


def test_identical_requests_pair_in_order(world, clients):
    for said in ["One", "Two"], ["One", "Three", "Four"]:
        world.commit()
        world.provider.queue(*(wire.whole(answers.chat(text)) for text in said))
        world.set_mode("record")
        with llmtape.tape("app"):
            for _ in said:
                ask(world.client)
    assert world.found() == [("Hi", 1, "added"), ("Hi", 1, "answer")]


def test_a_conversation_that_the_provider_keeps_has_turns(world):
    for model, last in ("a", "Yes"), ("b", "No"):
        world.commit()
        world.provider.queue(
            *(wire.whole(answers.response(t) | {"id": f"resp_{model}{t}"}) for t in ("Hi", last))
        )
        world.set_mode("record")
        with llmtape.tape("app"):
            first = world.client.responses.create(model=model, input="Hello")
            world.client.responses.create(model=model, input="Sure?", previous_response_id=first.id)
    assert world.found() == [("", 2, "answer")]
    assert "resp_" not in world.review().out


def test_a_change_of_provider_pairs_by_the_messages(world, clients, sdk):
    world.set_mode("record")
    with llmtape.tape("app"):
        ask(world.client, "Hi"), ask(world.client, "Bye")
    world.commit()
    world.set_mode("record")
    with llmtape.tape("app"):
        ask(clients.make(sdk), "Bye", stream=True), ask(clients.make(sdk), "Hi", stream=True)
    out = world.review().out
    assert "- Answer 1 to Hi\n    + Answer 4 to Hi" in out
    assert "- Answer 2 to Bye\n    + Answer 3 to Bye" in out


def test_embeddings_are_told_once(world):
    for size in 1.0, 2.0, 2.0:
        world.commit()
        vector = {"object": "embedding", "index": 0, "embedding": [size] * 5000}
        world.provider.queue(*[wire.whole({"id": str(uuid.uuid4()), "data": [vector]})] * 3)
        world.set_mode("record")
        with llmtape.tape("app"):
            for text in "abc":
                world.client.embeddings.create(model="m", input=text, encoding_format="float")
    assert world.found() == []
    assert world.review("HEAD~1", "--check").out.splitlines()[:3] == [
        "Reworded:",
        '  app "a": gives other vectors',
        '    and in 2 more calls: app "b"; app "c"',
    ]


def test_tools_are_reviewed_without_their_times_and_ids(world):
    def run(stock, order):
        world.commit()
        world.set_mode("record")
        with llmtape.tape("app"):
            llmtape.tool(lambda: (datetime.now(), uuid.uuid4()), name="now")()
            llmtape.tool(lambda: {"left": stock}, name="count")()
            llmtape.tool(lambda order: 1, name="track")(order)
            with contextlib.suppress(ZeroDivisionError):
                llmtape.tool(lambda: 1 / stock, name="share")()

    run(0, "A7")
    run(4, "A8")
    assert world.found() == [
        ("count()", 1, "result"),
        ("share()", 1, "error"),
        ("track(order='A8')", 1, "argument"),
    ]
    assert "    - {'left': 0}\n    + {'left': 4}\n" in world.review().out


def test_answers_that_accept_copied_are_not_passed_off_as_a_models(world):
    world.record({"a": ["One"]})
    world.commit()
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape("support"):
        ask(world.client, messages=[{"role": "user", "content": "a"}])
    world.cli("accept", "--yes")
    assert "1 the same (1 carried over, which no model has seen)" in world.review().out


def test_tokens_and_cost_are_given_for_each_tape(world):
    world.record({"a": ["One"]})
    world.record({"b": ["Two"]}, tape="untouched")
    world.commit()
    world.record({"a": [REFUND, "One"]})
    tapes = world.review("--json").json["tapes"]
    old, new = tapes.pop("support").values()
    assert (old["tokens"], new["tokens"], tapes) == (8, 16, {})
    assert new["cost"] == pytest.approx(2 * old["cost"]) and old["cost"] > 0
    assert "Tokens +100%, cost $0.000003 -> $0.000007 (2.00x)\n" in world.review().out


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("no repository", "is not in a git repository"),
        ("nope", "git knows no revision 'nope'"),
        ("--output=x", "git knows no revision"),
        ("damaged now", "cassettes/support_.*yaml.*the file is empty"),
        ("damaged then", "HEAD:.*cassettes/support_.*yaml.*the file is empty"),
    ],
)
def test_trouble_is_a_clear_error_and_changes_nothing(world, cassettes, trouble, message):
    import re

    world.record({"a": ["One"]})
    if trouble == "damaged then":
        cassettes()[0].write_text("")
    world.commit()
    world.record({"a": ["Two"]})
    if trouble == "damaged now":
        cassettes()[0].write_text("")
    if trouble == "no repository":
        shutil.rmtree(world.folder / ".git")
    before, page = snapshot(world.folder), world.folder / "page.html"
    done = world.review("--html", page, "--", "HEAD" if " " in trouble else trouble, code=1)
    assert re.search(message, done.err) and not done.out
    assert snapshot(world.folder) == before


def test_a_folder_that_the_revision_lacks_is_all_added(world):
    world.commit()
    assert "There are no cassettes" in world.review(code=1).err
    world.record({"a": ["One"]})
    assert world.found() == [("", 1, "added")]
    assert json.loads(world.review("--json").out)["total"]["old"]["calls"] == 0


def test_other_line_ends_in_the_checkout_hide_no_change(world):
    world.git("config", "core.autocrlf", "true")
    world.record({"a": [REFUND, "Done."]})
    world.commit()
    assert world.review().out == "No cassette has changed.\n"
    world.record({"a": [use("escalate"), "Done."]}, model="gpt-4.1")
    assert world.found() == [("", 1, "tool")]


def test_it_works_in_a_git_hook(world, monkeypatch):
    world.record({"a": ['{"n": 1}']})
    world.commit()
    world.record({"a": ['{"n": 2}']})
    monkeypatch.setenv("GIT_DIR", str(world.folder / ".git"))  # as in a worktree's hooks
    assert world.found() == [("", 1, "field")]


@pytest.mark.parametrize("edit", ["model", "system", "question"])
@pytest.mark.parametrize("several", ["model", "system", "picture"])
def test_calls_that_ask_the_same_question_pair_each_with_its_own(world, several, edit):
    names = ["alpha", "beta", "gamma", "delta", "epsilon"]
    for is_new in False, True:
        world.commit()
        world.set_mode("record")
        with llmtape.tape("app"):
            for name in names[::-1] if is_new else names:
                given = {"model": "m", "system": "Be", "question": "What is it?", "picture": "a"}
                given[several] += f"-{name}"
                given[edit] += "-new" * is_new
                parts = [
                    {"type": "text", "text": given["question"]},
                    {
                        "type": "image_url",
                        "image_url": {"url": f"https://a.test/{given['picture']}"},
                    },
                ]
                system = {"role": "system", "content": given["system"]}
                world.provider.queue(wire.whole(answers.chat(json.dumps({"is": name}))))
                world.client.chat.completions.create(
                    model=given["model"], messages=[system, {"role": "user", "content": parts}]
                )
    assert world.found() == []


def test_pruning_the_rest_of_a_replaced_conversation_is_no_behaviour(world):
    world.record({"a": [REFUND, "Done."]})
    world.record({"a": ["No."]})
    world.commit()
    world.prune()
    assert world.found() == [("", 2, "removed")]


@pytest.mark.parametrize("is_pruned", [False, True])
@pytest.mark.parametrize("stem", ["app__classify", "__main____classify"])
def test_a_cassette_of_version_1_pairs_with_its_functions_new_one(world, stem, is_pruned):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "a"}]
    request = {"model": "gpt-4o-mini", "messages": messages, "tools": TOOLS}
    old = world.folder / "cassettes" / f"{stem}_0123456789ab.yaml"
    old.parent.mkdir(exist_ok=True)
    cassette = {
        "cassette_version": 1,
        "provider": "openai",
        "request": {"fingerprint": "sha256:0123456789ab" + "0" * 52, "normalized": request},
        "response": {"raw": answers.chat('{"n": 1}')},
        "metadata": {"function_name": stem},
    }
    old.write_text(json.dumps(cassette))
    world.commit()
    world.record({"a": ['{"n": 2}']}, tape="app/classify")
    if is_pruned:
        old.unlink()
    assert world.review("--check", code=1).out.startswith(
        "Behaviour:\n  app/classify: field `n` changed from 1 to 2\n"
    )


def test_a_masked_value_in_a_tools_result_is_no_change(world):
    def run(result):
        world.commit()
        world.set_mode("record")
        with llmtape.tape("app", mask=[r"T-\d+"]):
            llmtape.tool(lambda: result, name="ticket")()

    run("Opened T-1001")
    run("Opened T-2002")
    assert world.found() == []
    run("Closed T-2002")
    assert world.found() == [("", 1, "result")]


def test_an_empty_answer_is_no_rewording(world):
    world.record({"a": ["One"], "b": [""], "c": [REFUND | {"content": "Wait."}, "Done."]})
    world.commit()
    world.record({"a": [""], "b": ["Two"], "c": [REFUND, "Done."]})
    assert world.found() == [("a", 1, "error"), ("b", 1, "error"), ("c", 1, "wording")]
    assert 'support "a": gives an empty answer\n    - One\n' in world.review().out


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_step_that_quotes_a_reworded_answer_is_still_compared(world, is_pruned):
    for gist, amount in ("Shoes came torn.", 20), ("Damaged footwear upon delivery.", 25):
        world.commit()
        world.record({"Sum up": [gist], f"Settle: {gist}": [use("refund", amount=amount), "Done."]})
    if is_pruned:
        world.prune()
    assert world.found() == [
        ("Settle: Damaged footwear upon delivery.", 1, "argument"),
        ("Sum up", 1, "answer"),
    ]


def test_json_that_is_too_deep_is_compared_as_text(world):
    for number in "12":
        world.commit()
        world.record({"a": ["[" * 5000 + number + "]" * 5000]})
    assert world.found() == [("", 1, "answer")]


def test_a_rename_that_accept_followed_is_no_other_behaviour(world, borrow, monkeypatch):
    world.record({"Refund A7": [use("refund", order="A7"), "Done."]})
    world.commit()
    monkeypatch.setitem(TOOLS[0], "function", {"name": "pay_back"})
    with_old_answers = llmtape.tape("support")(world._talk)
    borrow(with_old_answers, "Refund A7", system="Be brief.", model="gpt-4o-mini")
    world.cli("accept", "--yes")
    report = world.review("--check").out
    assert '"refund" -> "pay_back"' in report and "2 the same (2 carried over" in report

    world.record({"Refund A7": [use("pay_back", order="A7"), "Done."]})
    assert ("", 1, "tool") in world.found()
