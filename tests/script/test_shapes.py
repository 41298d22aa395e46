"""Replies with no text, and log probabilities, look as the providers' own do."""

import math

import pytest

import llmtape
from llmtape import reply, tool_call
from tests.script.apis import Chat, Gemini, Messages, Responses

FILTERED, AT_LIMIT = reply(finish_reason="content_filter"), reply(finish_reason="length")
TEXT, WORDS = "Regn i Tromsø", ["Regn", " i", " Tromsø"]
INCLUDE = ["message.output_text.logprobs"]


@pytest.fixture
def answer(clients, streamed):
    """Gives the SDK's final object, and the events of a stream."""

    async def answer(api, entry, **options):
        talk = api(clients, streamed, False)
        with llmtape.tape(script=[entry]):
            turn = await talk.ask(**options)
        return turn.raw, talk.events

    return answer


@pytest.mark.parametrize(
    ("entry", "content"), [(FILTERED, None), (reply(refusal=""), None), (AT_LIMIT, ""), ("", "")]
)
async def test_chat_has_no_content_only_after_the_filter(answer, entry, content):
    raw, _ = await answer(Chat, entry)
    assert raw.choices[0].message.content == content


@pytest.mark.parametrize("reason", ["content_filter", "length"])
@pytest.mark.parametrize("thinking", [None, "Hm."])
async def test_a_stop_before_the_answer_has_no_empty_text(answer, reason, thinking):
    entry = reply(finish_reason=reason, thinking=thinking)
    response, _ = await answer(Responses, entry)
    message, _ = await answer(Messages, entry)
    _, events = await answer(Gemini, entry)
    assert [item.type for item in response.output] == (["reasoning"] if thinking else [])
    assert [block.type for block in message.content] == (["thinking"] if thinking else [])
    assert {event.text for event in events} == {None}
    parts = [part for event in events for part in event.candidates[0].content.parts or []]
    assert [part.text for part in parts] == ([thinking] if thinking else [])


async def test_an_empty_reply_that_ends_normally_keeps_its_empty_text(answer):
    assert (await answer(Responses, ""))[0].output[0].content[0].text == ""
    assert (await answer(Messages, ""))[0].content[0].text == ""
    assert (await answer(Gemini, ""))[0].candidates[0].content.parts[0].text == ""


async def test_geminis_safety_stop_names_what_was_blocked(answer):
    raw, _ = await answer(Gemini, FILTERED)
    [candidate] = raw.candidates
    assert (candidate.finish_reason, candidate.content.parts) == ("SAFETY", None)
    assert [rating.blocked for rating in candidate.safety_ratings].count(True) == 1
    assert raw.usage_metadata.candidates_token_count is None
    assert (await answer(Gemini, AT_LIMIT))[0].candidates[0].safety_ratings is None


async def test_anthropics_refusal_has_details(answer, streamed):
    raw, events = await answer(Messages, FILTERED)
    # Old SDKs don't copy the details from the event to the final message.
    stop = next(e.delta for e in events if e.type == "message_delta") if streamed else raw
    assert stop.model_dump()["stop_details"]["type"] == "refusal"


def check(places, wanted):
    """Each place is the chosen token and then the likeliest, as (token, logprob)."""
    assert [chosen[0] for chosen, *_ in places] == WORDS
    for chosen, *likely in places:
        odds = [math.exp(logprob) for _, logprob in likely]
        assert chosen[1] == -0.01005
        assert likely[:1] == [chosen][:wanted]
        assert len({token for token, _ in likely}) == wanted
        assert odds == sorted(odds, reverse=True)
        assert sum(odds) <= 1


def openai_places(entries):
    return [[(each.token, each.logprob) for each in [e, *e.top_logprobs]] for e in entries]


@pytest.mark.parametrize("wanted", [0, 1, 20])
@pytest.mark.parametrize("key", ["content", "refusal"])
async def test_chats_logprobs(answer, key, wanted):
    entry = reply(TEXT, thinking="Hm.") if key == "content" else reply(refusal=TEXT)
    raw, _ = await answer(Chat, entry, logprobs=True, top_logprobs=wanted, n=2)
    for choice in raw.choices:
        entries = getattr(choice.logprobs, key)
        check(openai_places(entries), wanted)
        assert b"".join(bytes(each.bytes) for each in entries).decode() == TEXT
        assert getattr(choice.logprobs, "refusal" if key == "content" else "content") is None


@pytest.mark.parametrize("wanted", [0, 3])
async def test_a_responses_logprobs(answer, streamed, wanted):
    top = {"top_logprobs": wanted}  # `stream` has no such argument in old SDKs
    raw, events = await answer(Responses, TEXT, include=INCLUDE, extra_body=top)
    check(openai_places(raw.output[0].content[0].logprobs), wanted)
    for kind in ("delta", "done") if streamed else ():
        told = [event for event in events if event.type == f"response.output_text.{kind}"]
        check(openai_places([entry for event in told for entry in event.logprobs]), wanted)


@pytest.mark.parametrize("wanted", [0, 3])
async def test_geminis_logprobs(answer, wanted):
    config = {"response_logprobs": True, "logprobs": wanted or None}
    raw, events = await answer(Gemini, reply(TEXT, thinking="Hm."), config=config)
    places = []
    for result in filter(None, (event.candidates[0].logprobs_result for event in events)):
        for n, chosen in enumerate(result.chosen_candidates):
            likely = result.top_candidates[n].candidates if result.top_candidates else []
            places.append([(each.token, each.log_probability) for each in [chosen, *likely]])
    check(places, wanted)
    assert raw.candidates[0].avg_logprobs == -0.01005


async def test_there_are_no_logprobs_unless_asked_for_or_for_a_tool_call(answer):
    assert (await answer(Chat, TEXT))[0].choices[0].logprobs is None
    assert (await answer(Responses, TEXT))[0].output[0].content[0].logprobs == []
    assert (await answer(Gemini, TEXT))[0].candidates[0].logprobs_result is None
    called, _ = await answer(Chat, tool_call("clock"), logprobs=True)
    assert called.choices[0].logprobs.content is None
