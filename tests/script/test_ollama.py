"""Scripts, through the ollama package."""

import math

import httpx
import ollama
import pytest

import llmtape
from llmtape import ScriptError, reply, tool_call
from tests.script.talks import CITY, ScriptedTalk, Turn

STATUSES = {"rate_limit": 429, "auth": 401, "server": 500, "not_found": 404, "overloaded": 503}
STATUSES |= {"invalid_request": 400, "context_length": 400}


@pytest.fixture
def client(public_url):
    with ollama.Client(public_url) as client:
        yield client


class TestChat(ScriptedTalk):
    names = "ollama", "chat"
    finishes = "stop", "stop", "length"
    network_errors = httpx.TransportError, ConnectionError
    errors = {kind: ("ResponseError", status) for kind, status in STATUSES.items()}  # noqa: RUF012

    @pytest.fixture
    def ask(self, client, streamed):
        def ask(prompt):
            messages = [{"role": "system", "content": "Be brief."}]
            messages.append({"role": "user", "content": prompt})
            tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
            answer, parts = client.chat("llama3.2", messages, tools=tools, stream=streamed), []
            for last in answer if streamed else [answer]:
                parts.append(last.message)
                self.seen.append(last.message.content)
            called = [call.function for part in parts for call in part.tool_calls or []]
            return Turn(
                "".join(part.content for part in parts),
                "".join(part.thinking or "" for part in parts),
                [tool_call(function.name, **function.arguments) for function in called],
                last.done_reason,
                (last.prompt_eval_count, last.eval_count),
            )

        return ask


def test_generate_is_whole_or_streamed(client):
    with llmtape.tape(script=[reply("One two", thinking="Hm", when={"system": "count"})]) as t:
        whole = client.generate("llama3.2", "Hi", system="Count.", logprobs=True)
        parts = list(client.generate("llama3.2", "Hi", system="Count.", stream=True))
    assert (whole.response, whole.thinking, whole.done) == ("One two", "Hm", True)
    assert [each.token for each in whole.logprobs] == ["One", " two"]
    assert [part.response for part in parts] == ["", "One", " two", ""]
    assert [(call.endpoint, call.text) for call in t.calls] == [("generate", "One two")] * 2


def test_generate_has_no_tool_calls(client):
    with pytest.raises(ScriptError, match="no tools"), llmtape.tape(script=[tool_call("a")]):
        client.generate("llama3.2", "Hi")


def test_both_routes_embed_alike(client):
    with llmtape.tape(script=[reply(embedding=[1, 0], when="given")]) as t:
        a, b = client.embed("nomic-embed-text", ["a", "b"]).embeddings
        assert client.embeddings("nomic-embed-text", "b").embedding == b != a
        assert len(client.embed("nomic-embed-text", "a", dimensions=8).embeddings[0]) == 8
        assert client.embed("nomic-embed-text", "given").embeddings == [[1, 0]]
    assert (len(a), math.hypot(*a)) == (768, pytest.approx(1))
    assert {call.endpoint for call in t.calls} == {"embed"}


@pytest.mark.parametrize("script", [["Hello"], lambda call: call["prompt"] and "Hello"])
def test_loading_a_model_takes_no_reply(client, script):
    with llmtape.tape(script=script) as t:
        loaded = [client.generate("m"), *client.generate("m", "", stream=True), client.chat("m")]
        assert client.generate("m", "Hi").response == "Hello"
        loaded.append(client.generate("m", keep_alive=0))
    assert [each.done_reason for each in loaded] == ["load", "load", "load", "unload"]
    assert [call.text for call in t.calls] == ["", "", "", "Hello", ""]
