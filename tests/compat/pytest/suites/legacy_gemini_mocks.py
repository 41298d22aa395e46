"""A user's tests of google-generativeai. test_frameworks.py runs them."""

import warnings

import pytest

import llmtape
from llmtape import TokenUsage

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import google.generativeai as genai
    from google.api_core import exceptions

# Should a mock ever fail to answer, the call goes to a closed port with a made-up key.
CLOSED = "127.0.0.1:9"
OPTIONS = {"api_key": "made-up", "transport": "rest", "client_options": {"api_endpoint": CLOSED}}
genai.configure(**OPTIONS)
MODEL = genai.GenerativeModel("gemini-1.5-flash")
pytestmark = pytest.mark.filterwarnings("ignore:google.generativeai support")


def test_generate_content_is_answered_with_a_warning(mock_gemini):
    mock_gemini.add_response("Paris", token_usage=TokenUsage(7, 3))
    with pytest.warns(DeprecationWarning, match="Move to google-genai") as warned:
        answer = MODEL.generate_content("Capital?", generation_config={"temperature": 0})
    assert warned[0].filename == __file__
    assert (answer.text, answer.usage_metadata.total_token_count) == ("Paris", 10)
    call = mock_gemini.last_call
    assert (call["model"], call["contents"]) == ("gemini-1.5-flash", "Capital?")
    assert (mock_gemini.total_tokens, MODEL._client) == (10, None)


def test_a_model_built_in_the_test_warns_then_and_not_again(mock_gemini):
    with pytest.warns(DeprecationWarning, match="Move to google-genai"):
        model = genai.GenerativeModel("gemini-1.5-flash")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert model.generate_content("?").text


async def test_streams_and_async_calls(mock_gemini):
    mock_gemini.set_default_response("ab", stream_chunks=["a", "b"])
    assert [chunk.text for chunk in MODEL.generate_content("?", stream=True)] == ["a", "b"]
    assert (await MODEL.generate_content_async("?")).text == "ab"
    chunks = await MODEL.generate_content_async("?", stream=True)
    assert [chunk.text async for chunk in chunks] == ["a", "b"]
    assert (await MODEL.count_tokens_async("word " * 50)).total_tokens > 10


def test_a_chat_keeps_its_history_and_runs_tools(mock_gemini):
    def weather(city: str):
        """The weather in a city."""
        return f"Rain in {city}"

    call = {"function": {"name": "weather", "arguments": {"city": "Oslo"}}}
    mock_gemini.add_response("", tool_calls=[call]).add_response("Take an umbrella")
    model = genai.GenerativeModel("gemini-1.5-flash", tools=[weather])
    chat = model.start_chat(enable_automatic_function_calling=True)
    assert chat.send_message("Oslo?").text == "Take an umbrella"
    assert "Rain in Oslo" in str(chat.history[2])


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        ("rate_limit", exceptions.ResourceExhausted),
        ("auth", exceptions.Unauthenticated),
        ("timeout", exceptions.DeadlineExceeded),
        ("server", exceptions.InternalServerError),
        ("invalid_request", exceptions.InvalidArgument),
    ],
)
def test_errors_are_the_sdks_own(mock_gemini, kind, error):
    mock_gemini.simulate_error(kind)
    with pytest.raises(error):
        MODEL.generate_content("?")


def test_other_routes_are_answered_or_refused(mock_gemini, request):
    genai.configure(**OPTIONS | {"transport": "grpc"})
    request.addfinalizer(lambda: genai.configure(**OPTIONS))
    assert len(genai.embed_content("models/text-embedding-004", "text")["embedding"]) == 768
    with pytest.raises(RuntimeError, match="network blocked"):
        genai.get_model("models/gemini-1.5-flash")


def test_a_script_answers_it_over_grpc(request):
    genai.configure(**OPTIONS | {"transport": "grpc"})
    request.addfinalizer(lambda: genai.configure(**OPTIONS))
    with llmtape.tape(script=["It rains."]) as tape:
        chunks = genai.GenerativeModel("gemini-1.5-flash").generate_content("?", stream=True)
        assert [chunk.text for chunk in chunks] == ["It", " rains."]
    assert tape.calls[0].model == "gemini-1.5-flash"


def test_it_is_refused_under_another_providers_mock(mock_openai):
    with pytest.raises(RuntimeError, match="Add the mock_gemini fixture"):
        MODEL.generate_content("?")
