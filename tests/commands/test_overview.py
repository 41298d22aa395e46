"""What `review` says of the whole change: edits, groups, cost, and what it did not look at."""

import os
import subprocess
import sys

import llmtape
from tests.commands.test_changes import forget_the_last_run
from tests.commands.world import REFUND, response, use
from tests.support import answers, wire
from tests.support.calls import ask


def drop_a_call(world):
    world.record({"a": ["One"], "Dropped": ["Two"]})
    world.commit()
    world.record({"a": ["One"]}, system="Be kind.")


def test_a_call_that_is_no_longer_made_is_named_and_not_billed(world):
    drop_a_call(world)
    report = world.review("--json", "--check").json
    assert (report["summary"]["same"], report["summary"]["unused"]) == (1, 1)
    assert report["total"]["new"]["calls"] == 1
    assert 'support "Dropped": no longer made' in world.review().out
    assert world.page().texts(".tag") == ["No longer made", "The same"]


def test_with_no_run_to_tell_that_call_is_named_as_not_checked(
    world, monkeypatch, tmp_path_factory
):
    drop_a_call(world)
    forget_the_last_run(monkeypatch, tmp_path_factory)
    line = "support: 1 call not recorded again, and perhaps no longer made"
    assert f"Not checked:\n  {line}\n" in world.review().out
    assert world.page().texts("#unchecked p") == [line]


def test_the_sub_agent_of_a_replayed_tool_is_still_in_use(world):
    for mode, model in ("record", "a"), ("record-missing", "b"):
        world.commit()
        world.set_mode(mode)
        with llmtape.tape("app"):
            llmtape.tool(lambda: ask(world.client, "Inner"), name="expert")()
            world.provider.queue(response("Same"))
            ask(world.client, "Outer", model=model)
    assert world.found() == []


def test_every_edit_can_be_read_and_the_model_comes_first(world):
    plans = {"a": ["One"], "b": ["Two"]}
    world.record(plans)
    world.commit()
    fields = {f"field{n}": n for n in range(14)} | {"long": ["x" * 500, "end"]}
    world.record({"a": ["One"]}, settings={"extra_body": fields})
    world.record({"b": ["Two"]}, settings={"extra_body": fields}, model="gpt-4.1")
    lines = world.review().out.splitlines()
    assert lines[1] == "  model gpt-4o-mini -> gpt-4.1, in 1 call"
    assert lines[2:16] == [f"  field{n} (none) -> {n}, in 2 calls" for n in range(14)]
    page = world.page()
    assert page.texts("#edits b") == ["model", *fields]
    assert page.texts("#edits ins")[-1] == f'["{"x" * 500}", "end"]'


def test_equal_changes_are_told_once(world):
    plans = {f"q{n}": (['{"do": "refund"}'], ['{"do": "replace"}']) for n in (10, 2, 1)}
    plans["back"] = plans["q1"][::-1]
    for n in range(3):
        plans[f"t{n}"] = [use("refund", order=n), "Done."], [use("escalate", why=n), "Done."]
    world.change(plans)
    assert world.review().out.startswith(
        'Behaviour:\n  support "q1": field `do` changed from "refund" to "replace"\n'
        '    and in 2 more calls: support "q2"; support "q10"\n'
    )
    page = world.page()
    assert page.texts("#behaviour .whole") == ["3 conversations"] * 2 + ["1 conversation"]
    assert page.texts("#behaviour a")[0].startswith('Field do changed "refund" → "replace"')
    assert [entry.texts("bdi")[0] for entry in page.all(".entry")][:3] == ["q1", "q2", "q10"]


def test_cost_has_a_total_and_a_ratio_or_says_why_not(world):
    world.change({"a": (["One"], [REFUND, "One"])})
    assert world.page().texts("#cost p")[:2] == ["2.00\u00d7 the cost", "$0.000003 → $0.000007"]
    world.record({"b": [wire.whole(answers.chat("Two"))]}, tape="local", model="homemade")
    out, why = world.review().out, "No price is known for calls of homemade."
    assert why in out and out.endswith("cost $0.000003 -> at least $0.000007\n")
    assert world.page().texts("#cost p")[-1] == why
    new = world.review("--json").json["total"]["new"]
    assert (new["cost"], new["unpriced"]) == (None, 1) and new["known_cost"] > 0


def test_an_entry_has_all_messages_and_leads_to_its_test_and_cassette(world):
    question = "My teapot arrived in pieces, and I would like to know what you will do about it."
    messages = [
        ("system", "Be brief."),
        ("user", question),
        ("assistant", "Which?"),
        ("user", "A7"),
    ]
    for said in "Refund", "Replace":
        world.commit()
        world.set_mode("record")
        world.provider.queue(response(said))
        with llmtape.tape("app"):
            ask(world.client, messages=[{"role": r, "content": text} for r, text in messages])
    [entry] = world.page().all(".entry")
    assert entry.texts("bdi")[0] == f"{question} A7"
    assert entry.texts(".message") == [
        "system PromptBe brief.",
        *(f"{role} {text}" for role, text in messages[1:]),
        "answer Refund Replace",
    ]
    function, command = entry.texts(".source code")
    assert function.endswith(".test_an_entry_has_all_messages_and_leads_to_its_test_and_cassette")
    assert command == f"llmtape show {entry.texts('.cassette')[0]}"
    assert "Replace" in world.cli(*command.split()[1:]).out


def test_the_page_is_written_even_if_nobody_reads_the_output(world):
    world.change({"a": (["yes"], ["no"])})
    reader, writer = os.pipe()
    os.close(reader)  # as `head` does
    command = [sys.executable, "-m", "llmtape", "review", "--html", "page.html"]
    done = subprocess.run(command, cwd=world.folder, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert b"Traceback" not in done.stderr
    assert "1 of 1 conversation behaves" in (world.folder / "page.html").read_text("utf-8")
