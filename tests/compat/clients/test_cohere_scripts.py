"""Scripts, through the cohere package."""

import base64
import json
import struct

import cohere
import httpx
import pytest

import llmtape
from llmtape import ScriptError, error, reply, tool_call
from tests.script.talks import CALLS, CITY, ScriptedTalk, Turn

MODEL = "command-r7b-12-2024"
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
DOCUMENTS = ["Bergen is wet.", "Oslo is the capital.", "The capital of Norway is Oslo."]


@pytest.fixture
def client(public_url):
    with httpx.Client() as http:
        yield cohere.Client("testing", base_url=public_url, httpx_client=http)


def counts(usage):
    return usage.tokens.input_tokens, usage.tokens.output_tokens


class CohereTalk(ScriptedTalk):
    names = "cohere", "chat"
    network_errors = (httpx.TransportError,)
    errors = {  # noqa: RUF012
        "rate_limit": ("TooManyRequestsError", 429),
        "auth": ("UnauthorizedError", 401),
        "server": ("InternalServerError", 500),
        "invalid_request": ("BadRequestError", 400),
        "context_length": ("BadRequestError", 400),
        "not_found": ("NotFoundError", 404),
        "overloaded": ("ServiceUnavailableError", 503),
    }


class TestVersion2(CohereTalk):
    finishes = "COMPLETE", "TOOL_CALL", "MAX_TOKENS"

    @pytest.fixture
    def ask(self, client, streamed):
        def ask(prompt):
            messages = [{"role": "system", "content": "Be brief."}]
            messages.append({"role": "user", "content": prompt})
            request = {"model": MODEL, "messages": messages, "tools": TOOLS}
            if streamed:
                parts, calls, end = self.collected(client.v2.chat_stream(**request))
            else:
                end = client.v2.chat(**request)
                parts = end.message.content or []
                calls = [
                    (c.function.name, c.function.arguments) for c in end.message.tool_calls or []
                ]
            return Turn(
                "".join(getattr(part, "text", None) or "" for part in parts),
                "".join(getattr(part, "thinking", None) or "" for part in parts),
                [tool_call(name, **json.loads(arguments)) for name, arguments in calls],
                end.finish_reason,
                counts(end.usage),
            )

        return ask

    def collected(self, stream):
        parts, calls = [], []
        for event in stream:
            if event.type == "content-delta":
                parts.append(event.delta.message.content)
                self.seen.append(parts[-1].text)
            elif event.type == "tool-call-start":
                calls.append([event.delta.message.tool_calls.function.name, ""])
            elif event.type == "tool-call-delta":
                calls[event.index][1] += event.delta.message.tool_calls.function.arguments
        return parts, calls, event.delta


class TestVersion1(CohereTalk):
    finishes = "COMPLETE", "COMPLETE", "MAX_TOKENS"
    has_thinking = False

    @pytest.fixture
    def ask(self, client, streamed):
        def ask(prompt):
            tools = [{"name": "weather", "description": "The weather."}]
            request = {"model": MODEL, "message": prompt, "preamble": "Be brief.", "tools": tools}
            if streamed:
                for event in client.chat_stream(**request):
                    if event.event_type == "text-generation":
                        self.seen.append(event.text)
            end = event.response if streamed else client.chat(**request)
            assert [turn.message for turn in end.chat_history] == [prompt, end.text]
            calls = [tool_call(call.name, **call.parameters) for call in end.tool_calls or []]
            return Turn(end.text, "", calls, end.finish_reason, counts(end.meta))

        return ask


def test_json_becomes_the_arguments_of_a_required_tool(client):
    messages = [{"role": "user", "content": "Hi"}]
    with llmtape.tape(script=[{"city": "Oslo"}]) as t:
        client.v2.chat(model=MODEL, messages=messages, tools=TOOLS, tool_choice="REQUIRED")
    assert t.last_call.tool_calls == CALLS[:1]


def test_an_embedding_comes_in_each_type_asked_for(client):
    vector = [1.0, -0.5, 0.25, -1.0, 0.0, 0.0, 0.0, 0.5]
    kinds = ["float", "int8", "uint8", "binary", "ubinary", "base64"]
    request = {"model": "embed-v4.0", "texts": ["a"], "input_type": "search_query"}
    with llmtape.tape(script=[reply(embedding=vector)]):
        got = client.v2.embed(**request, embedding_types=kinds).embeddings
        [plain] = client.embed(**request).embeddings
        assert client.v2.embed(**request).embeddings.float_ == [plain]
        assert len(client.v2.embed(**request, output_dimension=256).embeddings.float_[0]) == 256
    assert len(plain) == 1536
    assert got.float_ == [vector] == [list(struct.unpack("<8f", base64.b64decode(got.base64[0])))]
    assert (got.int8[0][:4], got.uint8[0][:4]) == ([127, -64, 32, -127], [255, 64, 160, 1])
    assert (got.ubinary, got.binary) == ([[0b10100001]], [[0b10100001 - 128]])


def ranked(client, **options):
    answer = client.rerank(
        model="rerank-v3.5", query="Capital of Norway", documents=DOCUMENTS, **options
    )
    return answer.results


def test_a_rerank_goes_by_shared_words_and_uses_up_no_reply(client):
    with llmtape.tape(script=[reply(json=[1, 2, 3])]):
        assert [result.index for result in ranked(client.v2)] == [2, 1, 0]
        [best] = ranked(client, top_n=1, return_documents=True)
        assert client.chat(message="Count").text == "[1,2,3]"
    assert (best.document.text, best.relevance_score) == (DOCUMENTS[2], 1)


@pytest.mark.parametrize(
    "scores", [reply(json=[0.9, 0, 0.5]), lambda call: reply(json=[0.9, 0, 0.5])]
)
def test_a_reply_that_names_the_model_gives_the_scores(client, scores):
    with llmtape.tape(script=[reply(scores, when={"model": "rerank-*", "text": "capital of"})]):
        results = ranked(client.v2)
    assert [(r.index, r.relevance_score) for r in results] == [(0, 0.9), (2, 0.5), (1, 0)]


def test_scores_must_be_one_for_each_document(client):
    script = [reply(json=[0.9], when={"model": "rerank-*"})]
    with pytest.raises(ScriptError, match="needs 3 scores"), llmtape.tape(script=script):
        ranked(client.v2)


def test_a_rerank_takes_an_error(client):
    with llmtape.tape(script=[error("rate_limit")]), pytest.raises(cohere.TooManyRequestsError):
        ranked(client.v2)
