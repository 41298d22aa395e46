import contextlib
import uuid

import pytest
import yaml

import llmtape
from tests.cli.talking import converse, holding, tool
from tests.support import answers, wire
from tests.support.calls import ask

MISS = llmtape.CassetteNotFoundError


def each(*programs):
    """As a test suite does, go on after a miss."""
    for program in programs:
        with contextlib.suppress(MISS):
            program()


def test_one_edit_reaches_later_turns_and_other_tapes(client, record, borrow, cli, cassettes):
    def program(description):
        shared = tool(description=description)
        return [
            converse(client, "a", "b", "c", name="one", tools=[shared]),
            converse(client, "d", "e", name="sub/two", tools=[tool("time"), shared]),
            converse(client, "f", name="three", tools=[tool("other", "Old.")]),
        ]

    recorded = record(program, "Old.")
    before = {path: path.read_bytes() for path in cassettes()}
    borrow(program, "New.")
    done = cli("accept", "--yes")

    assert done.out.count('+ "New."') == 1
    assert "In 5 cassettes of one, sub/two" in done.out
    assert program("New.") == program("Old.") == recorded
    assert {path: path.read_bytes() for path in before} == before
    copies = [yaml.safe_load(path.read_text()) for path in cassettes() if path not in before]
    assert sum("continues" in copy["request"] for copy in copies) == 3
    marks = {copy["responses"][0]["metadata"]["carried_over"] for copy in copies}
    assert marks == {path.name for path in before if not path.name.startswith("three")}
    cli("check")


@pytest.mark.parametrize("stream", [False, True])
def test_a_system_prompt_is_accepted_for_every_sdk(sdk, stream, clients, record, borrow, cli):
    client = clients.make(sdk)

    @llmtape.tape
    def program(system):
        def options(prompt):
            messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
            return {
                "openai": {"messages": messages},
                "anthropic": {"system": system},
                "gemini": {"config": {"system_instruction": system}},
            }[sdk]

        return [ask(client, prompt, stream=stream, **options(prompt)) for prompt in "ab"]

    recorded = record(program, "Be brief.")
    borrow(program, "Be very brief.")
    cli("accept", "--yes")
    assert program("Be very brief.") == recorded


def test_an_edit_nearest_to_an_old_cassette_reaches_the_other_tapes(client, record, borrow, cli):
    def program(*names):
        return [converse(client, name, name=name, tools=list(map(tool, names))) for name in "ab"]

    recorded = record(program, "one")
    for names in ("one", "two"), ("two", "one"):
        borrow(program, *names)
        cli("accept", "--yes")
        assert program(*names) == recorded


def test_the_nearest_is_taken_and_each_choice_of_a_tie_is_shown(client, record, miss, cli):
    for role in "Poet", "Pirate", "Judge":
        record(converse, client, "Hi", system=f"{role}. Be brief.")
    miss(converse, client, "Hi", system="Pirate. Be short.")
    cli("accept", "--yes")
    assert converse(client, "Hi", system="Pirate. Be short.") == ["Answer 2 to Hi"]
    miss(converse, client, "Hi", system="Doctor. Be brief.")
    out = cli("accept", "--yes", code=1).out
    assert '- "Poet. Be brief."' in out and '- "Judge. Be brief."' in out
    assert out.endswith("Nothing was carried over.\n")


def test_with_no_command_only_the_misses_are_taken(client, record, miss, cli, cassettes):
    record(converse, client, "a", "b", system="Old.")
    miss(converse, client, "a", "b", system="New.")
    assert "llmtape accept -- YOUR COMMAND" in cli("accept", "--yes").out
    assert len(cassettes()) == 3


def test_accept_suggests_the_mask_for_an_edit_that_will_come_again(client, record, miss, cli):
    record(converse, client, "Hi", system=f"Session {uuid.uuid4()}")
    miss(converse, client, "Hi", system=f"Session {uuid.uuid4()}")
    assert "Try mask=['uuid']" in cli("accept", "--dry-run").out


def test_diff_names_a_rename_and_knows_what_was_accepted_since(client, record, miss, cli):
    record(converse, client, str(uuid.uuid4()), name="old")
    miss(converse, client, str(uuid.uuid4()), name="new", rules={"mask": ["uuid"]})
    assert "Recorded under another name: old_" in cli("diff").out
    cli("accept", "--yes")
    out = cli("diff").out
    assert "answers it by now" in out
    assert "llmtape accept" not in out


def test_a_gemini_tool_is_followed_among_other_tools(clients, record, borrow, cli):
    client = clients.gemini()

    @llmtape.tape
    def program(description):
        shared = {"name": "weather", "description": description}
        return [
            ask(client, prompt, config={"tools": [{"function_declarations": tools}]})
            for prompt, tools in [("a", [shared]), ("b", [{"name": "time"}, shared])]
        ]

    recorded = record(program, "Old.")
    borrow(program, "New.")
    cli("accept", "--yes")
    assert program("New.") == recorded


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"temperature": 0.5}),
        ({"temperature": 0.5}, {}),
        ({}, {"system": "Be brief."}),
        ({"system": "Be brief."}, {}),
        ({"tools": [tool()]}, {"tools": [tool("time"), tool()]}),
        ({"tools": [tool(), tool("time")]}, {"tools": [tool("time"), tool()]}),
        ({"model": "gpt-a", "system": "A"}, {"model": "gpt-b", "system": "B"}),
        ({}, {"extra_headers": {"openai-beta": "new"}}),
    ],
)
def test_any_change_of_setup_takes_one_go(old, new, client, record, borrow, cli):
    def program(options):
        return [converse(client, first, "more", **options) for first in "ab"]

    recorded = record(program, old)
    borrow(program, new)
    assert len(cli("accept", "--yes", "--json").json["copied"]) == 4
    assert program(new) == recorded


def test_a_changed_message_is_taken_only_by_name(client, record, borrow, cli, cassettes):
    recorded = record(converse, client, "Capital of Peru?", "And its size?")
    record(converse, client, "Something else entirely", "And its size?")
    first = holding(cassettes(), "Answer 1 to Capital of Peru?\n      finish")
    borrow(converse, client, "Capital of Perú?", "And its size?")

    assert f"llmtape accept {first.stem}" in cli("accept", "--yes", code=1).out
    assert len(cassettes()) == 4
    cli("accept", "--yes", first.stem)
    assert len(cassettes()) == 6
    assert converse(client, "Capital of Perú?", "And its size?") == recorded


def test_a_changed_tool_result_is_not_taken(client, record, miss, cli):
    @llmtape.tape
    def program(result):
        ask(client, messages=[{"role": "tool", "tool_call_id": "x", "content": result}])

    record(program, "4 °C")
    miss(program, "40 °C")
    assert cli("accept", "--yes", "--json", code=1).json["copied"] == []


@pytest.mark.parametrize(
    "send",
    [
        lambda client, text: client.embeddings.create(model="m", input=text),
        lambda client, text: client.responses.create(model="m", input=text),
        lambda client, text: client.images.generate(model="m", prompt=text),
        lambda client, text: client.audio.transcriptions.create(model="m", file=text.encode()),
    ],
)
def test_other_apis_input_counts_as_a_message(send, client, record, miss, cli):
    program = llmtape.tape("any")(send)
    record(program, client, "cat")
    miss(program, client, "dog")
    assert cli("accept", "--yes", "--json", code=1).json["copied"] == []


def test_side_files_are_copied(client, record, miss, cli, cassettes):
    @llmtape.tape
    def speak(voice):
        return client.audio.speech.create(model="m", voice=voice, input="Hi").content

    recorded = record(speak, "ash")
    miss(speak, "echo")
    (old,) = cassettes()
    cli("accept", "--yes", old)
    cli("delete", "--yes", old)
    assert speak("echo") == recorded


def test_a_stream_never_gets_a_whole_answer(client, record, miss, cli, cassettes):
    record(converse, client, "a")
    miss(converse, client, "a", stream=True)
    assert "another form of answer" in cli("accept", "--yes", code=1).out
    cli("accept", "--yes", cassettes()[0], code=1)
    assert len(cassettes()) == 1


def test_a_cassette_that_was_hit_is_not_paired(client, record, cli, cassettes):
    record(converse, client, "a", system="One.")
    each(lambda: converse(client, "a", system="One."), lambda: converse(client, "a", system="2."))
    cli("accept", "--yes", code=1)
    cli("accept", "--yes", cassettes()[0], code=1)
    assert len(cassettes()) == 1


def test_two_cassettes_that_fit_need_a_name(client, record, miss, cli, cassettes):
    record(converse, client, "a", system="Speak French.")
    recorded = record(converse, client, "a", system="Speak German.")
    miss(converse, client, "a", system="Speak Polish.")
    assert "cassettes fit it equally well" in cli("accept", "--yes", code=1).out
    cli("accept", "--yes", holding(cassettes(), "German"))
    assert converse(client, "a", system="Speak Polish.") == recorded


def test_two_requests_do_not_share_one_cassette(client, record, cli, cassettes):
    record(converse, client, "a", system="One.")
    each(*(lambda text=text: converse(client, "a", system=text) for text in ("Two.", "Three.")))
    assert "at least as near" in cli("accept", "--yes", code=1).out
    assert len(cassettes()) == 1


def test_the_cassette_with_only_the_shared_difference_is_no_guess(client, record, borrow, cli):
    def program(description):
        tools = [tool(description=description)]
        return [converse(client, "Sum up.", system=name, tools=tools) for name in ("Ann", "Bo")]

    recorded = record(program, "Old.")
    borrow(program, "New.")
    cli("accept", "--yes")
    assert program("New.") == recorded


def test_edits_in_a_row_need_no_prune_between_them(client, record, borrow, cli, cassettes):
    def program(system, seed):
        return [converse(client, first, "more", system=system, seed=seed) for first in "ab"]

    recorded = record(program, "v1", 1)
    for number, setup in enumerate([("v2", 1), ("v3", 1), ("v3", 2), ("v4", 2)], 2):
        borrow(program, *setup)
        cli("accept", "--yes")
        assert program(*setup) == recorded
        assert len(cassettes()) == 4 * number


def test_conflicting_edits_stay_in_their_own_tapes(client, record, cli, borrow):
    def programs(one, two):
        return [
            lambda: converse(client, "a", "b", name="one", model=one),
            lambda: converse(client, "a", "b", name="two", model=two),
        ]

    recorded = [record(program) for program in programs("old", "old")]
    record(converse, client, "c", name="three", model="old")
    borrow(each, *programs("small", "large"))
    assert len(cli("accept", "--yes", "--json").json["copied"]) == 4
    assert [program() for program in programs("small", "large")] == recorded


def test_an_answer_recorded_for_the_new_request_is_kept(client, record, miss, cli):
    record(lambda: [converse(client, prompt, system="Old.") for prompt in "ab"])
    fresh = record(converse, client, "b", system="New.")
    miss(converse, client, "a", system="New.")
    assert len(cli("accept", "--yes", "--json").json["copied"]) == 1
    assert converse(client, "b", system="New.") == fresh
    miss(converse, client, "a", system="Newer.")
    cli("accept", "--yes")
    assert "Nothing to accept" in cli("accept", "--yes").out


def test_a_pattern_limits_the_tapes(client, record, borrow, cli):
    def programs(system):
        return [lambda n=n: converse(client, "a", "b", name=n, system=system) for n in ("x", "y")]

    for program in programs("Old."):
        record(program)
    borrow(each, *programs("New."))
    copied = cli("accept", "x_*", "--yes", "--json").json["copied"]
    assert [copy["to"][0] for copy in copied] == ["x", "x"]
    assert len(cli("accept", "--yes", "--json").json["copied"]) == 2


@pytest.mark.parametrize("masked_when_recorded", [False, True])
@pytest.mark.parametrize(
    "template", ["Be brief. Session {b}, user {a}.", "Trace {c}. User {a}. Session {b}."]
)
def test_echoes_follow_after_masked_values_have_moved(
    template, masked_when_recorded, client, provider, record, borrow, cli
):
    def program(template, rules):
        ids = []
        for prompt in "ab":
            a, b, c, d = (str(uuid.uuid4()) for _ in range(4))
            provider.queue(wire.whole(answers.chat(f"{a} {b} {d}")), wire.whole(answers.chat(b)))
            system = template.format(a=a, b=b, c=c)
            said = converse(client, f"{prompt} {d}", "more", system=system, rules=rules)
            ids.append(said == [f"{a} {b} {d}", b])
        return ids

    rules = {"mask": ["uuid"]}
    record(program, "Dear user {a}. Session {b}.", rules if masked_when_recorded else None)
    borrow(program, template, rules)
    cli("accept", "--yes")
    assert program(template, rules) == [True, True]
    cli("check")


def test_an_echo_that_would_go_stale_is_declined(client, provider, record, miss, cli):
    rules, user = {"mask": ["uuid"]}, str(uuid.uuid4())
    provider.queue(wire.whole(answers.chat(f"Hello {user}")))
    record(converse, client, "a", system=f"User {user}", rules=rules)
    miss(converse, client, "a", system="No user", rules=rules)
    assert "masked values" in cli("accept", "--yes", code=1).out


@pytest.mark.parametrize(
    "rules", [{"ignore": ["user"]}, {"normalize": lambda body: {**body, "user": None}}]
)
def test_rules_hold_for_the_copies(rules, client, record, borrow, cli):
    def program(system):
        return [
            converse(client, first, "more", system=system, user=uuid.uuid4().hex, rules=rules)
            for first in "ab"
        ]

    recorded = record(program, "Old.")
    borrow(program, "New.")
    assert "user" not in cli("accept", "--yes").out
    assert program("New.") == recorded


def test_a_dropped_rule_does_not_overwrite_the_old_cassette(client, record, miss, cli):
    recorded = record(converse, client, "a", seed=1, rules={"ignore": ["seed"]})
    miss(converse, client, "a", seed=2)
    cli("accept", "--yes")
    assert converse(client, "a", seed=2) == converse(client, "a", seed=1) == recorded
    miss(converse, client, "a", seed=3)


def test_a_function_is_followed_through_two_renames(client, record, borrow, cli):
    def program(name, rules=None):
        return [
            converse(client, f"{first} {uuid.uuid4()}", "more", name=name, rules=rules)[1]
            for first in "ab"
        ]

    recorded, rules = record(program, "app/old"), {"mask": ["uuid"]}
    for before, name in ("app/old", "app/new"), ("app/new", "moved/new"):
        borrow(program, name, rules)
        assert f"tape: {before} -> {name}" in cli("accept", "--yes").out
        assert program(name, rules) == recorded


def test_nothing_is_written_unasked(client, record, miss, cli, cassettes, monkeypatch):
    record(converse, client, "a", system="Old.")
    miss(converse, client, "a", system="New.")
    assert "Would carry over 1 cassette" in cli("accept", "--dry-run").out
    monkeypatch.setattr("click.termui.visible_prompt_func", lambda _: "n")
    cli("accept", code=1)
    assert len(cassettes()) == 1
    monkeypatch.setattr("click.termui.visible_prompt_func", lambda _: "y")
    cli("accept")
    assert len(cassettes()) == 2


def test_diff_shows_each_miss_beside_its_nearest_cassette(client, record, cli, cassettes):
    assert "No run has used" in cli("diff").out
    record(converse, client, f"Order {uuid.uuid4()}")
    assert "no misses" in cli("diff").out
    each(lambda: converse(client, f"Order {uuid.uuid4()}"), lambda: converse(client, "a", name="x"))
    changed, empty = cli("diff", "--json").json["misses"]
    assert (changed["nearest"], changed["masks"]) == (cassettes()[0].stem, ["uuid"])
    assert changed["differences"][0] == "messages.0.content:"
    assert (empty["kind"], empty["nearest"]) == ("empty", None)
    text = cli("diff").out
    assert "Try mask=['uuid']" in text
    assert "nothing recorded" in text
