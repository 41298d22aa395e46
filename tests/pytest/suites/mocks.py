"""A user's tests of the mock fixtures. test_mocks.py runs them, with no key."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pydantic
import pytest
from google.genai import errors as gemini_errors

import llmtape
from llmtape import TokenUsage
from tests.support.calls import ask, ask_async, send, text_of
from tests.support.clients import SDKS, Clients

PARIS = [{"id": "call_1", "function": {"name": "weather", "arguments": {"city": "Paris"}}}]
EARLY = openai.OpenAI()  # at import time, with no key


class Contact(pydantic.BaseModel):
    name: str


@pytest.fixture
def clients():
    made = Clients(str(EARLY.base_url).removesuffix("/v1/"))
    yield made
    made.close()


@pytest.fixture(params=[pytest.param(s, marks=pytest.mark.llm_mock(provider=s)) for s in SDKS])
def sdk(request):
    return request.param


@pytest.fixture
def client(clients, sdk):
    return clients.make(sdk)


@pytest.mark.parametrize("stream", [False, True])
async def test_responses_come_in_order_sync_and_async(mock_llm, clients, sdk, stream):
    mock_llm.add_response("one two").add_responses("three", "four")
    assert ask(clients.make(sdk), stream=stream) == "one two"
    assert await ask_async(clients.make_async(sdk), stream=stream) == "three"
    assert mock_llm.call_count == 2  # and the leftover is no error


def test_mock_llm_is_openais_by_default(mock_llm, mock_openai):
    assert mock_llm is mock_openai


def test_a_client_made_before_the_fixture_is_mocked(mock_openai):
    mock_openai.add_response("early")
    assert ask(EARLY) == "early"


def test_an_empty_queue_gives_a_placeholder_then_the_default(mock_llm, client):
    assert "Mock response" in ask(client)
    mock_llm.set_default_response("default").add_response("queued").set_strict_mode()
    assert [ask(client) for _ in range(3)] == ["queued", "default", "default"]


def test_a_strict_mock_raises_and_a_caught_error_stays_caught(mock_llm, client):
    mock_llm.set_strict_mode()
    with pytest.raises(RuntimeError, match="No mock response configured"):
        ask(client)
    assert (mock_llm.call_count, len(mock_llm.calls)) == (0, 1)
    mock_llm.set_strict_mode(False)
    assert ask(client)


def test_a_mock_answers_a_taped_function_which_may_catch_its_errors(mock_openai):
    @llmtape.tape
    def forgiving():
        with contextlib.suppress(llmtape.LLMTapeError):
            return ask(EARLY)

    mock_openai.set_strict_mode().add_response("mocked")
    assert [forgiving(), forgiving()] == ["mocked", None]


def test_a_script_inside_answers_before_the_mock(mock_openai):
    mock_openai.add_response("mocked")
    with llmtape.tape(script=["scripted"]):
        assert [ask(EARLY), ask(EARLY)] == ["scripted", "mocked"]


def test_stream_chunks_are_the_pieces_of_a_stream(mock_llm, client):
    mock_llm.set_default_response("Hello world", stream_chunks=["Hel", "lo w", "orld"])
    assert [*filter(None, map(text_of, send(client, stream=True)))] == ["Hel", "lo w", "orld"]
    mock_llm.set_default_response("whole", stream_chunks=["other"])
    assert (ask(client), ask(client, stream=True)) == ("whole", "other")


def test_calls_hold_the_arguments_as_passed(mock_openai, mock_gemini, clients):
    assert mock_openai.last_call is None
    ask(clients.gemini(), "Capital of France?")
    assert mock_gemini.last_call["contents"] == "Capital of France?"
    assert mock_gemini.last_call["model"] == "gemini-test"
    messages = [{"role": "user", "content": "Ada"}]
    EARLY.chat.completions.create(model="gpt-4o", messages=messages, temperature=0)
    messages.append("later")
    assert mock_openai.calls == [
        {
            "type": "chat.completions.create",
            "call_number": 1,
            "model": "gpt-4o",
            "messages": [{"role": "user", "content": "Ada"}],
            "temperature": 0,
            "outcome": "success",
        }
    ]
    assert mock_openai.last_call.text == "Mock response from llmtape"


def test_each_active_mock_answers_its_own_provider(mock_openai, mock_anthropic, clients):
    mock_openai.add_response("from openai")
    mock_anthropic.add_response("from anthropic")
    assert (ask(clients.anthropic()), ask(EARLY)) == ("from anthropic", "from openai")
    with pytest.raises(llmtape.TapeUnsupportedError, match="Add the mock_gemini fixture"):
        ask(clients.gemini())


def test_routes_that_no_mock_can_answer_are_refused(mock_llm, client):
    with pytest.raises(RuntimeError, match=r"network blocked: .* not GET \S+/models"):
        client.models.list()


def test_a_tool_call_takes_each_providers_shape(mock_openai, mock_anthropic, mock_gemini, clients):
    for mock in (mock_openai, mock_anthropic, mock_gemini):
        mock.add_response("", tool_calls=PARIS)
    (call,) = send(EARLY).choices[0].message.tool_calls
    assert (call.id, call.function.name) == ("call_1", "weather")
    assert json.loads(call.function.arguments) == {"city": "Paris"}
    (block,) = send(clients.anthropic()).content
    assert (block.type, block.name, block.input) == ("tool_use", "weather", {"city": "Paris"})
    (part,) = send(clients.gemini()).function_calls
    assert (part.name, part.args) == ("weather", {"city": "Paris"})


def test_tool_call_chunks_are_the_pieces_of_the_arguments(mock_openai, mock_anthropic, clients):
    pieces = ['{"ci', 'ty": "Par', 'is"}']
    for mock in (mock_openai, mock_anthropic):
        mock.add_response("", tool_calls=PARIS, tool_call_chunks=pieces)
    deltas = [chunk.choices[0].delta for chunk in send(EARLY, stream=True)]
    sent = [delta.tool_calls[0].function.arguments for delta in deltas if delta.tool_calls]
    assert [*filter(None, sent)] == pieces
    events = [e for e in send(clients.anthropic(), stream=True) if e.type == "content_block_delta"]
    assert [*filter(None, (event.delta.partial_json for event in events))] == pieces


def test_the_responses_api_creates_parses_and_streams(mock_openai):
    mock_openai.set_default_response('{"name":"Ada"}')
    asked = {"model": "gpt-4o-mini", "input": "Who?"}
    assert EARLY.responses.create(**asked).output_text == '{"name":"Ada"}'
    assert EARLY.responses.parse(**asked, text_format=Contact).output_parsed == Contact(name="Ada")
    assert mock_openai.last_call["text_format"] is Contact
    with EARLY.responses.stream(**asked, text_format=Contact) as stream:
        assert stream.get_final_response().output_parsed == Contact(name="Ada")


def test_anthropics_stream_manager_works(mock_anthropic, clients):
    mock_anthropic.add_response("On its way", stream_chunks=["On its", " way"])
    with clients.anthropic().messages.stream(model="m", max_tokens=9, messages=[]) as stream:
        assert list(stream.text_stream) == ["On its", " way"]
        assert stream.get_final_message().content[0].text == "On its way"


def test_a_gemini_chat_takes_from_the_same_queue(mock_gemini, clients):
    mock_gemini.add_responses("first", "second")
    chat = clients.gemini().chats.create(model="gemini-2.5-flash")
    assert [chat.send_message("a").text, chat.send_message("b").text] == ["first", "second"]


def test_an_embedding_takes_no_response(mock_openai):
    mock_openai.set_strict_mode().add_response("kept")
    vectors = EARLY.embeddings.create(model="text-embedding-3-small", input=["a", "b", "a"]).data
    assert vectors[0].embedding == vectors[2].embedding != vectors[1].embedding
    assert ask(EARLY) == "kept"
    assert (mock_openai.call_count, len(mock_openai.calls)) == (1, 2)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("rate_limit", "RateLimitError"),
        ("auth", "AuthenticationError"),
        ("timeout", "APITimeoutError"),
        ("server", "InternalServerError"),
        ("invalid_request", "BadRequestError"),
    ],
)
@pytest.mark.parametrize("package", [openai, anthropic])
def test_an_error_is_the_sdks_own_and_is_not_retried(request, clients, package, kind, name):
    mock = request.getfixturevalue(f"mock_{package.__name__}")
    mock.simulate_error(kind, times=1).add_response("Recovered")
    client = clients.make(package.__name__, max_retries=3)
    with pytest.raises(getattr(package, name)):
        ask(client)
    assert ask(client) == "Recovered"
    assert [call["outcome"] for call in mock.request_ledger] == [kind, "success"]
    assert mock.call_count == 1


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("rate_limit", 429),
        ("auth", 401),
        ("timeout", 504),
        ("server", 500),
        ("invalid_request", 400),
    ],
)
def test_geminis_errors_have_their_codes(mock_gemini, clients, kind, code):
    mock_gemini.simulate_error(kind)
    with pytest.raises(gemini_errors.APIError) as caught:
        ask(clients.gemini())
    assert (caught.value.code, mock_gemini.last_call["outcome"]) == (code, kind)


def test_anthropic_can_be_overloaded(mock_anthropic, clients):
    mock_anthropic.simulate_error("overloaded", message="Busy today")
    with pytest.raises(anthropic.APIStatusError, match="Busy today") as caught:
        ask(clients.anthropic())
    assert caught.value.status_code == 529


def test_an_error_waits_for_after_calls_and_without_times_stays(mock_gemini, clients):
    mock_gemini.simulate_error("rate_limit", after_calls=2)
    for _ in range(5):
        with contextlib.suppress(gemini_errors.ClientError):
            ask(clients.gemini())
    assert [call["outcome"] for call in mock_gemini.calls] == ["success"] * 2 + ["rate_limit"] * 3


def test_token_usage_reaches_the_answer_the_totals_and_the_cost(mock_openai):
    usage = TokenUsage(prompt_tokens=1000, completion_tokens=500)
    mock_openai.set_default_response("Hi", token_usage=usage)
    assert send(EARLY, model="gpt-4o").usage.total_tokens == 1500
    ask(EARLY, model="gpt-4o", stream=True)
    totals = mock_openai.total_prompt_tokens, mock_openai.total_completion_tokens
    assert (*totals, mock_openai.total_tokens) == (2000, 1000, 3000)
    assert mock_openai.cost == pytest.approx(2 * (1000 * 2.5 + 500 * 10) / 1e6)


def test_tokens_are_estimated_when_not_given(mock_gemini, clients):
    mock_gemini.add_responses("word", "word " * 100)
    short, long = (send(clients.gemini()).usage_metadata.candidates_token_count for _ in "12")
    assert 0 < short < long


def test_a_response_may_name_its_model_and_outlast_the_timeout(mock_openai):
    mock_openai.add_response("Hi", model="other").add_response("Late", latency_ms=60_000)
    assert send(EARLY).model == "other"
    with pytest.raises(openai.APITimeoutError):
        send(EARLY, timeout=1)
    assert (mock_openai.call_count, mock_openai.last_call["outcome"]) == (1, "timeout")


def test_reset_forgets_responses_errors_and_calls(mock_openai):
    ask(EARLY)
    mock_openai.add_response("gone").simulate_error("server").reset()
    assert (mock_openai.calls, mock_openai.call_count, mock_openai.total_tokens) == ([], 0, 0)
    assert "Mock response" in ask(EARLY)


def test_threads_share_the_queue(mock_openai):
    expected = [str(number) for number in range(20)]
    mock_openai.add_responses(*expected)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: ask(EARLY), expected), key=int) == expected


@pytest.fixture
def greeting():
    return ask(EARLY)


def test_a_fixture_that_comes_before_the_mock_is_mocked(greeting, mock_openai):
    assert (greeting, mock_openai.call_count) == ("Mock response from llmtape", 1)


def test_with_a_recorder_too_the_mock_answers(llm_recorder, mock_openai):
    mock_openai.add_response("mocked")
    assert (ask(EARLY), llm_recorder.call_count, llm_recorder.play_count) == ("mocked", 1, 0)


def test_wrong_arguments_are_named_at_once(mock_openai):
    with pytest.raises(llmtape.ScriptError, match="Did you mean 'rate_limit'"):
        mock_openai.simulate_error("ratelimit")
    with pytest.raises(llmtape.ScriptError, match="times must be a whole number"):
        mock_openai.simulate_error("server", times=0)
    with pytest.raises(llmtape.ScriptError, match="stream_chunks must be a list"):
        mock_openai.add_response("Hi", stream_chunks="Hi")
    with pytest.raises(llmtape.ScriptError, match="must be text"):
        mock_openai.add_responses(["a", "b"])
