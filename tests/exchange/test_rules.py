"""`ignore`, `mask`, `normalize` and `also`, from recording to replay."""

import json
import re
import uuid

import pytest
import yaml

import llmtape
from tests.support import answers, wire
from tests.support.calls import ask, send


def fresh():
    return str(uuid.uuid4())


def converse(client, *prompts, **options):
    messages = []
    for prompt in prompts:
        messages.append({"role": "user", "content": prompt})
        messages.append({"role": "assistant", "content": ask(client, messages=messages, **options)})
    return [message["content"] for message in messages[1::2]]


def without_user(body):
    body.pop("user", None)
    return body


@pytest.fixture
def client(clients):
    return clients.openai()


@pytest.fixture
def misses(replaying):
    def misses(call, *args, rules, **kwargs):
        with pytest.raises(llmtape.CassetteNotFoundError) as caught, replaying(**rules):
            call(*args, **kwargs)
        return str(caught.value)

    return misses


@pytest.fixture(params=[{"ignore": ["user"]}, {"mask": ["u-[a-z]+"]}, {"normalize": without_user}])
def rule(request):
    """Each kind of rule, set to overlook which user asks."""
    return request.param


@pytest.mark.parametrize("since_recording", [True, False])
def test_a_rule_overlooks_its_field_and_no_other(
    client, recording, replaying, misses, rule, since_recording
):
    with recording(**rule if since_recording else {}):
        recorded = converse(client, "One", "Two", "Three", user="u-ann")
    with replaying(**rule):
        assert converse(client, "One", "Two", "Three", user="u-bob") == recorded
    assert "\nmessages.0.content:" in misses(ask, client, "Uno", user="u-ann", rules=rule)


def test_a_dropped_rule_leaves_no_false_hit(client, recording, replaying, misses, rule):
    with recording(**rule):
        recorded = ask(client, user="u-ann")
    assert "\nuser:" in misses(ask, client, user="u-bob", rules={})
    assert "\nuser:" in misses(ask, client, rules={})
    with replaying():
        assert ask(client, user="u-ann") == recorded


def test_a_rewritten_normalize_function_leaves_no_false_hit(client, recording, misses):
    with recording(normalize=lambda body: without_user(body)):
        ask(client, user="u-ann")
    assert "\nuser:" in misses(ask, client, rules={"normalize": lambda body: body})


def test_an_answer_for_another_user_is_not_served_once_the_rule_is_dropped(
    client, recording, replaying, misses, rule
):
    with recording(**rule):
        recorded = [ask(client, user="u-ann"), ask(client, user="u-bob")]
    with replaying(**rule):
        assert [ask(client, user="u-cy"), ask(client, user="u-di")] == recorded
    assert "all 0 answers used" in misses(ask, client, user="u-bob", rules={})


def test_recording_after_a_dropped_rule_loses_no_answer(client, recording, replaying, set_mode):
    with recording(ignore=["user"]):
        for_ann = ask(client, user="u-ann")
    set_mode("record-missing")
    with llmtape.tape("chat"):
        for_nobody = ask(client)
    with replaying():
        assert [ask(client, user="u-ann"), ask(client)] == [for_ann, for_nobody]


def test_of_several_that_a_new_rule_makes_equal_an_exact_one_wins(
    client, recording, replaying, misses, cassettes, rule
):
    with recording():
        recorded = {user: ask(client, user=user) for user in ("u-ann", "u-bob")}
    for user, answer in recorded.items():
        with replaying(**rule):
            assert ask(client, user=user) == answer
    message = misses(ask, client, user="u-cy", rules=rule)
    assert all(path.name in message for path in cassettes())


def test_a_tie_is_settled_by_recording(client, recording, replaying, set_mode, rule):
    with recording():
        ask(client, user="u-ann"), ask(client, user="u-bob")
    set_mode("record-missing")
    with llmtape.tape("chat", **rule):
        recorded = ask(client, user="u-cy")
    with replaying(**rule):
        assert ask(client, user="u-di") == recorded


def test_a_new_rule_costs_no_call_and_later_answers_add_to_the_old(
    client, provider, recording, replaying, set_mode, rule
):
    with recording():
        first = ask(client, user="u-ann")
    set_mode("record-missing")
    with llmtape.tape("chat", **rule):
        recorded = [ask(client, user="u-bob"), ask(client, user="u-bob")]
    assert recorded[0] == first and len(provider.requests) == 2
    with replaying(**rule):
        assert [ask(client, user="u-cy"), ask(client, user="u-cy")] == recorded


def test_rules_add_up_from_outer_to_inner(client, recording, replaying):
    with recording():
        recorded = ask(client, user="u-ann", seed=1)
    with replaying("outer", ignore=["user"]), llmtape.tape("chat", ignore=["seed"]):
        assert ask(client, user="u-bob", seed=2) == recorded


def test_the_host_can_be_ignored(clients, recording, replaying, misses):
    with recording():
        recorded = ask(clients.openai())
    elsewhere = clients.openai(base_url="https://llm.invalid/v1")
    assert "llm.invalid" in misses(ask, elsewhere, rules={})
    with replaying(ignore=["host"]):
        assert ask(elsewhere) == recorded


def test_swapping_two_masked_values_in_a_later_turn_misses(client, recording, misses):
    with recording(mask=["uuid"]):
        one, two = fresh(), fresh()
        converse(client, f"Compare {one} and {two}", f"Keep {one}")
    one, two = fresh(), fresh()
    prompts = f"Compare {one} and {two}", f"Keep {two}"
    assert "messages.2.content" in misses(converse, client, *prompts, rules={"mask": ["uuid"]})


@pytest.mark.parametrize("since_recording", [True, False])
@pytest.mark.parametrize("stream", [True, False])
def test_an_echoed_value_becomes_this_runs(
    clients, sdk, recording, replaying, stream, since_recording
):
    client = clients.make(sdk)
    with recording(mask=["uuid"] if since_recording else None):
        ask(client, f"Find {fresh()}", stream=stream)
    with replaying(mask=["uuid"]):
        wanted = fresh()
        assert ask(client, f"Find {wanted}", stream=stream) == f"Answer 1 to Find {wanted}"


def test_an_echo_follows_across_chunks_and_only_for_whole_matches(
    client, provider, recording, replaying
):
    pieces = ["See ord", "er-", "1 and order-1", "2."]
    provider.queue(wire.stream(*(answers.chat_chunk(content=p) for p in pieces), answers.DONE))
    with recording(mask=[r"order-\d+"]):
        ask(client, "order-1", stream=True)
    with replaying(mask=[r"order-\d+"]):
        assert ask(client, "order-777", stream=True) == "See order-777 and order-12."


def test_an_agent_can_look_up_a_fresh_id_on_replay(client, provider, recording, replaying):
    def agent(orders):
        messages = [{"role": "user", "content": f"Where is {next(iter(orders))}?"}]
        message = send(client, messages=messages).choices[0].message
        (call,) = message.tool_calls
        status = orders[json.loads(call.function.arguments)["id"]]
        messages += [message, {"role": "tool", "tool_call_id": call.id, "content": status}]
        return ask(client, messages=messages)

    order = fresh()
    function = {"name": "find", "arguments": json.dumps({"id": order})}
    calls = [{"id": "call_x", "type": "function", "function": function}]
    provider.queue(wire.whole(answers.chat(None, tool_calls=calls)))
    provider.queue(wire.whole(answers.chat(f"{order} has shipped.")))
    with recording(mask=["uuid"]):
        agent({order: "shipped"})
    with replaying(mask=["uuid"]):
        order = fresh()
        assert agent({order: "shipped"}) == f"{order} has shipped."


def test_each_of_several_answers_echoes_its_own_calls_value(client, recording, replaying):
    with recording(mask=["uuid"]):
        for _ in range(3):
            ask(client, fresh())
    with recording(mask=["uuid"]):
        ask(client, fresh())
    with replaying(mask=["uuid"]):
        for number in (4, 2, 3):
            value = fresh()
            assert ask(client, value) == f"Answer {number} to {value}"


def test_a_masked_conversation_stays_linear_and_needs_no_earlier_file(
    client, recording, replaying, cassettes
):
    with recording(mask=["uuid"]):
        converse(client, fresh(), "Two", "Three")
    later = [path for path in cassettes() if "continues" in path.read_text()]
    assert len(later) == 2
    (first,) = set(cassettes()) - set(later)
    first.unlink()
    value = fresh()
    said = [value, f"Answer 1 to {value}", "Two"]
    roles = ["user", "assistant", "user"]
    messages = [{"role": r, "content": c} for r, c in zip(roles, said, strict=True)]
    with replaying(mask=["uuid"]):
        assert ask(client, messages=messages) == "Answer 2 to Two"


def test_re_recording_a_first_turn_writes_its_old_request_into_the_second(
    client, recording, cassettes
):
    old, new = fresh(), fresh()
    with recording(mask=["uuid"]):
        converse(client, old, "Two")
    with recording(mask=["uuid"]):
        converse(client, new)
    stored = [yaml.safe_load(path.read_text())["request"] for path in cassettes()]
    assert not any("continues" in request for request in stored)
    openings = {len(r["normalized"]["messages"]): r["normalized"]["messages"][0] for r in stored}
    assert (openings[1]["content"], openings[3]["content"]) == (new, old)


@pytest.mark.parametrize(
    ("mask", "then", "now"),
    [
        ("uuid", "0b9c1f6e-58a4-4d0e-9b57-2f1c3a4d5e6f", "7d2e4c1a-9f3b-4a6c-8e5d-1a2b3c4d5e6f"),
        ("date", "2026-01-31", "2027-02-01"),
        ("datetime", "2026-01-31T10:00:00Z", "2027-02-01T23:59:01Z"),
        ("tmp_path", "/tmp/tmpab12cd34/a.txt", "/tmp/tmpzy98xw76/a.txt"),
    ],
)
def test_a_miss_suggests_the_mask_that_mends_it(
    client, recording, replaying, misses, mask, then, now
):
    with recording():
        ask(client, f"It is {then} here")
    assert f"mask=['{mask}']" in misses(ask, client, f"It is {now} here", rules={})
    with replaying(mask=[mask]):
        assert ask(client, f"It is {now} here") == f"Answer 1 to It is {now} here"


def test_an_error_in_a_normalize_function_reaches_the_app_and_nothing_is_sent(
    clients, sdk, provider, recording
):
    with pytest.raises(KeyError, match="absent"), recording(normalize=lambda body: body["absent"]):
        ask(clients.make(sdk))
    assert provider.requests == []


@pytest.mark.parametrize("form", ["name", "stem", "file", "from the cassette folder"])
def test_also_reads_another_tape(client, recording, replaying, cassettes, form):
    with recording("shared/Common questions"):
        recorded = ask(client)
    (path,) = cassettes()
    entry = {
        "name": "shared/Common questions",
        "stem": path.with_name(path.name.rpartition("_")[0]),
        "file": str(path),
        "from the cassette folder": f"shared/{path.name}",
    }[form]
    with replaying(also=[entry]):
        assert ask(client) == recorded


def test_only_the_tapes_own_cassettes_are_written(client, recording, replaying, set_mode, saved):
    with recording("other"):
        first = ask(client)
    before = saved()
    set_mode("record-missing")
    with llmtape.tape("chat", also=["other"]):
        recorded = [ask(client), ask(client), ask(client, "New")]
    assert recorded[0] == first
    assert {path: saved()[path] for path in before} == before
    with replaying(also=["other"]):
        assert [ask(client), ask(client), ask(client, "New")] == recorded


def test_also_does_not_pass_down(client, recording, replaying):
    with recording("other"):
        ask(client)
    with (
        pytest.raises(llmtape.CassetteNotFoundError),
        replaying(also=["other"]),
        llmtape.tape("inner"),
    ):
        ask(client)


def ask_as(client, *users):
    return [ask(client, user=user) for user in users]


@pytest.mark.parametrize("earlier", [{}, {"ignore": ["seed"]}])
def test_requests_that_a_new_rule_makes_equal_keep_their_own_answers_in_one_tape(
    client, provider, recording, replaying, set_mode, rule, earlier
):
    users = ["u-ann", "u-bob", "u-ann"]
    with recording(**earlier):
        recorded = ask_as(client, *users)
    with replaying(**rule):
        assert ask_as(client, *users) == recorded
    users += ["u-cy", "u-bob", "u-cy"]
    set_mode("record-missing")
    with llmtape.tape("chat", **rule):
        seen = ask_as(client, *users)
    assert seen[:3] == recorded and len(provider.requests) == 6
    with replaying(**rule):
        assert ask_as(client, *users) == seen
    with recording(**rule):
        fresh_answers = ask_as(client, *users)
    with replaying(**rule):
        assert ask_as(client, *users) == fresh_answers


def test_settling_a_tie_never_overwrites_one_of_the_tied(client, recording, set_mode, saved):
    with recording():
        ask(client, user="u-ann"), ask(client)
    before = saved()
    set_mode("record-missing")
    with (
        pytest.raises(llmtape.CassetteNotFoundError, match="2 cassettes match"),
        llmtape.tape("chat", ignore=["user"]),
    ):
        ask(client, user="u-cy")
    assert saved() == before


def test_a_renamed_tape_is_recognized_under_a_rule_added_since(client, recording, misses, rule):
    with recording("old"):
        ask(client, user="u-ann")
    assert "recorded under another name" in misses(ask, client, user="u-bob", rules=rule)


ORDER_ID = [r"(?<=order_id=)\d+"]


@pytest.mark.parametrize("stream", [True, False])
def test_a_short_value_is_swapped_only_where_its_mask_matches(
    clients, sdk, recording, replaying, logged, stream
):
    with recording(mask=ORDER_ID):
        ask(clients.make(sdk), "refund 1 item, $1.50, order_id=1", stream=stream)
    with replaying(mask=ORDER_ID):
        prompt = "refund 1 item, $1.50, order_id=7"
        assert ask(clients.make(sdk), prompt, stream=stream) == f"Answer 1 to {prompt}"
    (warning,) = logged()
    assert "'1'" in warning


def refund(order):
    return {"order": order, "id": str(order), "note": "1 item"}


def tool_answers(arguments):
    """For each API, the body or the events of an answer that calls a tool."""
    text = json.dumps(arguments)
    pieces = [text[at : at + 3] for at in range(0, len(text), 3)]
    use = {"type": "tool_use", "id": "t", "name": "refund", "input": arguments}
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    function = {"name": "refund", "arguments": text}
    call = {"type": "function_call", "call_id": "t", **function}
    chunks = [[{"index": 0, "function": {"arguments": piece}}] for piece in pieces]
    gemini = answers.candidate({"functionCall": {"name": "refund", "args": arguments}})
    steps = [{"type": "arguments_delta", "arguments": piece} for piece in pieces]
    return {
        "chat": answers.chat(None, tool_calls=[{"id": "t", "function": function}]),
        "chat stream": [answers.chat_chunk(tool_calls=chunk) for chunk in chunks],
        "responses": answers.response("") | {"output": [call]},
        "responses stream": [
            *({"type": "response.function_call_arguments.delta", "delta": p} for p in pieces),
            {"type": "response.function_call_arguments.done", "arguments": text},
        ],
        "anthropic": answers.message("", content=[use]),
        "anthropic stream": answers.block_events(0, use | {"input": {}}, deltas),
        "gemini": gemini,
        "gemini stream": [gemini],
        "interactions stream": [{"event_type": "step.delta", "delta": step} for step in steps],
    }


@pytest.mark.parametrize("api", tool_answers({}))
def test_a_short_value_is_swapped_where_it_is_a_whole_tool_argument(
    client, provider, recording, replaying, api
):
    def received(order):
        body = {"input": f"order_id={order}"}
        text = client.post("/any", cast_to=str, body=body)
        return [json.loads(data) for data in re.findall(r"\{.*", text)]

    recorded, expected = tool_answers(refund(1))[api], tool_answers(refund(7))[api]
    provider.queue(wire.stream(*recorded) if "stream" in api else wire.whole(recorded))
    with recording(mask=ORDER_ID):
        received(1)
    with replaying(mask=ORDER_ID):
        assert received(7) == (expected if "stream" in api else [expected])


NOON = "2025-03-01T12:00:00"
LATER = "2026-05-05T08:00:00"


@pytest.mark.parametrize("apart_while_recording", [True, False])
@pytest.mark.parametrize(
    ("one", "other", "are_close"),
    [
        (NOON, "2025-03-01T12:00:01", True),
        (NOON, "2025-03-01T12:00:59.9", True),
        ("2025-12-31 23:59:59Z", "2026-01-01 00:00:00Z", True),
        ("3/1/2025 11:59 PM", "3/2/2025 12:00 AM", True),
        ("Fri, 28 Feb 2025 23:59:59 GMT", "Sat, 1 Mar 2025 00:00:01 GMT", True),
        ("Sat Mar  1 12:00:00 2025", "Sat Mar  1 12:00:01 2025", True),
        (NOON, "2025-03-01T12:01:00", False),
        (NOON, "2025-03-02T12:00:00", False),
        ("2025-03-01 23:59:59", "2025-03-09 00:00:00", False),
        (f"{NOON}+01:00", f"{NOON}+02:00", False),
        ("2025-19-39 99:00", "0000-00-00 99:00", False),
    ],
)
def test_two_clock_readings_may_share_a_second_in_one_run_only(
    client, recording, replaying, misses, one, other, are_close, apart_while_recording
):
    prompts = [f"From {one} to {other}", f"From {LATER} to {LATER}"]
    first, second = prompts if apart_while_recording else prompts[::-1]
    rules = {"mask": ["datetime"]}
    with recording(**rules):
        ask(client, first)
    if not are_close:
        assert "the request changed" in misses(ask, client, second, rules=rules)
        return
    with replaying(**rules):
        now = LATER if apart_while_recording else one
        assert ask(client, second) == f"Answer 1 to From {now} to {now}"


def test_a_conversation_replays_whichever_clock_readings_are_equal(
    client, provider, recording, replaying, set_mode, cassettes
):
    with recording(mask=["datetime"]):
        converse(client, NOON, "2025-03-01T12:00:01", "2025-03-01T12:00:01")
    expected = [f"Answer {number} to {LATER}" for number in (1, 2, 3)]
    with replaying(mask=["datetime"]):
        assert converse(client, LATER, LATER, LATER) == expected
    set_mode("record-missing")
    with llmtape.tape("chat", mask=["datetime"]):
        assert converse(client, LATER, LATER, LATER) == expected
    provider.queue(*(wire.whole(answers.chat(text)) for text in [*expected[:2], "New"]))
    with recording(mask=["datetime"]):
        converse(client, LATER, LATER, LATER)
    assert len(cassettes()) == 3
    with replaying(mask=["datetime"]):
        said = converse(client, NOON, "2025-03-01T12:00:01", "2025-03-01T12:00:01")
    assert said[2] == "New"
