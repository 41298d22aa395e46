"""mock_bedrock and mock_ollama."""

import json

import httpx
import ollama
import pytest

from tests.script.talks import CALLS, NOVA, bedrock_client, said

HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture(autouse=True)
def nothing_goes_out(provider):
    yield
    assert not provider.requests


@pytest.fixture
def bedrock(provider):
    client = bedrock_client(provider.url)
    yield client
    client.close()


@pytest.fixture
def local(provider):
    with ollama.Client(provider.url) as client:
        yield client


def test_mock_bedrock_answers_from_its_queue(mock_bedrock, bedrock):
    mock_bedrock.add_response("Hello.").add_response(tool_calls=CALLS)
    answer = bedrock.converse(modelId=NOVA, messages=said("Hi"))
    events = list(bedrock.converse_stream(modelId=NOVA, messages=said("Oslo?"))["stream"])
    assert answer["output"]["message"]["content"] == [{"text": "Hello."}]
    assert {"messageStop": {"stopReason": "tool_use"}} in events
    last = mock_bedrock.last_call
    assert (last["type"], last["model"], last["messages"]) == ("converse", NOVA, said("Oslo?"))
    assert (last.tool_calls, mock_bedrock.call_count) == (CALLS, 2)


def test_mock_bedrock_raises_botocores_error(mock_bedrock, bedrock):
    mock_bedrock.simulate_error("rate_limit", message="Slow down.")
    with pytest.raises(bedrock.exceptions.ThrottlingException, match="Slow down"):
        bedrock.converse(modelId=NOVA, messages=said("Hi"))
    assert len(mock_bedrock.calls) == 1


def test_mock_bedrock_refuses_another_vendors_invoke(mock_bedrock, bedrock):
    with pytest.raises(RuntimeError, match=r"Bedrock network blocked: .* only Claude's"):
        bedrock.invoke_model(modelId=NOVA, body=json.dumps({"messages": said("Hi")}))


@pytest.mark.llm_mock("ollama")
def test_the_marker_chooses_ollama(mock_llm, local):
    mock_llm.add_response("Hello.")
    assert local.chat("llama3.2", HI).message.content == "Hello."
    assert (mock_llm.provider, mock_llm.last_call["type"]) == ("ollama", "chat")


def test_mock_ollama_raises_ollamas_error(mock_ollama, local):
    mock_ollama.simulate_error("not_found", times=1, message="Pull it first.")
    with pytest.raises(ollama.ResponseError) as raised:
        local.generate("llama3.2", "Hi")
    assert (raised.value.error, raised.value.status_code) == ("Pull it first.", 404)
    assert local.generate("llama3.2", "Hi").response == "Mock response from llmtape"


def test_mock_ollama_refuses_what_is_no_generation(mock_ollama, local):
    with pytest.raises(RuntimeError, match=r"Ollama network blocked: .* not GET /api/tags"):
        local.list()


def test_a_refusal_names_only_a_fixture_that_exists(mock_openai, public_url):
    with pytest.raises(RuntimeError, match="Add the mock_bedrock fixture"):
        httpx.post(f"{public_url}/model/{NOVA}/converse", json={"messages": said("Hi")})
    with pytest.raises(RuntimeError, match=r"This cohere call .* no mock fixture for it"):
        httpx.post(f"{public_url}/v2/rerank", json={"query": "a", "documents": ["b"]})
