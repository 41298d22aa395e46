"""What counts, and what is secret, for Bedrock, Ollama, Cohere and Voyage."""

import base64
import json
import re
from dataclasses import replace

import pytest

from llmtape._http.messages import SentRequest
from llmtape._request import echo
from llmtape._request.normalize import normalize
from llmtape._request.redact import Redactor
from llmtape._request.schemas import answer_schema, forced_tools, tool_schemas
from tests.cassette.samples import PNG, compact, delta, frame, framed, lines, wrapped
from tests.request.making import same, sent

RUNTIME = "https://bedrock-runtime.us-east-1.amazonaws.com"
CONVERSE = f"{RUNTIME}/model/m/converse"
ARN = "arn:aws:bedrock:{}:123456789012:application-inference-profile/p1"


def turns(id):
    use = {"toolUse": {"toolUseId": id, "name": "f", "input": {}}}
    result = {"toolResult": {"toolUseId": id, "content": [{"text": "ok"}]}}
    return {
        "messages": [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    }


@pytest.mark.parametrize("around", [dict, lambda body: {"input": {"converse": body}}])
def test_tool_use_ids_are_renamed(around):
    assert sent(around(turns("tooluse_a")), CONVERSE).body == around(turns("call_1"))


def test_what_clients_make_up_or_leave_empty_does_not_count():
    noise = {"clientRequestToken": "a", "system": [], "additionalModelRequestFields": {}}
    assert sent(turns("a") | noise | {"inferenceConfig": {}}, CONVERSE) == sent(
        turns("a"), CONVERSE
    )
    assert not same(sent({"system": [{"text": "a"}]}, CONVERSE), sent({}, CONVERSE))


@pytest.mark.parametrize(
    "urls",
    [
        [f"{RUNTIME}/model/{id}/invoke" for id in ("a.b-v1:0", "a.b-v1%3A0", "a.b-v1%3a0")],
        [
            f"{RUNTIME}/model/{ARN.format('us-east-1')}/converse",
            f"{RUNTIME}/model/{ARN.format('eu-west-1').replace('/', '%2F')}/converse",
            f"{RUNTIME}/model/{ARN.format('a').replace('/', '%2F').replace(':', '%3A')}/converse",
        ],
        [
            "https://bedrock-agent-runtime.eu-west-1.amazonaws.com/rerank",
            "https://vpce-0a-1b.bedrock-agent-runtime.us-east-1.vpce.amazonaws.com/rerank",
        ],
        ["https://api.cohere.com/v2/chat", "https://api.cohere.ai/v2/chat"],
        ["https://api.voyageai.com/v1/rerank", "https://ai.mongodb.com/v1/rerank"],
    ],
)
def test_spellings_of_one_address_are_equal(urls):
    assert len({sent(url=url).url for url in urls}) == 1


def test_the_region_of_an_arn_counts_only_in_what_is_said():
    assert same(*(sent({"config": {"modelArn": ARN.format(region)}}) for region in "ab"))
    assert not same(*(sent({"input": {"jobArn": ARN.format(region)}}) for region in "ab"))


def test_an_image_is_stored_as_its_digest():
    image = {"image": {"source": {"bytes": base64.b64encode(PNG).decode()}}}
    body = sent({"messages": [{"role": "user", "content": [image]}]}, CONVERSE).body
    assert body["messages"][0]["content"][0]["image"]["source"]["bytes"].startswith("<llmtape:")


def test_ollama_streams_unless_told_not_to():
    def ollama(**body):
        url = "http://localhost:11434/api/chat"
        return normalize(
            SentRequest("ollama", "POST", url, "/api/chat", {}, compact(body)), Redactor()
        )[0]

    assert same(ollama(model="m"), ollama(model="m", stream=True, tools=[], options={}))
    assert not same(ollama(model="m"), ollama(model="m", stream=False))


def schema(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}}


def converse_tool(value, choice):
    tools = [{"toolSpec": {"name": "f", "inputSchema": {"json": value}}}, {"cachePoint": {}}]
    return {"toolConfig": {"tools": tools, "toolChoice": choice}}


def cohere_tool(value):
    return {"tools": [{"function": {"name": "f", "parameters": value}}], "tool_choice": "REQUIRED"}


@pytest.mark.parametrize(
    "body",
    [
        lambda value: {"format": value},
        lambda value: {"response_format": {"type": "json_object", "json_schema": value}},
        lambda value: {
            "outputConfig": {
                "textFormat": {"structure": {"jsonSchema": {"schema": json.dumps(value)}}}
            }
        },
    ],
)
def test_the_answers_schema_is_found_and_its_order_counts(body):
    assert answer_schema(body(schema("a", "b"))).value == schema("a", "b")
    assert not same(sent(body(schema("a", "b"))), sent(body(schema("b", "a"))))


@pytest.mark.parametrize(
    ("body", "forced"),
    [
        (lambda value: converse_tool(value, {"any": {}}), ["f"]),
        (lambda value: converse_tool(value, {"tool": {"name": "f"}}), ["f"]),
        (lambda value: converse_tool(value, {"auto": {}}), []),
        (cohere_tool, ["f"]),
    ],
)
def test_the_order_in_a_tools_schema_counts_if_it_must_be_called(body, forced):
    one, other = body(schema("a", "b")), body(schema("b", "a"))
    assert {name: each.value for name, each in tool_schemas(one).items()} == {"f": schema("a", "b")}
    assert forced_tools(one) == forced
    assert same(sent(one), sent(other)) == (not forced)


@pytest.mark.parametrize(
    "key",
    [
        "IQoJb3Jp" + "Z2luX2Vj" + "Ab3/" * 50,
        "FwoGZXIv" + "YXdz" + "Ab3+" * 50,
        "pa-" + "Ab3_" * 10 + "xyz",
    ],
)
def test_session_tokens_and_voyages_keys_are_known_by_their_shape(key):
    assert sent({"prompt": f"Use {key} now"}).body == {"prompt": "Use [REDACTED] now"}


def test_what_signs_a_request_is_removed_where_it_is_repeated():
    id, token = "STUBACCESSKEYID12345", "a-session-token-of-no-shape"
    signature = f"AWS4-HMAC-SHA256 Credential={id}/20260101/us-east-1/bedrock, Signature=ab"
    headers = {"authorization": signature, "x-amz-security-token": token}
    assert sent({"a": f"{id} {token}"}, CONVERSE, headers).body == {"a": "[REDACTED] [REDACTED]"}


def test_credentials_that_come_late_are_removed_beside_the_requests_secrets():
    token = "a-session-token-of-no-shape"
    redactor = Redactor(["pin"]).knowing({"pin": "123456"}).with_secrets([token])
    stored = redactor.answer(framed(delta(f"{token} 123456")))
    assert stored == framed(delta("[REDACTED] [REDACTED:pin]"))


def as_lines(event):
    return lambda *pieces: lines(*(compact(event(piece)) + b"\n" for piece in pieces))


def as_frames(event):
    return lambda *pieces: framed(*map(event, pieces))


STREAMS = {
    "converse": as_frames(delta),
    "converse tool": as_frames(lambda p: frame("d", {"delta": {"toolUse": {"input": p}}})),
    "llama": as_frames(lambda p: wrapped({"generation": p}, p="abc")),
    "agent": as_frames(lambda p: wrapped(p.encode())),
    "knowledge base": as_frames(lambda p: frame("output", {"text": p})),
    "ollama chat": as_lines(lambda p: {"message": {"role": "assistant", "content": p}}),
    "ollama thinking": as_lines(lambda p: {"message": {"content": "", "thinking": p}}),
    "ollama generate": as_lines(lambda p: {"response": p}),
    "cohere": as_lines(lambda p: {"event_type": "text-generation", "text": p}),
    "cohere tool": as_lines(lambda p: {"tool_call_delta": {"index": 0, "parameters": p}}),
}


@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
def test_an_echo_is_swapped_across_chunks(stream):
    recorded, answer = {"«1:x»": "ab-12"}, stream("see ab", "-1", "2.")
    assert echo.echoed(answer, recorded) == recorded
    assert echo.swap(answer, recorded, {"«1:x»": "cd-345"}) == stream("see cd-345", "", ".")


@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
def test_a_secret_is_removed_across_chunks_and_comes_back(stream):
    stored = Redactor(["pin"]).knowing({"pin": "123456"}).answer(stream("is 123", "456."))
    assert stored == stream("is [REDACTED:pin]", ".")
    assert Redactor(["pin"]).knowing({"pin": "654321"}).restored(stored) == stream("is 654321", ".")


def test_a_secret_is_removed_from_the_sources_that_an_agent_cites():
    def citing(text):
        return framed(wrapped(b"See there.", attribution={"citations": [{"text": text}]}))

    assert Redactor().answer(citing("Use sk-" + "Ab1" * 9)) == citing("Use [REDACTED]")


def test_an_agents_session_follows_the_mask():
    def of_session(id):
        return replace(framed(wrapped(b"Hi")), headers={"x-amz-bedrock-agent-session-id": id})

    recorded = {"«1:x»": "run-1"}
    assert echo.echoed(of_session("run-1"), recorded) == recorded
    assert echo.swap(of_session("run-1"), recorded, {"«1:x»": "run-2"}) == of_session("run-2")


def test_a_pattern_removes_the_account_from_an_arn():
    arn, keys = ARN.format("us-east-1"), (re.compile(r"(?<=:)\d{12}(?=:)"),)
    headers = {"x-amzn-bedrock-guardrailidentifier": arn}
    request = sent({"modelArn": arn}, f"{RUNTIME}/model/{arn}/converse", headers, keys)
    assert (repr(request).count("[REDACTED]"), "123456789012" in repr(request)) == (3, False)
