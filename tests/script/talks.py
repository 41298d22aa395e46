"""One turn through boto3 or ollama, and the tests that hold for a script of any client."""

from typing import NamedTuple

import pytest

import llmtape
from llmtape import TokenUsage, error, reply, tool_call

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
NOVA = "us.amazon.nova-micro-v1:0"
CALLS = [tool_call("weather", city="Oslo"), tool_call("weather", city="Bergen")]


class Turn(NamedTuple):
    text: str
    thinking: str
    tool_calls: list
    finish: str
    tokens: tuple


def bedrock_client(url, service="bedrock-runtime"):
    import boto3

    keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing-secret"}
    return boto3.client(service, region_name="us-east-1", endpoint_url=url, **keys)


def said(text):
    return [{"role": "user", "content": [{"text": text}]}]


class ScriptedTalk:
    """A subclass has the fixture `ask`, which takes a prompt and gives a `Turn`.

    While a stream arrives, `ask` adds its pieces of text to `seen`.
    """

    names: tuple  # the provider and the endpoint
    finishes: tuple  # its words for a normal end, for tool calls and for the token limit
    errors: dict  # by kind: the name of the client's exception, and the status
    network_errors: tuple
    has_thinking = True

    @pytest.fixture(params=[False, True], ids=["whole", "streamed"])
    def streamed(self, request):
        return request.param

    @pytest.fixture(autouse=True)
    def nothing_goes_out(self, provider):
        self.seen = []
        yield
        assert not provider.requests

    def test_text_thinking_and_usage_reach_the_app_and_the_log(self, ask):
        usage = TokenUsage(100, 20)
        with llmtape.tape(script=[reply("Blåbær, og is.", thinking="Hm, so", usage=usage)]) as t:
            turn = ask("Hi")
        thinking = "Hm, so" if self.has_thinking else ""
        assert turn == ("Blåbær, og is.", thinking, [], self.finishes[0], (100, 20))
        call = t.last_call
        assert (call.provider, call.endpoint) == self.names
        assert (call.text, call.usage, call.outcome) == (turn.text, usage, "success")

    def test_parallel_tool_calls(self, ask):
        with llmtape.tape(script=[reply("Let me look.", tool_calls=CALLS)]) as t:
            turn = ask("Hi")
        assert turn.tool_calls == t.last_call.tool_calls == CALLS
        assert (turn.text, turn.finish) == ("Let me look.", self.finishes[1])

    def test_json_refusals_and_empty_answers_are_text(self, ask):
        with llmtape.tape(script=[{"a": 1}, reply(refusal="No."), ""]) as t:
            texts = [ask("Hi").text for _ in range(3)]
        assert texts == [call.text for call in t.calls] == ['{"a":1}', "No.", ""]

    def test_a_stop_at_the_limit_needs_no_text(self, ask):
        with llmtape.tape(script=[reply(finish_reason="length")]):
            turn = ask("Hi")
        assert (turn.text, turn.finish) == ("", self.finishes[2])

    def test_rules_see_the_prompt_the_system_prompt_and_the_tools(self, ask):
        when = {"text": "oslo", "system": "be brief", "tool": "weather"}
        with llmtape.tape(script=[reply("Rain.", when=when), "Pardon?"]):
            assert [ask("Hi").text, ask("And Oslo?").text] == ["Pardon?", "Rain."]

    def test_a_cut_comes_after_the_chunks_given(self, ask, streamed):
        with (
            llmtape.tape(script=[reply(chunks=["a", "b", "c"], cut_after=2)]) as t,
            pytest.raises(self.network_errors),
        ):
            ask("Hi")
        assert self.seen == (["a", "b"] if streamed else [])
        assert (t.call_count, t.last_call.text) == (1, "".join(self.seen))
        assert t.last_call.outcome == "connection"

    def test_errors_are_the_clients_own(self, ask):
        for kind, expected in self.errors.items():
            with llmtape.tape(script=[error(kind)]) as t, pytest.raises(Exception) as raised:
                ask("Hi")
            status = getattr(raised.value, "status_code", None)
            status = status or raised.value.response["ResponseMetadata"]["HTTPStatusCode"]
            assert (type(raised.value).__name__, status) == expected
            assert [call.outcome for call in t.calls] == [kind]

    @pytest.mark.parametrize("kind", ["timeout", "connection"])
    def test_network_errors_are_the_clients_own(self, ask, kind):
        with llmtape.tape(script=[error(kind)]) as t, pytest.raises(self.network_errors):
            ask("Hi")
        assert [call.outcome for call in t.calls] == [kind]
