"""`accept`, `list` and `show`, for cassettes of Bedrock, Ollama and Cohere."""

import httpx
import ollama
import pytest

import llmtape
from llmtape._compare.split_request import answer_form, said_in
from llmtape._request.request import StoredRequest
from tests.script.talks import CITY, NOVA, bedrock_client, said
from tests.support import wire

TOOLS = [{"toolSpec": {"name": "weather", "inputSchema": {"json": CITY}}}]
CONVERSED = {
    "output": {"message": {"role": "assistant", "content": [{"text": "It rains."}]}},
    "stopReason": "end_turn",
    "usage": {"inputTokens": 9, "outputTokens": 30, "totalTokens": 39},
}
CHATTED = {"message": {"role": "assistant", "content": "It rains."}, "eval_count": 30, "done": True}


@pytest.fixture
def converse(provider):
    @llmtape.tape(name="talk")
    def converse(system="Old.", prompt="Oslo?", **options):
        request = {"system": [{"text": system}], "toolConfig": {"tools": TOOLS}} | options
        answer = client.converse(modelId=NOVA, messages=said(prompt), **request)
        return answer["output"]["message"]["content"][0]["text"]

    client = bedrock_client(provider.url)
    provider.queue(wire.whole(CONVERSED))
    yield converse
    client.close()


@pytest.fixture
def chat(provider):
    @llmtape.tape(name="talk")
    def chat(system="Old.", prompt="Oslo?", **options):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        return client.chat("llama3.2", messages, **options).message.content

    provider.queue(wire.whole(CHATTED))
    with ollama.Client(provider.url) as client:
        yield chat


@pytest.fixture
def program(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("program", ["converse", "chat"], indirect=True)
def test_a_cassette_is_listed_shown_and_accepted(program, record, miss, cli):
    record(program)
    assert "Oslo?" in cli("list").out
    shown = cli("show", "talk", "--json").json
    assert (shown["system"], shown["messages"][0]["text"]) == ("Old.", "Oslo?")
    assert (shown["answers"][0]["text"], shown["answers"][0]["output_tokens"]) == ("It rains.", 30)
    miss(program, "New.")
    cli("accept", "--yes")
    assert program("New.") == "It rains."


@pytest.mark.parametrize(
    ("program", "change", "reason"),
    [
        ("converse", {"inferenceConfig": {"maxTokens": 5}}, "`maxTokens` is now 5"),
        ("converse", {"inferenceConfig": {"stopSequences": ["rain"]}}, "`stopSequences`"),
        ("converse", {"toolConfig": {"tools": TOOLS, "toolChoice": {"any": {}}}}, "must now be"),
        ("chat", {"options": {"num_predict": 5}}, "`num_predict` is now 5"),
        ("chat", {"format": "json"}, "is not JSON"),
        ("chat", {"format": CITY}, "is not JSON"),
    ],
    indirect=["program"],
)
def test_an_answer_that_no_longer_fits_is_declined(program, change, reason, record, miss, cli):
    record(program)
    miss(program, **change)
    done = cli("accept", "--yes", code=1)
    assert reason in done.out + done.err
    miss(program, **change)


def test_ollamas_minus_one_is_no_limit(chat, record, miss, cli):
    record(chat)
    miss(chat, options={"num_predict": -1})
    cli("accept", "--yes")
    assert chat(options={"num_predict": -1}) == "It rains."


def test_another_embedding_model_in_the_path_is_declined(provider, public_url, record, miss, cli):
    @llmtape.tape
    def embed(model):
        httpx.post(f"{public_url}/model/{model}/invoke", json={"inputText": "Hi"})

    provider.queue(wire.whole({"embedding": [0.5]}))
    record(embed, "amazon.titan-embed-text-v1")
    miss(embed, "amazon.titan-embed-text-v2:0")
    done = cli("accept", "--yes", code=1)
    assert "another model" in done.out + done.err


def test_a_common_path_is_split_only_if_the_body_is_that_apis():
    def said(path, **body):
        return said_in(StoredRequest(f"POST example.test{path}", (), body))

    assert said("/v1/chat", message="Hi", preamble="Be brief.") == {"message": "Hi"}
    assert said("/api/chat", question="Hi") == {"": {"question": "Hi"}, "path": "api/chat"}


def test_apis_that_are_all_called_chat_cannot_read_each_others_answers():
    body = {"messages": [], "message": "", "stream": False}
    requests = [
        StoredRequest(f"POST example.test/{at}/chat", (), body) for at in ("api", "v1", "v2")
    ]
    requests.append(StoredRequest("POST example.test/api/chat", (), {"messages": []}))  # a stream
    assert len(set(map(answer_form, requests))) == 4
