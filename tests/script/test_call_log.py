import sys

import openai
import pytest

import llmtape
from llmtape import TokenUsage, error, reply
from tests.support import answers, wire
from tests.support.calls import ask, send

MILLION = TokenUsage(1_000_000, 1_000_000)


def test_recorded_and_replayed_calls_read_alike(clients, sdk, streamed, set_mode):
    for mode, source in [("record", "recorded"), ("replay", "replayed")]:
        set_mode(mode)
        with llmtape.tape("log") as t:
            text = ask(clients.make(sdk), stream=streamed, model="m-1")
        [call] = t.calls
        assert (call.provider, call.model, call["model"]) == (sdk, "m-1", "m-1")
        assert (call.source, call.outcome, call.text) == (source, "success", text)
        assert (t.call_count, t.last_call) == (1, call)
        # A chat stream reports no usage unless it is asked to.
        assert t.usage == (TokenUsage() if sdk == "openai" and streamed else TokenUsage(3, 5))


async def test_a_scripted_call_is_logged_in_every_style(talk):
    with llmtape.tape(script=[reply("Hello.", usage=TokenUsage(7, 2))]) as t:
        await talk.ask()
    call = t.last_call
    assert (call.provider, call.model, call.source) == (talk.sdk, talk.model, "scripted")
    assert (call.text, call.usage, call.outcome) == ("Hello.", TokenUsage(7, 2), "success")
    assert call.endpoint == talk.endpoint


def test_kwargs_are_as_passed_and_request_is_as_sent(clients):
    with llmtape.tape(script=["Hello."]) as t:
        ask(clients.gemini(), "Hi")
    assert t.last_call.kwargs == {"model": "gemini-test", "contents": "Hi"}
    assert t.last_call["contents"] == t.last_call.request["contents"]
    assert t.last_call["contents"] == [{"role": "user", "parts": [{"text": "Hi"}]}]
    assert "contents" in t.last_call
    assert "tools" not in t.last_call


def test_request_is_this_runs_body_and_not_the_stored_one(clients, set_mode):
    for mode, user in [("record", "ada"), ("replay", "bo")]:
        set_mode(mode)
        with llmtape.tape("log", ignore=["user"]) as t:
            ask(clients.openai(), user=user)
    assert (t.last_call.source, t.last_call["user"]) == ("replayed", "bo")


def test_a_live_stream_read_too_early_still_fills_in(clients, set_mode):
    set_mode("record")
    with llmtape.tape("log") as t:
        stream = send(clients.openai(), stream=True)
        assert (t.last_call.text, t.last_call.outcome) == ("", None)
        list(stream)
    assert (t.last_call.text, t.last_call.outcome) == ("Answer 1 to Hi", "success")


def test_an_error_inside_a_stream_is_the_outcome(clients, provider, set_mode):
    set_mode("record")
    failure = {"error": {"message": "The engine is overloaded."}}
    provider.queue(wire.stream(answers.chat_chunk(content="Hi"), failure))
    with llmtape.tape("log", record_errors=True) as t, pytest.raises(openai.APIError):
        ask(clients.openai(), stream=True)
    assert (t.last_call.text, t.last_call.outcome) == ("Hi", "overloaded")


def test_an_endpoint_with_no_reader_is_logged_by_its_path(clients, set_mode):
    set_mode("record")
    with llmtape.tape("log") as t:
        clients.openai().images.generate(model="gpt-image-1", prompt="A cat")
    call = t.last_call
    assert (call.endpoint, call["prompt"], call.text) == ("/v1/images/generations", "A cat", "")
    assert (call.outcome, t.cost) == ("success", None)


def test_current_is_the_log_inside_a_decorated_function(clients):
    @llmtape.tape(script=["Hello."])
    def greet():
        ask(clients.openai())
        return llmtape.current().last_call.text

    assert greet() == "Hello."


def test_usage_adds_up_under_either_pair_of_names():
    total = TokenUsage(prompt_tokens=1, completion_tokens=2) + TokenUsage(
        input_tokens=3, output_tokens=4
    )
    assert (total.input_tokens, total.completion_tokens, total.total_tokens) == (4, 6, 10)
    with pytest.raises(TypeError, match="one name"):
        TokenUsage(prompt_tokens=1, input_tokens=2)


def test_cost_adds_up_list_prices_and_failed_calls_are_free(clients):
    with llmtape.tape(script=[error("not_found"), reply("a", usage=MILLION, times=2)]) as t:
        with pytest.raises(openai.NotFoundError):
            ask(clients.openai(), model="no-such-model")
        ask(clients.openai(), model="gpt-4o-mini")
        ask(clients.anthropic(), model="claude-haiku-4-5")
    assert [call.cost for call in t.calls] == pytest.approx([0, 0.15 + 0.6, 1 + 5])
    assert (t.cost, t.usage) == (pytest.approx(6.75), MILLION + MILLION)


def test_cached_tokens_cost_less(clients):
    with llmtape.tape(
        script=[reply("a", usage=TokenUsage(1_000_000, cache_read_tokens=500_000))]
    ) as t:
        ask(clients.anthropic(), model="claude-haiku-4-5")
    assert t.cost == pytest.approx(0.5 + 0.05)


def test_one_unknown_model_makes_the_cost_unknown(clients):
    with llmtape.tape(script=["a", "b"]) as t:
        ask(clients.openai(), model="gpt-4o-mini")
        ask(clients.openai(), model="no-such-model")
    assert t.cost is None


def test_a_call_with_no_reported_usage_is_priced_from_its_text(clients, set_mode):
    set_mode("record")
    with llmtape.tape("log") as t:
        ask(clients.openai(), stream=True, model="gpt-4o-mini")
    assert t.cost == pytest.approx((1 * 0.15 + 4 * 0.6) / 1e6)


def test_cost_names_the_extra_that_it_needs(clients, monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    with llmtape.tape(script=["a"]) as t:
        ask(clients.openai())
    with pytest.raises(llmtape.LLMTapeError, match=r"\[cost\]"):
        print(t.cost)


def test_the_log_shows_the_request_as_it_was_sent(clients, set_mode):
    set_mode("record")
    messages = [{"role": "user", "content": "Hi"}]
    with llmtape.tape("log") as t:
        ask(clients.openai(), messages=messages)
    messages[0]["content"] = "Changed afterwards"
    assert t.last_call["messages"] == [{"role": "user", "content": "Hi"}]
    assert t.last_call.text == "Answer 1 to Hi"
