import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import llmtape
from llmtape import ScriptExhaustedError, ScriptUnusedError, error, reply
from tests.support.calls import ask


def test_a_rule_is_tried_first_and_stays_unless_it_has_times(clients, sdk):
    client = clients.make(sdk)
    script = ["1", "2", reply("Once.", when="refund", times=1), reply("No.", when="refund")]
    with llmtape.tape(script=script):
        answers = [ask(client, text) for text in ["Refund!", "Hi", "a refund", "refund", "Bye"]]
    assert answers == ["Once.", "1", "No.", "No.", "2"]


async def test_when_reads_only_the_last_message_and_that_may_be_a_tools_result(sync_talk):
    script = [reply(llmtape.tool_call("weather"), when="Oslo"), reply("Wet.", when="4 °C")]
    with llmtape.tape(script=script):
        [(id, name, _)] = (await sync_talk.ask("Oslo?")).tool_calls
        sync_talk.give([(id, name, "4 °C, rain")])
        assert (await sync_talk.turn()).text == "Wet."


async def test_when_tool_holds_if_the_request_offers_it(sync_talk):
    with llmtape.tape(script=[reply("Offered.", when={"tool": "weather"}), "Plain."]):
        assert (await sync_talk.ask(**sync_talk.tools("clock"))).text == "Plain."
        assert (await sync_talk.ask(**sync_talk.tools("clock", "weather"))).text == "Offered."


def test_when_system_reads_each_apis_system_prompt(clients):
    system = "You are a judge."
    with llmtape.tape(script=[reply("Guilty.", when={"system": "judge"}), "Plain."]):
        answers = {
            ask(clients.openai(), messages=[{"role": "developer", "content": system}]),
            clients.openai()
            .responses.create(model="m", instructions=system, input="Hi")
            .output_text,
            ask(clients.anthropic(), system=[{"type": "text", "text": system}]),
            ask(clients.gemini(), config={"system_instruction": system}),
        }
        assert (answers, ask(clients.openai(), system)) == ({"Guilty."}, "Plain.")


def test_when_needs_all_its_conditions_and_the_whole_model_name(clients, sdk):
    client = clients.make(sdk)
    script = [reply("Hit.", when={"model": "big-*-1", "regex": r"#\d+$"}), reply("Miss.", when="")]
    with llmtape.tape(script=script):
        assert ask(client, "Order #12", model="big-a-1") == "Hit."
        assert ask(client, "Order #12", model="big-a-1-mini") == "Miss."
        assert ask(client, "Order #12?", model="big-a-1") == "Miss."


def test_threads_each_take_a_different_reply(clients):
    client, script = clients.openai(), [str(number) for number in range(40)]
    with llmtape.tape(script=script), ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: ask(client), script), key=int) == script


def test_an_exhausted_script_shows_the_request_and_why_each_reply_did_not_apply(clients):
    client = clients.openai()
    outer = llmtape.tape(script=[error("server", when={"model": "o3"})])
    inner = llmtape.tape(script=["Hello.", reply("No.", when="refund")])
    with pytest.raises(ScriptExhaustedError) as raised, outer, inner:
        ask(client)
        ask(client, "Where is my parcel?")
    assert str(raised.value).splitlines()[:8] == [
        "No scripted reply is left for this openai chat call.",
        "  model: gpt-test",
        "  last message: 'Where is my parcel?'",
        "The script:",
        "  reply 1 ('Hello.'): already used",
        "  reply 2 ('No.'): the last message does not contain 'refund'",
        "The enclosing script:",
        "  reply 1 (error server): the model is not 'o3'",
    ]


@pytest.mark.parametrize("padding", [0, 270])
@pytest.mark.parametrize("key", ["sk-proj-" + "Zq7" * 16, "own-key-" + "Zq7" * 16])
def test_the_message_holds_no_part_of_a_key(clients, key, padding):
    with pytest.raises(ScriptExhaustedError) as raised, llmtape.tape(script=[]):
        ask(clients.openai(api_key=key), f"{'x' * padding} {key} is my key")
    assert "Zq7" not in str(raised.value)


def test_an_exhausted_script_cannot_be_swallowed(clients, sdk, provider):
    with (
        pytest.raises(ScriptExhaustedError),
        llmtape.tape(script=[]),
        contextlib.suppress(Exception),
    ):
        ask(clients.make(sdk))
    assert not provider.requests


def test_unused_replies_are_listed_at_exit_but_rules_are_optional(clients):
    script = [reply("Hi.", times=3), error("auth"), reply("No.", when="refund", times=2)]
    with pytest.raises(ScriptUnusedError) as raised, llmtape.tape(script=script):
        ask(clients.openai())
    assert str(raised.value).splitlines()[1:-1] == [
        "  reply 1 ('Hi.'): 2 of 3 left",
        "  reply 2 (error auth)",
    ]


def test_unused_replies_do_not_hide_the_bodys_own_failure():
    with pytest.raises(KeyError), llmtape.tape(script=["Unused."]):
        raise KeyError
