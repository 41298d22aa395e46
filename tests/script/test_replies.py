import asyncio
import datetime
import json

import pydantic
import pytest

import llmtape
from llmtape import ScriptError, TokenUsage, error, reply, tool_call
from tests.script.apis import Chat, Gemini, Messages, Responses
from tests.support.calls import ask, ask_async, send

MESSAGES = [{"role": "user", "content": "Hi"}]


class Place(pydantic.BaseModel):
    city: str


@pytest.mark.parametrize("text", ["", " two  spaces\r\n\ndata: x\n", "雨が降っています🌧\u2028" * 3])
async def test_text_arrives_exactly(sync_talk, text):
    with llmtape.tape(script=[text]) as t:
        assert (await sync_talk.ask()).text == text
    assert t.last_call.text == text


@pytest.mark.parametrize("value", [{"city": "Tromsø"}, Place(city="Tromsø")])
async def test_structured_output_is_json_text(sync_talk, value):
    with llmtape.tape(script=[value]):
        assert json.loads((await sync_talk.ask()).text) == {"city": "Tromsø"}


async def test_structured_output_goes_through_a_forced_tool(sync_talk):
    with llmtape.tape(script=[Place(city="Oslo")]):
        turn = await sync_talk.ask(**sync_talk.tools("Place", forced=True))
    assert [call[1:] for call in turn.tool_calls] == [("Place", {"city": "Oslo"})]
    assert turn.text == ""


def test_of_several_forced_tools_the_one_whose_schema_fits_is_called(clients):
    tools = [
        {"name": "search", "input_schema": {"properties": {"query": {}}}},
        {
            "name": "route",
            "input_schema": {"properties": {"city": {}, "to": {}}, "required": ["to"]},
        },
        {"name": "result", "input_schema": Place.model_json_schema()},
    ]
    with llmtape.tape(script=[{"city": "Oslo"}, {"city": "Oslo"}]):
        chosen = send(clients.anthropic(), tools=tools, tool_choice={"type": "any"})
        named = send(
            clients.anthropic(), tools=tools, tool_choice={"type": "tool", "name": "route"}
        )
    assert (chosen.content[0].name, named.content[0].name) == ("result", "route")


async def test_json_that_fits_two_forced_tools_is_refused(sync_talk):
    with pytest.raises(ScriptError, match=r"\(one, two\)"), llmtape.tape(script=[{"city": "x"}]):
        await sync_talk.ask(**sync_talk.tools("one", "two", forced=True))


def test_the_sdks_parse_and_raw_helpers_work(clients):
    openai, config = (
        clients.openai(),
        {"response_mime_type": "application/json", "response_schema": Place},
    )
    with llmtape.tape(script=[reply(json={"city": "Oslo"}, times=4)]):
        chat = openai.chat.completions.parse(model="m", messages=MESSAGES, response_format=Place)
        response = openai.responses.parse(model="m", input="Hi", text_format=Place)
        generated = send(clients.gemini(), config=config)
        raw = openai.chat.completions.with_raw_response.create(model="m", messages=MESSAGES)
    oslo = Place(city="Oslo")
    assert chat.choices[0].message.parsed == response.output_parsed == generated.parsed == oslo
    assert raw.headers["x-request-id"] == "req_tape004001"


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("stop", ["stop", "completed", "end_turn", "STOP"]),
        ("length", ["length", "max_output_tokens", "max_tokens", "MAX_TOKENS"]),
        ("content_filter", ["content_filter", "content_filter", "refusal", "SAFETY"]),
    ],
)
async def test_a_finish_reason_is_each_providers_word(clients, streamed, reason, words):
    with llmtape.tape(script=[reply("Once upon", finish_reason=reason, times=4)]):
        turns = [
            await api(clients, streamed, False).ask() for api in (Chat, Responses, Messages, Gemini)
        ]
    assert [turn.finish for turn in turns] == words


async def test_a_refusal_takes_each_providers_form(clients, streamed):
    with llmtape.tape(script=[reply(refusal="I can't help.", times=4)]):
        chat, responses, messages, gemini = [
            await api(clients, streamed, False).ask() for api in (Chat, Responses, Messages, Gemini)
        ]
    assert chat.raw.choices[0].message.refusal == "I can't help."
    assert responses.raw.output[0].content[0].refusal == "I can't help."
    assert (messages.text, messages.finish) == ("I can't help.", "refusal")
    assert (gemini.text, gemini.finish) == ("I can't help.", "SAFETY")


async def test_thinking_is_kept_apart_from_the_text(clients, streamed):
    talks = [api(clients, streamed, False) for api in (Chat, Responses, Messages, Gemini)]
    with llmtape.tape(script=[reply("Four.", thinking="Two and two.", times=4)]) as t:
        chat, responses, messages, _ = turns = [await talk.ask() for talk in talks]
    assert {turn.text for turn in turns} == {call.text for call in t.calls} == {"Four."}
    parts = [part for event in talks[3].events for part in event.candidates[0].content.parts]
    assert {
        chat.raw.choices[0].message.reasoning_content,
        responses.raw.output[0].summary[0].text,
        messages.raw.content[0].thinking,
        "".join(part.text for part in parts if part.thought),
    } == {"Two and two."}


async def test_a_stream_comes_in_words_or_in_the_chunks_given(api, clients):
    words, chunks = api(clients, True, False), api(clients, True, False)
    with llmtape.tape(script=["It is wet.", reply(chunks=["It i", "s wet."])]):
        await words.ask()
        await chunks.ask()
    assert (words.pieces(), chunks.pieces()) == (["It", " is", " wet."], ["It i", "s wet."])


def test_tool_call_chunks_are_the_fragments_of_the_arguments(clients):
    fragments = ['{"ci', 'ty": "Os', 'lo"}']
    calls = [{"id": "call_mine", "function": {"name": "weather", "arguments": {"city": "Oslo"}}}]
    with llmtape.tape(script=[reply(tool_calls=calls, tool_call_chunks=fragments)]):
        deltas = [chunk.choices[0].delta for chunk in send(clients.openai(), stream=True)]
    first, *rest = [delta.tool_calls[0] for delta in deltas if delta.tool_calls]
    assert (first.id, [call.function.arguments for call in rest]) == ("call_mine", fragments)


def test_broken_arguments_reach_the_app_only_where_the_api_can_carry_them(clients):
    script = [reply(tool_calls=[{"name": "weather", "arguments": '{"city": '}])]
    with llmtape.tape(script=script):
        message = send(clients.openai()).choices[0].message
    assert message.tool_calls[0].function.arguments == '{"city": '
    with pytest.raises(ScriptError, match="not a JSON object"), llmtape.tape(script=script):
        send(clients.anthropic())


def test_a_tool_may_have_an_argument_called_name(clients):
    with llmtape.tape(script=[tool_call("greet", name="Ada")]):
        assert send(clients.anthropic()).content[0].input == {"name": "Ada"}


def test_each_choice_asked_for_gets_the_reply(clients):
    with llmtape.tape(script=["Yes."]) as t:
        assert [c.message.content for c in send(clients.openai(), n=2).choices] == ["Yes.", "Yes."]
    assert t.last_call.text == "Yes."


def test_ids_and_times_repeat_from_run_to_run_and_differ_from_call_to_call(clients):
    for _ in range(2):
        with llmtape.tape(script=["a", "b"]):
            answers = [send(clients.openai()), send(clients.openai())]
        assert [(answer.id, answer.created) for answer in answers] == [
            ("chatcmpl-tape001001", 1767225600),
            ("chatcmpl-tape002001", 1767225600),
        ]


async def test_tool_call_ids_differ_when_a_conversation_outlives_its_tape(clients):
    talk, ids = Messages(clients, False, False), set()
    for _ in range(2):
        with llmtape.tape(script=[tool_call("weather")]):
            ids.add((await talk.ask()).tool_calls[0][0])
    assert len(ids) == 2


def test_usage_is_estimated_unless_given(clients):
    with llmtape.tape(script=["y" * 40, reply("y", usage={"input_tokens": 7, "output_tokens": 9})]):
        estimated, given = [send(clients.anthropic(), "x" * 400).usage for _ in range(2)]
    assert (estimated.input_tokens, estimated.output_tokens) == (100, 10)
    assert (given.input_tokens, given.output_tokens) == (7, 9)


def test_a_function_is_given_the_call_and_may_return_any_reply(clients):
    script = [lambda call: call["messages"][-1]["content"].upper(), lambda call: {"m": call.model}]
    with llmtape.tape(script=script):
        assert [ask(clients.openai(), "hi") for _ in script] == ["HI", '{"m":"gpt-test"}']


async def test_an_async_function_is_awaited(clients, sdk):
    async def slow(call):
        await asyncio.sleep(0)
        return f"From {call.provider}"

    with llmtape.tape(script=[slow]):
        assert await ask_async(clients.make_async(sdk)) == f"From {sdk}"


def test_a_function_in_place_of_the_list_answers_every_call(clients):
    with llmtape.tape(script=lambda call: "Again."):
        assert [ask(clients.openai()) for _ in range(3)] == ["Again."] * 3


def test_a_function_that_forgets_to_return_is_named(clients):
    def forgetful(call):
        pass

    with pytest.raises(ScriptError, match="forgetful returned"), llmtape.tape(script=[forgetful]):
        ask(clients.openai())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: error("ratelimit"), "Did you mean 'rate_limit'"),
        (lambda: error("server", times=0), "times must be a whole number, 1 or more"),
        (lambda: error("server", retry_after="soon"), "retry_after must be a number"),
        (lambda: reply("a", finish_reason="max_tokens"), "stop, length, content_filter"),
        (lambda: reply("a", json={}), "json and text can't"),
        (lambda: reply("ab", chunks=["a"]), "chunks must add up"),
        (lambda: reply(chunks="ab"), "chunks must be a list"),
        (lambda: reply(tool_call_chunks=["{}"]), "first tool call"),
        (lambda: reply(tool_calls=[{"name": "a", "args": {}}]), "no key 'args'"),
        (lambda: reply(json={"on": datetime.date.min}), "holds a date"),
        (lambda: reply("a", embedding=[1.0]), "embedding and text can't"),
        (lambda: reply(embedding=["a"]), "list of numbers"),
        (lambda: reply("a", usage=TokenUsage(1, cache_read_tokens=2)), "more cached tokens"),
        (lambda: reply("a", delay=-1), "delay must be"),
        (lambda: reply("a", when={"regexp": "a"}), "Did you mean 'regex'"),
        (lambda: reply("a", when={"regex": "("}), "bad regex"),
        (lambda: llmtape.tape(script=["a", 42]).__enter__(), "Reply 2 of the script: 42 is not"),
        (lambda: llmtape.tape(script=[Place]).__enter__(), "class Place is not a reply"),
        (lambda: llmtape.tape(script="Hello").__enter__(), r'script=\["Hello"\]'),
    ],
)
def test_a_bad_reply_is_refused_before_any_call(make, message):
    with pytest.raises(ScriptError, match=message):
        make()


@pytest.mark.parametrize("value", [{}, [], 0, False])
def test_empty_json_cannot_go_with_a_refusal(value):
    with pytest.raises(llmtape.ScriptError, match="refusal and json can't be in one reply"):
        llmtape.reply(refusal="no", json=value)
