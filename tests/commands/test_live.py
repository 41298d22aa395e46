"""`review --live`: the model is asked again, and no cassette changes."""

import json
import sys

import pytest

from tests.commands.page import Node
from tests.commands.world import response, use

APP = """
    import json, os, sys, httpx2, llmtape

    @llmtape.tool
    def refund(order):
        print(order, file=open("ran", "a"), flush=True)
        return "Refunded."

    def send(messages):
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        return httpx2.post(url, json={"model": "m", "messages": messages}).json()

    def talk(question):
        messages = [{"role": "user", "content": question}]
        while calls := (message := send(messages)["choices"][0]["message"]).get("tool_calls"):
            try:
                result = refund(**json.loads(calls[0]["function"]["arguments"]))
            except Exception:  # as a framework would
                result = "It failed."
            messages += [message, {"role": "tool", "tool_call_id": calls[0]["id"], "content": result}]

    for question in sys.argv[1:]:
        try:
            with llmtape.tape(question, mode="replay" if question == "pinned" else None):
                talk(question)
        except llmtape.LLMTapeError:
            pass
"""  # noqa: E501
A7 = use("refund", order="A7")


@pytest.fixture
def live(project, provider, tmp_path):
    """Records three tapes, and gives a function that reviews some of them."""
    project.write("app.py", APP.replace('"replay" if', '"record" if'))
    provider.queue(*map(response, [A7, "Done.", "Hello.", "Fixed."]))
    project.python(
        "app.py", "order", "greet", "pinned", env=provider.env | {"LLMTAPE_MODE": "record"}
    )
    project.write("app.py", APP)

    def files():
        return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}

    def live(questions, *turns, code=0, command=("app.py",)):
        before, sent = files(), len(provider.requests)
        provider.queue(*map(response, turns))
        flags = "--live", "--check", "--json", "--html", str(tmp_path / "page.html")
        words = "review", *flags, "--", sys.executable, *command, *questions
        done = project.python("-m", "llmtape", *words, env=provider.env, check=False)
        assert done.returncode == code, done.stderr
        assert files() == before  # No cassette was written, and no tool ran.
        assert len(provider.requests) - sent == len(turns)
        calls = json.loads(done.stdout)["calls"] if done.stdout else []
        return [(c["tape"], c["status"], *(x["text"] for x in c["changes"])) for c in calls], done

    return live


def test_a_model_that_has_not_drifted_passes(live):
    found, _ = live(["order", "pinned"], A7, "done!")
    assert found == [("order", "same"), ("order", "reworded", "is reworded")]


def test_a_tool_with_no_recording_does_not_run_and_ends_its_conversation(live, tmp_path):
    found, _ = live(["order", "greet"], use("refund", order="B1"), "Hello.", code=1)
    assert found == [
        ("greet", "same"),
        ("order", "behaviour", 'argument `refund.order` changed from "A7" to "B1"'),
        ("order", "behaviour", "ends after 1 turn, not 2"),
        ("order", "behaviour", "calls a tool that has no recording, and ends there"),
    ]
    page = Node.parse((tmp_path / "page.html").read_text("utf-8"))
    assert "call refund(order='B1')" in page.texts(".message")
    assert page.texts("#unchecked p") == ["pinned: 1 call not made by the command"]


def test_a_command_that_asks_no_model_does_not_pass(live):
    assert "nothing to review" in live(["pinned"], code=1)[1].stderr


def test_a_command_that_fails_does_not_pass(live, project):
    project.write("fails.py", "import app, sys; sys.exit(3)")
    found, done = live(["greet"], "Hello.", code=3, command=["-B", "fails.py"])
    assert found == [("greet", "same")] and "exited with 3" in done.stderr


def test_nothing_is_pruned_meanwhile(live):
    prune = "-m", "llmtape", "prune", "--all", "--yes", "--", sys.executable, "app.py"
    _, done = live(["greet", "pinned"], "Hello.", code=1, command=prune)
    assert "Nothing is deleted" in done.stderr


def test_a_process_that_gets_only_the_mode_records_over_nothing(live):
    as_tox_does = "import os; del os.environ['LLMTAPE_TRIAL_DIR']; import llmtape; "
    program = as_tox_does + "llmtape.tape('greet').__enter__()"
    _, done = live([], code=1, command=["-c", program])
    assert "Pass all LLMTAPE_* variables on" in done.stderr


def test_a_script_beside_the_cassettes_answers_as_usual(live, project):
    project.write(".cassettes/scripted.yaml", "- Hello.")
    assert live(["scripted", "greet"], "Hello.")[0] == [("greet", "same")]


def test_llmtape_run_as_the_command_hides_no_missed_tool(live):
    run = "-m", "llmtape", "run", "--", sys.executable, "app.py"
    found, _ = live(["order"], use("refund", order="B1"), code=1, command=run)
    assert ("order", "behaviour", "calls a tool that has no recording, and ends there") in found


AGENTS = """
    import os, sys, httpx2, llmtape

    def send(*texts):
        body = {"model": "m", "messages": [{"role": "user", "content": text} for text in texts]}
        httpx2.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body)

    @llmtape.tool
    def expert():
        send("Is the order late?")

    if "shared" in sys.argv:
        with llmtape.tape("shared"):
            send("Is order 1 paid?"), send("Is order 2 paid?"), send("Is order 2 paid?", "Why?")
    with llmtape.tape("own", also=["shared"]):
        expert()
        for question in sys.argv[1:]:
            if question != "shared":
                send(question)
"""


@pytest.fixture
def agents(project, provider):
    """`agents(*questions)` reviews a tape that has a sub-agent, and that reads another tape."""
    project.write("app.py", AGENTS)
    provider.queue(*map(response, ["yes", "no", "forgot", "late", "maybe"]))
    env = provider.env | {"LLMTAPE_MODE": "record"}
    project.python("app.py", "shared", "Is order 3 paid?", env=env)

    def agents(question, answer):
        provider.queue(response(answer))
        words = "review", "--live", "--check", "--json", "--", sys.executable, "app.py", question
        return json.loads(project.python("-m", "llmtape", *words, env=provider.env).stdout)

    return agents


def test_a_call_is_paired_with_what_also_gave_and_the_rest_is_named(agents):
    report = agents("Is order 2 paid?", "no")
    [call] = report["calls"]
    assert call["status"] == "same" and call["old"]["cassette"].startswith("shared_")
    assert sorted(tuple(each.values()) for each in report["not_checked"]) == [
        ("own", "inside a taped tool, which was replayed", 1),
        ("own", "not made by the command", 1),
        ("shared", "not made by the command", 2),
    ]


def test_a_new_call_is_not_taken_for_a_sub_agents(agents):
    [call] = agents("Is the order late today?", "no")["calls"]
    assert call["status"] == "added"


def test_a_taped_tool_is_replayed_if_only_its_free_text_changed(live, project, provider):
    project.write("app.py", APP.replace("refund(order)", "refund(order, why)"))
    project.write(".llmtape.toml", 'review_wording = ["refund.why"]')
    late, lost = (use("refund", order="A7", why=f"It is {how}") for how in ("late", "lost"))
    provider.queue(*map(response, [late, lost, "Done."]))
    project.python("app.py", "why", env=provider.env | {"LLMTAPE_MODE": "record"})
    slow = use("refund", order="A7", why="It is slow")
    found, _ = live(["why"], slow, slow, "Done.")
    assert [status for _, status, *_ in found] == ["reworded", "reworded", "same"]

    missed = ("why", "behaviour", "calls a tool that has no recording, and ends there")
    assert missed in live(["why"], slow, slow, slow, code=1)[0]  # Each result is given once.
    assert missed in live(["why"], use("refund", order="B1", why="It is slow"), code=1)[0]

    project.write(
        "replays.py", "import app\nwith app.llmtape.tape('why'): app.refund('A7', 'Slow')"
    )
    assert "No answer for the tool" in project.python("replays.py", check=False).stderr


def test_the_budget_stops_it(live, project, provider):
    pytest.importorskip("genai_prices")
    project.write(".llmtape.toml", "budget = 0.000000001")
    project.write("asks.py", "import app\nwith app.llmtape.tape('order'): app.talk('order')")
    _, done = live([], A7, code=1, command=["-B", "asks.py"])
    assert "To go on, raise LLMTAPE_BUDGET.\n" in done.stderr
