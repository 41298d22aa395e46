"""Scripts and mock_bedrock, through boto3."""

import json

import pytest
from botocore import exceptions
from botocore.validate import validate_parameters
from urllib3.exceptions import ProtocolError

import llmtape
from llmtape import TapeUnsupportedError, TokenUsage, reply, tool_call
from tests.script.talks import CALLS, CITY, NOVA, ScriptedTalk, Turn, bedrock_client, said

CLAUDE = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
PROFILE = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc"
TOOLS = [{"toolSpec": {"name": "weather", "inputSchema": {"json": CITY}}}]
MESSAGE = {
    "anthropic_version": "bedrock-2023-05-31",
    "max_tokens": 50,
    "messages": [{"role": "user", "content": "Hi"}],
}


@pytest.fixture
def client(public_url):
    client = bedrock_client(public_url)
    yield client
    client.close()


def checked(client, value, shape):
    """botocore's parser takes an answer that lacks required fields, but its validator does not."""
    value.pop("ResponseMetadata", None)
    validate_parameters(value, client.meta.service_model.shape_for(shape))
    return value


class TestConverse(ScriptedTalk):
    names = "bedrock", "converse"
    finishes = "end_turn", "tool_use", "max_tokens"
    network_errors = exceptions.HTTPClientError, exceptions.ConnectionError, ProtocolError
    errors = {  # noqa: RUF012
        "rate_limit": ("ThrottlingException", 429),
        "auth": ("ClientError", 403),
        "server": ("InternalServerException", 500),
        "invalid_request": ("ValidationException", 400),
        "context_length": ("ValidationException", 400),
        "not_found": ("ResourceNotFoundException", 404),
        "overloaded": ("ServiceUnavailableException", 503),
    }

    @pytest.fixture
    def ask(self, client, streamed):
        def ask(prompt):
            request = {"modelId": NOVA, "messages": said(prompt), "toolConfig": {"tools": TOOLS}}
            request["system"] = [{"text": "Be brief."}]
            if streamed:
                return self.streamed_turn(client, client.converse_stream(**request)["stream"])
            answer = checked(client, client.converse(**request), "ConverseResponse")
            blocks = answer["output"]["message"]["content"]
            thoughts = [b["reasoningContent"] for b in blocks if "reasoningContent" in b]
            uses = [block["toolUse"] for block in blocks if "toolUse" in block]
            return Turn(
                "".join(block.get("text", "") for block in blocks),
                "".join(thought["reasoningText"]["text"] for thought in thoughts),
                [tool_call(use["name"], **use["input"]) for use in uses],
                answer["stopReason"],
                (answer["usage"]["inputTokens"], answer["usage"]["outputTokens"]),
            )

        return ask

    def streamed_turn(self, client, stream):
        last, text, thinking, uses = {}, "", "", []
        for event in stream:
            last |= checked(client, event, "ConverseStreamOutput")
            delta = event.get("contentBlockDelta", {}).get("delta", {})
            if "contentBlockStart" in event:
                uses.append([event["contentBlockStart"]["start"]["toolUse"]["name"], ""])
            elif "toolUse" in delta:
                uses[-1][1] += delta["toolUse"]["input"]
            elif "text" in delta:
                self.seen.append(delta["text"])
                text += delta["text"]
            thinking += delta.get("reasoningContent", {}).get("text", "")
        calls = [tool_call(name, **json.loads(arguments)) for name, arguments in uses]
        tokens = last["metadata"]["usage"]["inputTokens"], last["metadata"]["usage"]["outputTokens"]
        return Turn(text, thinking, calls, last["messageStop"]["stopReason"], tokens)

    def test_a_refusal_ends_as_a_filter_does(self, ask):
        with llmtape.tape(script=[reply(refusal="No."), reply(finish_reason="content_filter")]):
            assert ask("Hi").finish == ask("Hi").finish == "content_filtered"

    def test_cached_tokens_are_not_in_the_input_count(self, ask):
        usage = TokenUsage(100, 5, cache_read_tokens=60, cache_write_tokens=30)
        with llmtape.tape(script=[reply("Hi", usage=usage)]):
            assert ask("Hi").tokens == (10, 5)


@pytest.mark.parametrize("choice", [{"any": {}}, {"tool": {"name": "weather"}}])
def test_json_becomes_the_arguments_of_a_forced_tool(client, choice):
    config = {"tools": TOOLS, "toolChoice": choice}
    with llmtape.tape(script=[{"city": "Oslo"}]) as t:
        client.converse(modelId=PROFILE, messages=said("Hi"), toolConfig=config)
    assert (t.last_call.model, t.last_call.tool_calls) == (PROFILE, CALLS[:1])


def test_a_rule_sees_a_tools_result(client):
    result = {"toolResult": {"toolUseId": "1", "content": [{"json": {"sky": "grey"}}]}}
    with llmtape.tape(script=[reply("Rain.", when="grey")]) as t:
        client.converse(modelId=NOVA, messages=[{"role": "user", "content": [result]}])
    assert t.last_call.text == "Rain."


def test_tokens_are_counted_for_either_input(client):
    body = json.dumps(MESSAGE | {"messages": [{"role": "user", "content": "x" * 80}]})
    inputs = [{"converse": {"messages": said("x" * 40)}}, {"invokeModel": {"body": body}}]
    with llmtape.tape(script=[]) as t:
        counts = [client.count_tokens(modelId=CLAUDE, input=each)["inputTokens"] for each in inputs]
    assert (counts, t.last_call.endpoint, t.cost) == ([10, 20], "count_tokens", 0)


@pytest.mark.parametrize("model", [CLAUDE, PROFILE])
def test_invoke_is_scripted_for_claude_with_bedrocks_counts(client, model):
    request = {"modelId": model, "body": json.dumps(MESSAGE)}
    with llmtape.tape(script=[reply("Hello.", usage=TokenUsage(7, 3), times=2)]) as t:
        whole = client.invoke_model(**request)
        assert json.load(whole["body"])["content"] == [{"type": "text", "text": "Hello."}]
        *_, last = client.invoke_model_with_response_stream(**request)["body"]
    assert whole["ResponseMetadata"]["HTTPHeaders"]["x-amzn-bedrock-input-token-count"] == "7"
    metrics = json.loads(last["chunk"]["bytes"])["amazon-bedrock-invocationMetrics"]
    assert metrics == {"inputTokenCount": 7, "outputTokenCount": 3}
    assert [call.text for call in t.calls] == ["Hello."] * 2


@pytest.mark.parametrize(
    ("model", "body"),
    [
        ("amazon.titan-embed-text-v2:0", {"inputText": "Hi"}),
        ("us.meta.llama3-3-70b-instruct-v1:0", MESSAGE),
        (PROFILE, {"messages": said("Hi")}),
        ("anthropic.claude-v2", {"prompt": "Human: Hi"}),
    ],
)
def test_invoke_is_refused_for_any_other_form_of_answer(client, provider, model, body):
    with (
        pytest.raises(TapeUnsupportedError, match="only for Claude's messages"),
        llmtape.tape(script=["Hello."]),
    ):
        client.invoke_model(modelId=model, body=json.dumps(body))
    assert not provider.requests
