"""Rules, masks and `import` for calls that boto3 makes."""

import json
import uuid

import anthropic
import boto3
import pytest
import yaml

import llmtape
from llmtape._cassette import cassette_file, side_files
from llmtape._cli.main import main
from tests.cassette.samples import delta, frame, framed
from tests.support import answers as made_up
from tests.support import wire
from tests.support.calls import ask

MODEL = "anthropic.claude-test-v1:0"


@pytest.fixture
def bedrock(provider):
    keys = {"aws_access_key_id": "stub", "aws_secret_access_key": "stub"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=provider.url, **keys)
    yield client
    client.close()


def said(*pieces):
    stop = frame("messageStop", {"stopReason": "end_turn"})
    return framed(*map(delta, pieces), stop, frame("metadata", {"usage": {}}))


def queue(provider, *pieces):
    answer = said(*pieces)
    provider.queue(wire.raw(answer.content, content_type=answer.media_type))


def messages(text):
    return [{"role": "user", "content": [{"text": text}]}]


def converse(bedrock, text="Hi"):
    events = bedrock.converse_stream(modelId=MODEL, messages=messages(text))["stream"]
    return "".join(
        e["contentBlockDelta"]["delta"]["text"] for e in events if "contentBlockDelta" in e
    )


def lower_case(body):
    body["model"] = body["model"].lower()
    return body


def test_a_normalize_that_fails_reaches_the_app_and_matches_no_stored_request(
    bedrock, clients, provider, set_mode
):
    client = clients.make("openai")
    queue(provider, "Hel", "lo")
    set_mode("record")
    with llmtape.tape("both"):
        _, recorded = converse(bedrock), ask(client, model="GPT-test")
    set_mode("replay")
    with pytest.raises(KeyError, match="model"), llmtape.tape("both", normalize=lower_case):
        converse(bedrock)
    with llmtape.tape("both", normalize=lower_case):
        assert ask(client) == recorded
    # The stored Converse request is also read when another call misses.
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape("both", normalize=lower_case):
        ask(client, user="another")


def test_a_stream_in_a_side_file_takes_a_second_answer_under_a_mask(
    bedrock, provider, set_mode, cassettes
):
    def run(mode, calls):
        set_mode(mode)
        with llmtape.tape("orders", mask=["uuid"]):
            return [converse(bedrock, order) for _ in range(calls)]

    order = str(uuid.uuid4())
    queue(provider, order[:9], order[9:])
    run("record", 1)
    cassette = cassette_file.read(*cassettes())
    frames = said(order[:9], order[9:])
    name = side_files.name_for(frames.content)
    cassette.responses[0] = {"headers": frames.headers, "file": name}
    cassette_file.write(cassette, {name: frames.content})

    order = str(uuid.uuid4())
    queue(provider, "Again")
    assert run("record-missing", 2) == [order, "Again"]
    order = str(uuid.uuid4())
    assert run("replay", 2) == [order, "Again"]


def test_boto3s_recording_serves_anthropics_client(bedrock, provider, set_mode):
    body = {"max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
    provider.queue(wire.whole(made_up.message("Hello")))
    set_mode("record")
    with llmtape.tape("shared"):
        bedrock.invoke_model(modelId=MODEL, body=json.dumps(body))["body"].read()
    set_mode("replay")
    with (
        llmtape.tape("shared"),
        anthropic.AnthropicBedrock(aws_region="eu-west-1", base_url=provider.url) as client,
    ):
        assert client.messages.create(model=MODEL, **body).content[0].text == "Hello"


def test_a_stream_that_vcrpy_recorded_is_imported(bedrock, provider, set_mode, tmp_path, cassettes):
    token, answer = "a-session-token-of-no-shape", said("Hel", "lo")
    request = {
        "method": "POST",
        "uri": f"{provider.url}/model/{MODEL.replace(':', '%3A')}/converse-stream",
        "body": json.dumps({"messages": messages("Hi")}),
        "headers": {"User-Agent": [b"Boto3/1 " * 20], "X-Amz-Security-Token": [token.encode()]},
    }
    response = {
        "status": {"code": 200},
        "headers": {"Content-Type": [answer.media_type], "x-amzn-RequestId": [token]},
        "body": {"string": answer.content},
    }
    old = tmp_path / "old.yaml"
    old.write_text(yaml.dump({"interactions": [{"request": request, "response": response}]}))
    main(["import", str(old), "--name", "old"], standalone_mode=False)
    (stored,) = (path.read_text() for path in cassettes())
    assert "text: Hello" in stored
    assert token not in stored
    set_mode("replay")
    with llmtape.tape("old"):
        assert converse(bedrock) == "Hello"
