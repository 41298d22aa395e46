"""Bedrock's calls through boto3 and aiobotocore: what is taped, and what the app gets."""

import asyncio
import contextvars
import io
import json
import sys
import time
from contextlib import closing, suppress

import pytest
from botocore.awsrequest import AWSResponse
from botocore.exceptions import (
    ClientError,
    ConnectionClosedError,
    EndpointConnectionError,
    EventStreamError,
    ReadTimeoutError,
)
from botocore.stub import Stubber

import llmtape
from tests.support import answers, bedrock, wire
from tests.support.aws import ASK, aws, opened, said, streamed  # noqa: F401
from tests.support.bedrock import MODEL
from tests.support.results import done, each, entered, every, until_error

# ruff: noqa: F811

AGENT = {"agentId": "A1", "agentAliasId": "B1", "sessionId": "talk", "inputText": "Rain?"}
THROTTLED = bedrock.frame("throttlingException", {"message": "Slow down."}, "exception")


@pytest.fixture
def twice(provider, set_mode):
    """Record `app()`, then replay it with the server stopped. Returns what both gave."""

    async def twice(app, **options):
        set_mode("record")
        async with llmtape.tape("app", **options):
            recorded = await app()
        provider.stop()
        set_mode("replay")
        async with llmtape.tape("app", **options) as tape:
            assert await app() == recorded
        assert {(call.provider, call.source) for call in tape.calls} == {("bedrock", "replayed")}
        return recorded

    return twice


@pytest.fixture
def sleeps(monkeypatch):
    """The seconds that botocore's retries have asked to sleep. None of them passes."""
    asked, real = [], asyncio.sleep

    def note(seconds):
        if seconds and "botocore" in sys._getframe(2).f_globals["__name__"]:
            asked.append(seconds)

    monkeypatch.setattr(time, "sleep", lambda seconds: note(seconds))
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: note(seconds) or real(0))
    return asked


async def failure_of(attempt):
    try:
        await attempt
    except Exception as error:
        return type(error), str(error)
    raise AssertionError("it did not fail")


async def plain(response):
    response = await done(response)
    del response["ResponseMetadata"]
    for name in {"stream", "completion", "body"} & response.keys():
        value = response[name]
        is_whole = hasattr(value, "read")
        response[name] = json.loads(await done(value.read())) if is_whole else await every(value)
    return response


OPERATIONS = {
    "converse": (ASK, lambda: bedrock.converse("Yes.")),
    "converse_stream": (ASK, lambda: bedrock.converse_stream("Ye", "s.")),
    "invoke_model": ({"modelId": MODEL, "body": "{}"}, lambda: wire.whole(answers.message("Yes."))),
    "invoke_model_with_response_stream": (
        {"modelId": MODEL, "body": b"{}"},
        lambda: bedrock.frames(*map(wire.aws_chunk, answers.message_events("Yes."))),
    ),
    "count_tokens": (
        {"modelId": MODEL, "input": {"converse": {"messages": ASK["messages"]}}},
        lambda: wire.whole({"inputTokens": 3}),
    ),
    "start_async_invoke": (
        {
            "modelId": MODEL,
            "modelInput": {},
            "outputDataConfig": {"s3OutputDataConfig": {"s3Uri": "s3://films/out"}},
        },
        lambda: wire.whole({"invocationArn": "job"}),
    ),
    "invoke_agent": (
        AGENT,
        lambda: bedrock.frames(
            bedrock.frame("chunk", {"bytes": "WWVzLg=="}),
            headers={
                "x-amz-bedrock-agent-session-id": "talk",
                "x-amzn-bedrock-agent-content-type": "application/json",
            },
        ),
    ),
    "retrieve": (
        {"knowledgeBaseId": "KB12345678", "retrievalQuery": {"text": "Rain?"}},
        lambda: wire.whole({"retrievalResults": [{"content": {"text": "Yes."}}]}),
    ),
}


@pytest.mark.parametrize("name", OPERATIONS)
async def test_a_taped_call_gives_what_an_untaped_one_gives(aws, provider, twice, name):
    arguments, response = OPERATIONS[name]
    is_agent = name in ("invoke_agent", "retrieve")
    client = await aws.client("bedrock-agent-runtime" if is_agent else "bedrock-runtime")
    provider.queue(response(), response())
    expected = await plain(getattr(client, name)(**arguments))
    assert await twice(lambda: plain(getattr(client, name)(**arguments))) == expected


async def test_the_call_log_has_the_arguments_the_text_and_the_usage(aws, provider):
    provider.queue(bedrock.converse_stream("Ye", "s."))
    async with llmtape.tape("app", mode="record") as tape:
        await streamed(await aws.client())
    [call] = tape.calls
    assert (call.kwargs, call.model, call.text) == (ASK, MODEL, "Yes.")
    assert call.usage.total_tokens == 18


async def test_a_body_may_be_a_file_and_an_answer_may_be_read_in_pieces(aws, provider, twice):
    client, picture = await aws.client(), bytes(range(256)) * 100

    async def app():
        sent = io.BytesIO(b'{"prompt": "rain"}')
        response = await done(client.invoke_model(modelId="stability.sd3", body=sent))
        if not aws.is_async:
            response["body"].set_socket_timeout(5)
        async with entered(response["body"]):
            return b"".join(await every(response["body"].iter_chunks(999)))

    provider.queue(wire.raw(picture, content_type="image/png"))
    assert await twice(app) == picture
    assert provider.requests[0].json == {"prompt": "rain"}


async def test_events_reach_the_app_while_the_server_holds_back_the_rest(aws, provider, twice):
    client, response = await aws.client(), bedrock.converse_stream("Ye", "s.")
    gate = wire.held(response, after=1)

    async def app():
        return [gate.set() or event async for event in each(opened(client))]

    provider.queue(response)
    assert len(await twice(app)) == 6


async def keeps_it(client, stream):
    return stream


async def drops_it(client, stream):
    return None


async def closes_it(client, stream):
    stream.close()


async def closes_the_client(client, stream):
    await done(client.close())


@pytest.mark.parametrize("leave", [keeps_it, drops_it, closes_it, closes_the_client])
async def test_a_stream_that_is_left_early_is_saved_whole(aws, provider, set_mode, leave):
    async def app(client):
        stream = await opened(client)
        await anext(each(stream))
        gate.set()
        return await leave(client, stream)

    response = bedrock.converse_stream("Ye", "s.")
    gate = wire.held(response, after=1)
    provider.queue(response)
    async with llmtape.tape("app", mode="record"):
        _kept = await app(await aws.client())
    provider.stop()
    set_mode("replay")
    async with llmtape.tape("app"):
        assert await streamed(await aws.client()) == "Yes."


async def test_an_error_frame_is_saved_when_the_taped_function_returns(
    aws, provider, set_mode, cassettes
):
    client, response = await aws.client(), bedrock.converse_stream("Ye", "s.")
    response.pieces[2:] = [THROTTLED[:70], THROTTLED[70:]]
    provider.queue(response)

    @llmtape.tape("app", record_errors=True)
    async def app():
        *events, error = await until_error(opened(client))
        return len(events), error  # whose traceback keeps the stream alive

    outcomes = []
    for mode in ("record", "replay"):
        set_mode(mode)
        outcomes.append(await app())
        assert len(cassettes()) == 1
    assert [(count, type(error)) for count, error in outcomes] == [(2, EventStreamError)] * 2
    assert outcomes[1][1].response["Error"]["Code"] == "throttlingException"
    assert len(provider.requests) == 1


async def test_a_throttled_stream_is_not_saved_unless_errors_are(aws, provider, cassettes):
    provider.queue(bedrock.frames(THROTTLED))
    async with llmtape.tape("app", mode="record"):
        with pytest.raises(EventStreamError, match="Slow down"):
            await streamed(await aws.client())
    assert cassettes() == []


async def test_a_cut_stream_fails_as_it_does_without_a_tape(aws, provider, twice):
    async def app():
        with closing(await opened(client)) as stream:
            return type((await until_error(stream))[-1])

    client, response = await aws.client(), bedrock.converse_stream("Ye", "s.")
    response.pieces[2:] = [wire.DROP]
    provider.queue(response, response)
    expected = await app()
    assert await twice(app, record_errors=True) == expected


CHUNK = bedrock.frame("chunk", {"bytes": "WWVzLg=="})
CUT_AGENTS = {
    "dropped between two events": [CHUNK, wire.DROP],
    "ended inside an event": [CHUNK, CHUNK[:-9]],
    "ended by an error": [CHUNK, THROTTLED],
    "ended before any text": [bedrock.frame("trace", {"sessionId": "talk"})],
}


@pytest.mark.parametrize("how", CUT_AGENTS)
async def test_an_agents_cut_stream_is_not_saved(aws, provider, cassettes, how):
    """No event marks its end, so HTTP and the frames' lengths are all that can tell."""
    client = await aws.client("bedrock-agent-runtime")
    provider.queue(bedrock.frames(*CUT_AGENTS[how]))
    async with llmtape.tape("app", mode="record"):
        stream = (await done(client.invoke_agent(**AGENT)))["completion"]
        with closing(stream), suppress(Exception):
            await every(stream)
    assert (len(provider.requests), cassettes()) == (1, [])


async def test_nor_is_one_that_is_shorter_than_its_length(aws, provider, cassettes, monkeypatch):
    head = f"content-type: application/vnd.amazon.eventstream\r\ncontent-length: {2 * len(CHUNK)}"
    half = f"HTTP/1.1 200 OK\r\n{head}\r\n\r\n".encode() + CHUNK
    monkeypatch.setattr(provider.RequestHandlerClass, "_send", lambda it, _: it.wfile.write(half))
    provider.queue(None)
    client = await aws.client("bedrock-agent-runtime")
    async with llmtape.tape("app", mode="record"):
        with closing((await done(client.invoke_agent(**AGENT)))["completion"]) as stream:
            assert isinstance((await until_error(stream))[-1], Exception)
    assert cassettes() == []


@pytest.mark.parametrize("name", ["converse", "invoke_model"])
async def test_a_cut_body_is_not_saved_as_a_whole_one(aws, provider, twice, cassettes, name):
    async def app():
        return (await failure_of(call()))[0]

    async def call():
        response = await done(getattr(client, name)(**OPERATIONS[name][0]))
        with closing(response["body"]) as body:
            await done(body.read())

    client = await aws.client()
    provider.queue(*(wire.raw('{"a', wire.DROP, content_type="application/json") for _ in "123"))
    expected = await app()
    async with llmtape.tape("app", mode="record"):
        assert await app() is expected
    assert cassettes() == []
    assert await twice(app, record_errors=True) is expected


async def test_a_rejection_replays_as_the_clients_own_class(aws, provider, twice):
    client = await aws.client()
    provider.queue(bedrock.failure(400, "ValidationException", "Too long."))
    kind, message = await twice(lambda: failure_of(said(client)))
    assert kind is client.exceptions.ValidationException
    assert message.endswith("Too long.")


async def test_a_lost_connection_replays_as_the_same_error(aws, provider, twice):
    client = await aws.client()
    provider.queue(wire.hang_up())
    kind, _ = await twice(lambda: failure_of(said(client)), record_errors=True)
    assert kind is ConnectionClosedError


@pytest.mark.parametrize("mode", ["legacy", "standard"])
async def test_only_live_retries_sleep(aws, provider, twice, sleeps, mode):
    client = await aws.client(retries={"mode": mode, "total_max_attempts": 2})
    provider.queue(bedrock.failure(429, "ThrottlingException"), bedrock.converse("Yes."))
    assert await twice(lambda: said(client), record_errors=True) == "Yes."
    assert len(sleeps) == 1


async def test_a_miss_reaches_the_app_as_it_is_after_one_attempt(aws, provider):
    client, attempts = await aws.client(retries={"mode": "legacy"}), []
    client.meta.events.register("before-send", lambda **_: attempts.append(1))
    with pytest.raises(llmtape.CassetteNotFoundError):
        async with llmtape.tape("app", mode="replay"):
            await said(client)
    assert (attempts, provider.requests) == ([1], [])


async def test_a_script_answers_whole_and_streamed(aws, provider):
    async with llmtape.tape(script=["Yes.", "No, not today."]):
        client = await aws.client(keys={})
        assert [await said(client), await streamed(client)] == ["Yes.", "No, not today."]
    assert provider.requests == []


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("rate_limit", "ThrottlingException"),
        ("invalid_request", "ValidationException"),
        ("timeout", ReadTimeoutError),
        ("connection", EndpointConnectionError),
    ],
)
async def test_a_scripted_error_is_the_clients_own_and_is_not_retried(aws, kind, expected):
    client = await aws.client(retries={"mode": "standard"})
    error = getattr(client.exceptions, expected) if isinstance(expected, str) else expected
    async with llmtape.tape(script=[llmtape.error(kind), "Yes."]):
        with pytest.raises(error):
            await said(client)
        assert await said(client) == "Yes."


@pytest.mark.parametrize("mode", ["legacy", "standard", "adaptive"])
async def test_scripted_retries_take_the_next_reply_at_once(aws, sleeps, monkeypatch, mode):
    for bucket in ("botocore.retries.bucket.", "aiobotocore.retries.bucket.Async"):
        monkeypatch.setattr(f"{bucket}TokenBucket._acquire", lambda *_, **__: pytest.fail("waits"))
    client = await aws.client(retries={"mode": mode})
    errors = [llmtape.error(kind, retry=True) for kind in ("rate_limit", "timeout")]
    async with llmtape.tape(script=[*errors, "Yes."]):
        assert await said(client) == "Yes."
    assert sleeps == []


async def test_other_services_go_out_and_are_not_logged(aws, provider):
    provider.queue(wire.whole({"modelSummaries": []}))
    async with llmtape.tape("app", mode="replay") as tape:
        client = await aws.client("bedrock")
        assert (await done(client.list_foundation_models()))["modelSummaries"] == []
    assert bedrock.is_signed(provider.requests[0])
    assert tape.calls == []


async def test_a_stubber_keeps_answering(aws):
    client = await aws.client()
    async with llmtape.tape("app", mode="replay") as tape:
        with Stubber(client) as stubber, pytest.raises(ClientError, match="Stubbed"):
            stubber.add_client_error("converse", "Stubbed")
            await said(client)
    assert tape.calls == []


@pytest.mark.parametrize("aws", ["botocore"], indirect=True)
async def test_a_handler_that_answers_before_sending_keeps_answering(aws):
    class Raw:
        def stream(self):
            yield json.dumps({"stopReason": "handled"}).encode()

    client = await aws.client()
    client.meta.events.register("before-send", lambda **_: AWSResponse("", 200, {}, Raw()))
    async with llmtape.tape("app", mode="replay"):
        assert client.converse(**ASK)["stopReason"] == "handled"


async def test_a_bidirectional_stream_is_refused_offline(aws, provider):
    """botocore describes this operation, but gives the client no method for it."""
    client, name = await aws.client(), "InvokeModelWithBidirectionalStream"
    client.meta.events.register("before-call", lambda params, **_: params.update(body=b""))
    with pytest.raises(llmtape.TapeUnsupportedError, match="bidirectional"):
        async with llmtape.tape("app", mode="replay"):
            await done(client._make_api_call(name, {"modelId": MODEL, "body": {}}))
    assert provider.requests == []


@pytest.mark.parametrize("aws", ["aiobotocore"], indirect=True)
async def test_aiobotocore_on_httpx_is_taped_once(aws, provider, twice, cassettes):
    from aiobotocore.httpxsession import HttpxSession

    client = await aws.client(http_session_cls=HttpxSession)
    provider.queue(wire.whole(answers.message("Yes.")))
    answer = await twice(lambda: plain(client.invoke_model(modelId=MODEL, body="{}")))
    assert answer["body"] == answers.message("Yes.")
    assert len(cassettes()) == 1


async def test_a_call_outside_every_tape_is_refused_if_an_open_tape_says_so(aws, provider):
    client = await aws.client()
    before = contextvars.copy_context()
    async with llmtape.tape(script=[], untaped="refuse"):
        with pytest.raises(llmtape.TapeUnsupportedError, match="outside any tape"):
            await before.run(asyncio.ensure_future, said(client))
    assert provider.requests == []


def test_the_bidirectional_stream_of_aws_own_sdk_is_refused_offline(project):
    """That package needs a newer Python than llmtape does, so a sketch of it stands in."""
    sketch = """
        class Client:
            async def invoke_model_with_bidirectional_stream(self, input):
                print("went out")
        """
    project.write("aws_sdk_bedrock_runtime/client.py", sketch)
    source = """
        import asyncio, llmtape
        from types import SimpleNamespace
        from aws_sdk_bedrock_runtime.client import Client

        for mode in "replay", "record":
            try:
                with llmtape.tape("app", mode=mode):
                    given = SimpleNamespace(model_id="sonic")
                    asyncio.run(Client().invoke_model_with_bidirectional_stream(given))
            except llmtape.TapeUnsupportedError as error:
                print(error)
        """
    refusal, recording = project.run(source).stdout.splitlines()
    assert refusal.startswith("A bidirectional Bedrock stream can't be replayed")
    assert recording == "went out"


async def test_an_image_does_not_answer_a_call_that_asks_for_json(aws, provider, set_mode):
    async def draw(accept):
        with llmtape.tape("a"):
            call = client.invoke_model(modelId="stability.sd", body="{}", accept=accept)
            return await done((await done(call))["body"].read())

    client = await aws.client()
    provider.queue(wire.raw(b"\x89PNG", content_type="image/png"))
    for mode in ("record", "replay"):
        set_mode(mode)
        assert await draw("image/png") == b"\x89PNG"
    with pytest.raises(llmtape.CassetteNotFoundError, match="accept"):
        await draw("application/json")


@pytest.mark.parametrize("choice", ["TargetModel", "TargetVariant", "InferenceComponentName"])
async def test_sagemakers_choice_of_a_model_counts(choice, aws, provider, set_mode):
    async def ask(model):
        with llmtape.tape("a", endpoints="provider.test"):
            call = client.invoke_endpoint(EndpointName="e", Body="{}", **{choice: model})
            return json.loads(await done((await done(call))["Body"].read()))

    client = await aws.client("sagemaker-runtime")
    provider.queue(wire.whole({"by": "a"}), wire.whole({"by": "b"}))
    for mode in ("record-missing", "replay"):
        set_mode(mode)
        assert [await ask("a"), await ask("b")] == [{"by": "a"}, {"by": "b"}]


@pytest.mark.parametrize("aws", ["botocore"], indirect=True)
async def test_the_raw_body_reads_as_that_of_urllib3(aws, provider, twice):
    client = await aws.client()

    async def app():
        with client.invoke_model(modelId="stability.sd3", body=b"{}")["body"] as raw:
            start = raw.read(amt=4)
        return start, raw.read()

    provider.queue(wire.raw(b"a picture", content_type="image/png"))
    assert await twice(app) == (b"a pi", b"")
