"""Each fault as the SDKs meet it, for each API that scripts can answer."""

import contextlib
import json

import httpx
import ollama
import pytest

import llmtape
from llmtape._providers.call import parsed
from llmtape._providers.endings import ending_of
from tests.script.conftest import api, is_async, streamed, talk  # noqa: F401
from tests.script.talks import NOVA, bedrock_client, said
from tests.support import answers, wire
from tests.support.calls import ask, send

TEXT = "One two three four five six"
JSON = '{"city": "Oslo", "days": 3}'
CALL = llmtape.tool_call("weather", city="Oslo", days=3)
HI = [{"role": "user", "content": "Hi"}]
CLAUDE = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, "messages": HI}


def read_all(answer):
    return list(answer) if hasattr(answer, "__next__") else answer


def converse(url, stream):
    with contextlib.closing(bedrock_client(url)) as client:
        if stream:
            return list(client.converse_stream(modelId=NOVA, messages=said("Hi"))["stream"])
        return client.converse(modelId=NOVA, messages=said("Hi"))


def invoke(url, stream):
    request = {"modelId": "anthropic.claude-3-haiku-20240307-v1:0", "body": json.dumps(CLAUDE)}
    with contextlib.closing(bedrock_client(url)) as client:
        if stream:
            return list(client.invoke_model_with_response_stream(**request)["body"])
        return client.invoke_model(**request)["body"].read()


def cohere(version, **body):
    def post(url, stream):  # Its package is tested in compat.
        url = f"https://api.cohere.com/{version}/chat"
        return httpx.post(url, json={"model": "m", "stream": stream, **body}).raise_for_status()

    return post


def with_ollama(method, question):
    def call(url, stream):
        client = ollama.Client(url)
        with client._client:
            return read_all(getattr(client, method)("m", question, stream=stream))

    return call


OTHERS = {
    "converse": converse,
    "invoke": invoke,
    "cohere v1": cohere("v1", message="Hi"),
    "cohere v2": cohere("v2", messages=HI),
    "ollama chat": with_ollama("chat", HI),
    "ollama generate": with_ollama("generate", "Hi"),
}


@pytest.fixture(params=["openai", "responses", "anthropic", "gemini", *OTHERS])
def met(request, clients, provider, streamed):  # noqa: F811
    """`met(fault, reply)` gives the call that got the fault, and what the client raised."""

    def call():
        if request.param in OTHERS:
            return OTHERS[request.param](provider.url, streamed)
        if request.param == "responses":
            return read_all(clients.openai().responses.create(model="m", input="", stream=streamed))
        return read_all(send(clients.make(request.param), stream=streamed))

    def met(fault, reply=TEXT):
        override = {1: llmtape.error(fault)}
        with llmtape.tape(script=lambda call: reply, override=override) as t:
            try:
                call()
            except Exception as error:
                t.misses.clear()
                return t.calls and t.calls[0], error
        return t.calls[0], None

    met.api = request.param
    yield met
    assert provider.requests == []


def test_an_outage_is_the_providers_own_error_at_each_attempt(met):
    call, error = met("outage")
    assert call.outcome == "server"
    assert error and not isinstance(error, llmtape.LLMTapeError)


def test_a_cut_drops_the_connection_half_way(met, streamed):  # noqa: F811
    call, error = met("cut")
    assert call.outcome == "connection" and parsed(call).answer.status == 200
    assert call.text == ("One two three four" if streamed else "")
    # botocore tries a whole answer again by itself.
    assert error or (met.api == "converse" and not streamed)


@pytest.mark.parametrize(
    ("fault", "reply", "text", "ending"),
    [
        ("length", TEXT, "One two three ", "cut-off"),
        ("refusal", TEXT, "", "refusal"),
        ("empty", TEXT, "", None),
        ("broken_json", JSON, '{"city": "Oslo', None),
    ],
)
def test_a_spoiled_answer_ends_as_the_provider_ends_it(met, fault, reply, text, ending):
    call, error = met(fault, reply)
    if ending == "refusal" and met.api.startswith(("ollama", "cohere v2")):
        ending = None  # These have no word for it.
    assert (error, call.text, ending_of(parsed(call))[0]) == (None, text, ending)


def test_a_tool_call_is_cut_in_the_way_that_its_api_can(met, streamed):  # noqa: F811
    if met.api == "ollama generate":
        pytest.skip("It has no tools.")
    as_text = met.api in ("openai", "responses", "cohere v2")
    as_text |= streamed and met.api in ("anthropic", "converse", "invoke")
    arguments = [each.arguments for each in met("length", CALL)[0].tool_calls]
    if met.api in ("gemini", "ollama chat"):
        assert arguments == []
    else:
        assert arguments == ['{"city": "Oslo' if as_text else {"city": "Oslo"}]
    call, error = met("broken_json", CALL)
    if as_text:
        assert call.tool_calls[0].arguments == '{"city": "Oslo'
    else:
        assert "does not fit" in str(error)


async def test_each_sdk_goes_through_the_whole_sweep(api, clients, streamed, is_async):  # noqa: F811
    @llmtape.tape(script=[TEXT])
    async def run():
        return (await api(clients, streamed, is_async).ask()).text

    rows = await llmtape.sweep(run)
    assert [row.fault for row in rows if row.outcome == "raised"][:3] == [
        "rate_limit",
        "outage",
        "timeout",
    ]
    assert rows[4].detail.endswith("it gave 'One two three '")
    assert len(rows) == 7


@pytest.mark.parametrize("fault", ["cut", "length", "refusal", "empty"])
def test_a_fault_leaves_the_recorded_answer_for_a_retry(clients, recording, replaying, fault):
    with recording():
        whole = ask(clients.openai())
    with replaying(override={1: llmtape.error(fault)}):
        with contextlib.suppress(Exception):
            assert ask(clients.openai()) != whole
        assert ask(clients.openai()) == whole


def test_an_outage_holds_for_its_own_request_alone(clients):
    with llmtape.tape(script=["b"], override={1: llmtape.error("outage")}) as t:
        for prompt in "aba":
            with contextlib.suppress(Exception):
                ask(clients.openai(), prompt)
    assert [call.outcome for call in t.calls] == ["server", "success", "server"]


def test_a_call_of_an_unknown_api_gets_the_faults_that_any_can(provider, recording):
    def run():
        return httpx.post(f"{provider.url}/draw").raise_for_status().json()

    provider.queue(wire.whole(answers.chat("x")))
    with recording(endpoints=["localhost"]):
        run()
    rows = llmtape.sweep(llmtape.tape("chat", endpoints=["localhost"])(run))
    assert [row.detail.split()[0] for row in rows] == [
        *["HTTPStatusError"] * 2,
        "ReadTimeout",
        "RemoteProtocolError",
    ]


def test_a_key_can_name_one_call_of_a_tool_or_a_service():
    track = llmtape.tool(lambda: "real", name="track")
    override = {"track#2": "late", "GET /a#2": "second", "GET /*": "any"}
    with llmtape.tape(script=[], override=override):
        assert [track() for _ in "123"] == ["real", "late", "real"]
        assert [httpx.get("http://a.test/a").text for _ in "123"] == ["any", "second", "any"]


def test_a_script_cannot_reply_with_a_fault(clients):
    tape = llmtape.tape(script=[llmtape.error("length")])
    with pytest.raises(llmtape.ScriptError, match="`override`"), tape:
        ask(clients.openai())
