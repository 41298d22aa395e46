"""`llmtape accept -- CMD`: the run borrows answers, and what it really sent is saved."""

import json
import os
import re
import signal
import sys
import uuid
from contextlib import nullcontext

import httpx
import pytest

import llmtape
from llmtape._cassette.folder.editing import Editor
from llmtape._config import process
from tests.cli.talking import converse, tool
from tests.support import answers, wire
from tests.support.calls import ask

MISS = llmtape.CassetteNotFoundError
# Plain httpx starts far sooner than an SDK. tests/compat has the frameworks.
AGENT = """
    import json, os, httpx, llmtape

    URL = os.environ["OPENAI_BASE_URL"]
    PROMPT = "You track orders."

    @llmtape.tool
    def track(order):
        assert "OPENAI_API_KEY" in os.environ  # so it has run only while recording
        return f"{order} is late"

    def run(question):
        schema = {"type": "object", "properties": {"order": {"type": "string"}}}
        function = {"name": track.__name__, "description": "Finds it.", "parameters": schema}
        messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
        while True:
            body = {"model": "gpt-4o-mini", "messages": messages}
            body["tools"] = [{"type": "function", "function": function}]
            said = httpx.post(f"{URL}/chat/completions", json=body).json()["choices"][0]["message"]
            if not said.get("tool_calls"):
                return said["content"]
            messages.append(said)
            for call in said["tool_calls"]:
                name, arguments = call["function"]["name"], call["function"]["arguments"]
                result = globals()[name](**json.loads(arguments))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    if __name__ == "__main__":
        for order in "A7", "B2":
            print(llmtape.tape("orders")(run)(order))
"""
# What the releases of frameworks really change: a schema, a setting, and the layout of messages.
UPGRADE = {
    '"type": "object",': '"type": "object", "additionalProperties": False,',
    '"messages": messages}': '"messages": messages, "tool_choice": "auto"}',
    '"content": question}': '"content": [{"type": "text", "text": question}]}',
    "append(said)": 'append(said | {"annotations": []})',
}
EDITS = {
    "prompt": {"You track orders.": "You follow orders."},
    "tool": {"def track": "def locate", "track.__name__": "locate.__name__"},
    "upgrade": UPGRADE,
    "tape": {'tape("orders")': 'tape("parcels")'},
}
EDITS["all"] = {old: new for edit in EDITS.values() for old, new in edit.items()}
PYTEST = (
    "--",
    sys.executable,
    "-m",
    "pytest",
    "-q",
    "-pllmtape._pytest.plugin",
    "-pno:cacheprovider",
)


def as_an_agents_model(request):
    """Tracks the order, then its second parcel, and then answers."""
    said = request.json["messages"]
    results = [message["content"] for message in said if message["role"] == "tool"]
    if len(results) == 2:
        return wire.whole(answers.chat(f"Answer {request.number}: {', '.join(results)}"))
    arguments = json.dumps({"order": f"{said[1]['content']}-{len(results)}"})
    function = {"name": "track", "arguments": arguments}
    call = {"id": f"call_{request.number}", "type": "function", "function": function}
    return wire.whole(answers.chat(None, tool_calls=[call]))


@pytest.fixture
def shop(project, provider, monkeypatch, request):
    """The agent's project. `shop(edits)` changes its source, and takes the key away."""
    monkeypatch.chdir(project.root)
    request.addfinalizer(process.change(start_dir=str(project.root)))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name in "OPENAI_BASE_URL", "OPENAI_API_KEY":
        monkeypatch.setenv(name, provider.env[name])
    provider.queue(*[as_an_agents_model] * 6)
    path = project.write("agent.py", AGENT)

    def edit(edits):
        text = path.read_text()
        for old, new in edits.items():
            assert old in text
            text = text.replace(old, new)
        path.write_text(text)
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        provider.requests.clear()

    return edit


@pytest.mark.parametrize("edit", EDITS)
def test_a_change_to_an_agent_takes_one_command(edit, shop, cli, provider, saved):
    agent = "--", sys.executable, "agent.py"
    recorded, before = cli("run", "--mode", "record", *agent).out, saved()
    assert "A7-0 is late, A7-1 is late" in recorded and len(before) == 10
    shop(EDITS[edit])
    done = cli("accept", "--yes", *agent)
    assert {path: data for path, data in saved().items() if path in before} == before
    assert done.out.count("tool: track -> locate") == (edit in ("tool", "all"))
    assert done.out.count("tape: orders -> parcels") == (edit in ("tape", "all"))
    assert cli("prune", "--yes", "--all", *agent).out.startswith(recorded)
    assert len(saved()) == 10 and provider.requests == []
    cli("check")


def test_it_works_under_xdist_and_no_flag_records_or_prunes(shop, project, cli, provider, saved):
    pytest.importorskip("xdist")
    tests = """
        import agent, pytest
        @pytest.mark.llm_record(mode="record")
        @pytest.mark.parametrize("order", ["A7", "B2"])
        def test_order(order): assert f"{order}-1 is late" in agent.run(order)
    """
    project.write("test_a.py", tests)
    cli("run", *PYTEST)
    shop(EDITS["prompt"])
    before, flags = saved(), ["-pxdist.plugin", "-n2", "--llm-record=all", "--llm-prune"]
    done = cli("accept", "--yes", *PYTEST, *flags)
    assert "2 passed" in done.out and "Nothing was pruned: it runs under llmtape accept" in done.out
    assert len(saved()) == 16 and before.items() <= saved().items()
    cli("run", "--mode", "replay", *PYTEST)
    assert provider.requests == []


def test_nothing_leaves_whatever_a_marker_says(shop, project, cli, provider, monkeypatch):
    tests = """
        import agent, httpx, llmtape, os, pytest, socket, subprocess, sys
        def refused(): return pytest.raises(Exception, match="stays off the network")

        @pytest.mark.llm_untaped
        def test_untaped():
            with pytest.raises(llmtape.TapeUnsupportedError): agent.run("A7")

        @pytest.mark.llm_record(mode="off")
        @pytest.mark.xfail(raises=llmtape.CassetteNotFoundError, strict=True)
        def test_off(): agent.run("A7")

        @pytest.mark.llm_record(endpoints=["!provider.test"])
        def test_let_out():
            with refused(): httpx.post("http://provider.test/v1/chat/completions", json={})

        @pytest.mark.llm_block_network(allowed_hosts=[".*"])
        def test_allowed():
            with refused(): httpx.get("http://provider.test/")

        def test_child():
            code = "import socket; socket.gethostbyname('provider.test')"
            done = subprocess.run([sys.executable, "-c", code], capture_output=True)
            assert b"accept stays off the network" in done.stderr
    """
    project.write("test_a.py", tests)
    monkeypatch.setenv("HTTP_PROXY", provider.url)
    done = cli("accept", "--yes", *PYTEST, code=1)
    assert "4 passed, 1 xfailed" in done.out and provider.requests == []


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_nothing_is_written_unasked_or_after_an_interruption(
    shop, project, cli, saved, monkeypatch
):
    agent = "--", sys.executable, "agent.py"
    cli("run", "--mode", "record", *agent)
    shop(EDITS["prompt"])
    before = saved()
    monkeypatch.setattr("click.termui.visible_prompt_func", lambda _: "n")
    assert "Nothing was changed" in cli("accept", *agent, code=1).out
    stop = f"; os.kill(os.getppid(), {signal.SIGTERM:d}); __import__('time').sleep(30)"
    shop({"(run)(order))": f"(run)(order)){stop}"})
    assert "interrupted" in cli("accept", "--yes", *agent, code=1).err
    assert saved() == before


def test_a_pattern_chooses_among_cassettes_that_are_equally_near(shop, project, cli, cassettes):
    one = (
        "--",
        sys.executable,
        "-c",
        "import agent, llmtape; print(llmtape.tape('t')(agent.run)(1))",
    )
    cli("run", "--mode", "record", *one)
    first = set(cassettes())
    shop({"You track": "You trace"})
    recorded = cli("run", "--mode", "record-missing", *one).out
    shop({"You trace": "You chase"})
    assert "equally well" in cli("accept", "--yes", *one, code=1).out
    cli("accept", "--yes", *set(cassettes()) - first, *one)
    assert cli("run", *one).out == recorded


def test_a_program_with_no_llmtape_borrows_through_the_server(shop, project, cli, provider):
    script = """
        import json, os, sys, urllib.request
        body = {"model": "m", "temperature": int(sys.argv[1]), "messages": [{"role": "user"}]}
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        headers = {"content-type": "application/json"}
        sent = urllib.request.Request(url, json.dumps(body).encode(), headers)
        print(json.load(urllib.request.urlopen(sent))["choices"])
    """
    taped = "run", "--tape", "app", "--", sys.executable, "-IS", project.write("other.py", script)
    provider.respond = lambda *_: wire.whole(answers.chat(uuid.uuid4().hex))
    recorded = cli(taped[0], "--mode", "record", *taped[1:], 0).out
    provider.stop()
    cli("accept", "--yes", "--", sys.executable, "-m", "llmtape", *taped, 1)
    assert cli(*taped, 1).out == recorded


def test_a_command_needs_its_dashes(cli):
    assert "llmtape accept -- pytest" in cli("accept", "pytest", code=1).err


def calling(name, arguments="{}"):
    call = {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}
    return wire.whole(answers.chat(None, tool_calls=[call]))


@pytest.mark.parametrize("written", range(5))
def test_it_goes_on_after_a_stop_at_any_write(written, client, provider, record, borrow, cli):
    def program(name, tape):
        with llmtape.tape(tape):
            converse(client, "a", name=tape, tools=[tool(name)])
            result = llmtape.tool(lambda: uuid.uuid4().hex, name=name)()
            return result, converse(client, "b", "c", "d", name=tape, tools=[tool(name)])

    recorded, write, left = record(program, "old", "before"), Editor.write, iter([1] * written)
    borrow(program, "new", "after")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Editor, "write", lambda *a: write(*a) if next(left, 0) else sys.exit(9))
        cli("accept", "--yes", code=9)
    borrow(program, "new", "after")
    cli("accept", "--yes")
    assert program("new", "after") == recorded


def test_a_renamed_tool_is_followed_in_a_stream(client, provider, record, borrow, cli):
    @llmtape.tape
    def program(name):
        stream = client.chat.completions.create(
            model="m", messages=[], tools=[tool(name)], stream=True
        )
        calls = [
            call.function for chunk in stream for call in chunk.choices[0].delta.tool_calls or ()
        ]
        return calls[0].name, calls[0].arguments

    function = {"name": "old", "arguments": '{"name": "old"}'}
    call = {"index": 0, "id": "c1", "type": "function", "function": function}
    events = [answers.chat_chunk(tool_calls=[call]), answers.chat_chunk("tool_calls"), answers.DONE]
    provider.queue(wire.stream(*events))
    record(program, "old")
    borrow(program, "new")
    cli("accept", "--yes")
    assert program("new") == ("new", '{"name": "old"}')


@pytest.mark.parametrize(
    "tools", [[tool("cancel", "Cancels it.")], [tool("one", "Pays."), tool("two", "Pays.")]]
)
def test_another_tool_is_no_rename(tools, client, provider, record, borrow):
    provider.queue(calling("refund"))
    record(converse, client, "a", tools=[tool("refund", "Pays.")])
    with pytest.raises(MISS, match="'refund', which is no longer offered"):
        borrow(converse, client, "a", tools=tools)


def test_a_tool_that_no_request_shows_to_be_renamed_needs_a_name(record, borrow, cli):
    def program(name):
        with llmtape.tape("app"):
            return llmtape.tool(lambda order: uuid.uuid4().hex, name=name)("A7")

    recorded = record(program, "track")
    borrow(program, "refund")
    assert cli("accept", "--yes", "--json", code=1).json["copied"] == []
    cli("accept", "--yes", "app")
    assert program("refund") == recorded


@pytest.mark.parametrize("replies, kept", [("yn", 2), ("yy", 4)])
def test_a_changed_message_is_asked_about_separately(
    replies, kept, client, record, borrow, cli, cassettes, monkeypatch
):
    def program(system, question):
        return [converse(client, first, "More", system=system) for first in ("Hi", question)]

    record(program, "Old.", "Is it raining in Oslo?")
    borrow(program, "New.", "Is it snowing in Oslo?")
    typed = iter(replies)
    monkeypatch.setattr("click.termui.visible_prompt_func", lambda _: next(typed))
    out = cli("accept", code=int(kept < 4)).out
    assert out.index('+ "New."') < out.index("What was said has changed") < out.index("snowing")
    assert len(cassettes()) == 4 + kept


IMAGE = {"type": "image_url", "image_url": {"url": "https://images.test/cat.png"}}


@pytest.mark.parametrize(
    "changed",
    [
        {
            "role": "user",
            "content": [{**IMAGE, "image_url": {"url": "https://images.test/dog.png"}}],
        },
        {"role": "assistant", "content": [IMAGE]},
        {"role": "user", "content": [IMAGE, IMAGE]},
        {"role": "user", "name": "Bo", "content": [IMAGE]},
    ],
)
def test_what_a_transcript_leaves_out_counts_as_said(changed, client, record, borrow, cli):
    program = llmtape.tape("app")(lambda message: ask(client, messages=[message]))
    record(program, {"role": "user", "content": [IMAGE]})
    borrow(program, changed)
    assert cli("accept", "--yes", "--json", code=1).json["copied"] == []


def test_a_field_of_a_tools_result_counts_though_it_is_named_as_a_label(
    clients, record, borrow, cli
):
    @llmtape.tape
    def program(status):
        part = {"function_response": {"name": "track", "response": {"status": status}}}
        return client.models.generate_content(
            model="m", contents=[{"role": "user", "parts": [part]}]
        )

    client = clients.gemini()
    record(program, "shipped")
    borrow(program, "lost")
    assert cli("accept", "--yes", "--json", code=1).json["copied"] == []


@pytest.mark.parametrize("in_one_entry", [False, True])
@pytest.mark.parametrize("place", range(3))
def test_a_new_question_keeps_no_others_answer(place, in_one_entry, client, record, borrow, cli):
    def program(system, questions):
        with llmtape.tape("outer") if in_one_entry else nullcontext():
            return {each: converse(client, each, system=system) for each in questions}

    old = ["Rain in Oslo?", "What is two and two?"]
    recorded = record(program, "Old.", old)
    with pytest.raises(MISS) if in_one_entry and place == 2 else nullcontext():
        borrow(program, "New.", [*old[:place], "Rain in Rome?", *old[place:]])
    assert len(cli("accept", "--yes", "--json", "*", code=1).json["copied"]) == 2
    assert program("New.", old) == recorded


def test_an_agent_that_asks_for_more_than_was_recorded_ends(client, record, borrow):
    record(converse, client, "a", "b")
    with pytest.raises(MISS):
        borrow(converse, client, *"abcdef", system="New.")


def test_identical_requests_keep_their_answers_in_order(client, record, borrow, cli):
    @llmtape.tape
    def program(**options):
        return [ask(client, **options) for _ in range(3)]

    recorded = record(program)
    assert borrow(program, seed=1) == recorded and len(set(recorded)) == 3
    cli("accept", "--yes")
    assert program(seed=1) == recorded


def test_a_long_template_that_changes_at_both_ends_keeps_each_answer(client, record, borrow, cli):
    def program(start, end):
        filler = " ".join(f"word{number}" for number in range(150))
        cities = "Oslo", "Rio de Janeiro", "Bern"
        return [converse(client, f"{start} {filler} {city} {filler} {end}") for city in cities]

    recorded = record(program, "Read this.", "Be brief.")
    assert borrow(program, "Look at that.", "Keep it short.") == recorded
    assert cli("accept", "--yes", "chat").out.count("messages.0.content:") == 1
    assert program("Look at that.", "Keep it short.") == recorded


def test_each_distinct_change_is_shown_once(client, record, borrow, cli):
    def program(*questions):
        return [converse(client, question) for question in questions]

    record(program, "Sum up Oslo", "Sum up Rome", "Sum up Bern in brief")
    borrow(program, "Sum it up Oslo", "Sum it up Rome", "Sum it up Bern in full")
    edits = cli("accept", "--yes", "--json", "chat").json["edits"]
    assert [edit["cassettes"] for edit in edits] == [2, 1]


def test_a_tape_that_the_run_entered_was_not_renamed(client, record, borrow, cli):
    record(lambda: [converse(client, text, name="sum_up", system="Sum up.") for text in "ab"])
    borrow(
        lambda: [
            converse(client, "a", name="french", system="Translate."),
            converse(client, "b", name="sum_up", system="Sum up."),
        ]
    )
    assert cli("accept", "--yes", "--json", code=1).json["copied"] == []


def test_an_override_that_cuts_an_answer_borrows_it(client, record, borrow, cli):
    def program(**options):
        with llmtape.tape("chat", override={1: llmtape.reply(delay=0.001)}):
            return ask(client, **options)

    recorded = record(llmtape.tape("chat")(ask), client)
    borrow(program, seed=1)
    cli("accept", "--yes")
    assert program(seed=1) == recorded


def test_what_a_sweeps_fault_leads_to_borrows_nothing(client, record, borrow, cli):
    def program(system):
        return llmtape.tape("chat")(lambda: converse(client, "a", "b", system=system))

    record(program("Old."))
    _, rows = borrow(lambda: (program("New.")(), llmtape.sweep(program("New."), faults=["length"])))
    assert rows[0].outcome == "unrecorded"
    assert len(cli("accept", "--yes", "--json").json["copied"]) == 2


def test_a_service_replays_beside_it_and_keeps_a_changed_call_only_by_name(
    client, provider, record, borrow, cli
):
    @llmtape.tape("app", services=["localhost/orders"])
    def program(note, **options):
        found = httpx.post(f"{provider.url}/orders", json={"note": note}).json()
        return found, ask(client, str(found), **options)

    provider.queue(wire.whole({"state": "late"}))
    recorded = record(program, "a")
    borrow(program, "b", seed=1)
    assert len(cli("accept", "--yes", "--json", code=1).json["copied"]) == 1
    cli("accept", "--yes", "app")
    assert program("b", seed=1) == recorded and len(provider.requests) == 2


def test_a_pattern_that_is_given_in_code_keeps_a_secret_out(client, record, borrow, cli, saved):
    record(converse, client, "Is pin-7421 safe?", system="Old.")
    before, rules = saved(), {"redact": [re.compile(r"pin-\d+")]}
    borrow(converse, client, "Is pin-7421 safe?", system="New.", rules=rules)
    assert "7421" not in cli("accept", "--yes").out
    [copy] = (data for path, data in saved().items() if path not in before)
    assert b"pin-7421" not in copy


def test_a_sub_agents_answer_goes_to_no_other_request(client, record, borrow, cli):
    @llmtape.tool
    def expert(system):
        return ask(client, messages=[{"role": "system", "content": PROMPTS[system]}, QUESTION])

    def program(*systems, **options):
        with llmtape.tape("app", **options):
            for system in systems:
                ask(client, messages=[{"role": "system", "content": system}, QUESTION])
            return expert("refunds")

    QUESTION, PROMPTS = {"role": "user", "content": "Where is A7?"}, {"refunds": "Know refunds."}
    recorded = record(program)
    borrow(program, "Is this spam?")
    done = cli("accept", "--yes", code=1)
    assert "Nothing was carried over" in done.out and "Not checked: 1 cassette inside" in done.out

    PROMPTS["refunds"] = "Know all about refunds."
    borrow(lambda: (program(), program(run_tools=True)))
    assert "Not checked" not in cli("accept", "--yes").out
    assert program(run_tools=True) == recorded


def test_a_changed_message_is_shown_though_the_system_prompt_changed_alike(
    client, record, borrow, cli
):
    def program(days):
        converse(client, f"I bought it {days} days ago.", system=f"Refund within {days} days.")

    record(program, 30)
    borrow(program, 90)
    shown = cli("accept", "--dry-run", code=1).out
    assert "within 90 days" in shown and "bought it 90 days" in shown


def test_a_word_that_is_gone_is_shown_though_it_stands_nearby_too(client, record, borrow, cli):
    def program(**systems):
        return [converse(client, "Hi", system=text, name=name) for name, text in systems.items()]

    record(program, a="Be brief.", b="Be brief. Do not lie, do not pay.")
    borrow(program, a="Be short.", b="Be short. Do not lie, do pay.")
    assert "do pay" in cli("accept", "--dry-run").out


PLANS = """
    import os, httpx, pytest

    @pytest.mark.llm_record
    @pytest.mark.parametrize("case", [{{"plan": plan}} for plan in {plans}], ids={ids})
    def test_export(case):
        prompt = "Be {manner}. The plan is " + case["plan"]
        messages = [{{"role": "system", "content": prompt}}, {{"role": "user", "content": "Hi"}}]
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        said = httpx.post(url, json={{"model": "m", "messages": messages}}).json()
        print("\\nGOT", case["plan"], said["choices"][0]["message"]["content"])
"""


@pytest.fixture
def export(project, provider, cli, monkeypatch):
    """`export(plans)` writes the test. With `record`, each case's answer is its plan."""
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.env["OPENAI_BASE_URL"])

    def export(plans, manner="breif", ids=None, record=False):
        project.write("test_plans.py", PLANS.format(plans=plans, manner=manner, ids=ids))
        if record:
            provider.queue(*(wire.whole(answers.chat(plan.replace(" ", "_"))) for plan in plans))
            cli("run", "--mode", "record", *PYTEST)

    return export


def plans_and_answers(cli, *arguments, code=0):
    replayed = cli("run", *PYTEST, "-s", *arguments, code=code).out
    return re.findall(r"^GOT (.+) (\w+)$", replayed, re.MULTILINE)


@pytest.mark.parametrize(
    ("plans", "manner", "has_command"),
    [
        (["new", "free", "pro", "team"], "breif", True),
        (["free", "new", "pro", "team"], "brief", True),
        (["pro", "team"], "brief", True),
        (["pro", "team"], "breif", False),
    ],
)
def test_a_case_whose_id_has_shifted_keeps_its_own_answer(plans, manner, has_command, export, cli):
    export(["free", "pro", "team"], record=True)
    export(plans, manner)
    code = int("new" in plans)
    if not has_command:
        cli("run", *PYTEST, code=1)
    cli("accept", "--yes", *PYTEST * has_command, code=code)
    assert plans_and_answers(cli, code=code) == [(plan, plan) for plan in plans if plan != "new"]


def test_a_case_with_an_id_of_its_own_keeps_its_answer_though_another_is_nearer(export, cli):
    export(["free", "pro for a year"], ids=["one", "two"], record=True)
    export(["pro for a month", "pro for a year"], ids=["one", "two"])
    cli("accept", "--yes", *PYTEST, "-k", "one")
    assert plans_and_answers(cli, "-k", "one") == [("pro for a month", "free")]
