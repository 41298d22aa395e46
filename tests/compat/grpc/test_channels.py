"""gRPC with no SDK: a team's own API in `endpoints`, and calls that are for no model."""

import asyncio
import contextlib
from pathlib import Path

import grpc
import pytest
from google.protobuf.any_pb2 import Any
from google.protobuf.wrappers_pb2 import BytesValue, StringValue
from xai_sdk.proto import tokenize_pb2
from xai_sdk.proto.v6.files_pb2 import FileContentChunk

import llmtape
from llmtape._adapters.guard import network
from llmtape._errors import NetworkBlockedError
from tests.compat.grpc.server import Fail
from tests.support.results import done, entered, every

Text = tokenize_pb2.TokenizeTextRequest
HI, HO = Text(text="Hi"), Text(text="Ho")


def method(channel, kind="unary_unary", answer=Text):
    return getattr(channel, kind)("/team.Llm/Ask", Text.SerializeToString, answer.FromString)


@pytest.fixture
def connect(server, is_async):
    return lambda: entered((grpc.aio if is_async else grpc).insecure_channel(server.address))


@pytest.mark.parametrize("scheme", ["", "dns:///", "dns:"])
async def test_a_listed_api_replays_with_its_metadata(server, is_async, round_trip, scheme):
    async def app():
        if is_async:
            async with grpc.aio.insecure_channel(scheme + server.address) as channel:
                call = method(channel)(HI)
                return await call, dict(tuple(await call.initial_metadata())), await call.code()
        with grpc.insecure_channel(scheme + server.address) as channel:
            answer, call = method(channel).with_call(request=HI)
            return answer, dict(call.initial_metadata()), call.code()

    seen, _ = await round_trip(app, HO, endpoints=[f"{server.address}/team.Llm"])
    assert seen == (HO, {"x-request-id": "req-7"}, grpc.StatusCode.OK)


async def test_a_future_replays(server, round_trip):
    async def app():
        with grpc.insecure_channel(server.address) as channel:
            good = method(channel).future(HI).result()
            return good, method(channel).future(HO).exception().code()

    seen, _ = await round_trip(app, HO, Fail("NOT_FOUND"), endpoints=server.address)
    assert seen == (HO, grpc.StatusCode.NOT_FOUND)


@pytest.mark.parametrize("kind", ["unary_unary", "unary_stream"])
async def test_an_error_has_grpcs_class_and_its_trailers(server, connect, round_trip, kind):
    classes = []

    async def app():
        async with connect() as channel:
            with pytest.raises(grpc.RpcError) as caught:
                call = method(channel, kind)(HI)
                await (every(call) if kind == "unary_stream" else done(call))
        classes.append(type(caught.value))
        return dict(tuple(caught.value.trailing_metadata()))

    trailers = {"why": "100% wrong", "trace-bin": b"\xff%41\x00"}
    failure = Fail("NOT_FOUND", trailers=tuple(trailers.items()))
    assert (await round_trip(app, failure, endpoints=server.address))[0] == trailers
    assert issubclass(classes[1], classes[0]) and classes[2] is classes[1]


async def test_a_cancelled_stream_is_saved_whole(server, connect, recording, replaying, is_async):
    server.queue([HI, HO, HI])
    async with recording(endpoints=server.address), connect() as channel:
        call = method(channel, "unary_stream")(HI)
        assert (await call.read() if is_async else next(call)) == HI
        assert (call.cancel(), call.cancelled(), call.done()) == (True, True, True)
        assert await done(call.code()) is grpc.StatusCode.CANCELLED
    with replaying(endpoints=server.address):
        async with connect() as channel:
            assert await every(method(channel, "unary_stream")(HI)) == [HI, HO, HI]


def test_an_unknown_apis_stream_is_not_saved_without_its_status(server, set_mode, cassettes):
    @llmtape.tape(endpoints=server.address)
    def start():
        return method(grpc.aio.insecure_channel(server.address), "unary_stream")(HI)

    async def app():
        return await start().read()

    server.queue([HI, HO, Fail("UNAVAILABLE")])
    set_mode("record")
    assert (asyncio.run(app()), cassettes()) == (HI, [])


class Shouting(grpc.UnaryUnaryClientInterceptor):
    def __init__(self):
        self.codes = []

    def intercept_unary_unary(self, send, details, request):
        call = send(details, Text(text=request.text.upper()))
        self.codes.append(call.code().name)
        return call


class ShoutingAsync(grpc.aio.UnaryUnaryClientInterceptor):
    def __init__(self):
        self.codes = []

    async def intercept_unary_unary(self, send, details, request):
        call = await send(details, Text(text=request.text.upper()))
        self.codes.append((await call.code()).name)
        return call


async def test_the_apps_interceptors_run_around_the_tape(server, is_async, round_trip):
    async def app():
        if is_async:
            own = ShoutingAsync()
            channel = grpc.aio.insecure_channel(server.address, interceptors=[own])
        else:
            own = Shouting()
            channel = grpc.intercept_channel(grpc.insecure_channel(server.address), own)
        async with entered(channel):
            for request in (HI, HO):
                with contextlib.suppress(grpc.RpcError):
                    await done(method(channel)(request))
        return own.codes

    codes, calls = await round_trip(app, HO, Fail("NOT_FOUND"), endpoints=server.address)
    assert codes == ["OK", "NOT_FOUND"]
    assert [call.request for call in calls] == [{"text": "HI"}, {"text": "HO"}]


async def test_a_calls_credentials_stay_off_the_disk(server, is_async, recording, saved):
    token = "a-made-up-token-0123456789"
    secure = (grpc.aio if is_async else grpc).secure_channel
    server.queue(Text(text=f"You sent {token}"))
    with recording(endpoints=server.address):
        async with entered(secure(server.address, grpc.local_channel_credentials())) as channel:
            await done(method(channel)(HI, credentials=grpc.access_token_call_credentials(token)))
    assert b"You sent [REDACTED]" in b"".join(saved().values())


@pytest.mark.parametrize("kind", ["unary_unary", "unary_stream", "stream_unary", "stream_stream"])
async def test_bytes_that_are_no_protobuf_are_refused(server, connect, kind):
    async with connect() as channel:
        ask = getattr(channel, kind)("/Llm/Ask")
        with (
            pytest.raises(llmtape.TapeUnsupportedError, match="can't be replayed"),
            llmtape.tape(endpoints=server.address),
        ):
            ask(b"Hi" if kind.startswith("unary") else iter([b"Hi"]))
    assert server.got == []


async def test_a_service_is_refused(server, connect):
    with pytest.raises(llmtape.TapeUnsupportedError, match="service's gRPC"):
        async with llmtape.tape(services=server.address), connect() as channel:
            await done(method(channel)(HI))
    assert server.got == []


@pytest.mark.parametrize("services", [[], ["*"]])
async def test_a_call_for_no_model_is_left_alone(server, connect, services):
    server.queue(HO)
    async with llmtape.tape(services=services) as tape, connect() as channel:
        assert await done(method(channel)(HI)) == HO
    assert tape.calls == tape.service_calls == []


async def test_an_answer_with_no_json_form_is_refused(server, connect, recording, cassettes):
    server.queue(Any(type_url="a/no.Such", value=b"\x08\x01"))
    with pytest.raises(llmtape.TapeUnsupportedError, match="can't be written as JSON"):
        async with recording(endpoints=server.address), connect() as channel:
            await done(method(channel, answer=Any)(HI))
    assert cassettes() == []


async def test_protobufs_own_types_replay(server, connect, round_trip):
    async def app():
        async with connect() as channel:
            return await done(method(channel, answer=StringValue)(HI))

    await round_trip(app, StringValue(value="Ho"), endpoints=server.address)


@pytest.mark.parametrize(
    "data",
    [b"key=%s\n", b"\xff\x00%s\xfe", "süß ".encode() * 9000 + b"%s"],
    ids=["text", "binary", "long"],
)
@pytest.mark.parametrize("kind", ["field", "wrapper"])
async def test_a_secret_in_bytes_is_removed(
    server, recording, replaying, saved, monkeypatch, data, kind
):
    def message(data):
        return FileContentChunk(data=data) if kind == "field" else BytesValue(value=data)

    def ask(data):
        with grpc.insecure_channel(server.address) as channel:
            cls = type(message(b""))
            call = channel.unary_unary("/team.Llm/Ask", cls.SerializeToString, cls.FromString)
            return call(message(data))

    secret = b"correct-horse-battery-staple"
    monkeypatch.setenv("SHOP_TOKEN", secret.decode())
    server.queue(message(data % secret))
    with recording(endpoints=server.address):
        assert ask(data % secret) == message(data % secret)
    assert not any(b"horse" in file for file in saved().values())
    with replaying(endpoints=server.address):
        # As in any answer, a secret that the stored request had is put back.
        assert ask(data % secret) == message(data % (secret if len(data) < 99 else b"[REDACTED]"))


def test_the_golden_file_of_bytes_as_text_replays(server, monkeypatch):
    monkeypatch.setenv("LLMTAPE_CASSETTE_DIR", str(Path(__file__).parent / "golden_bytes"))
    with (
        llmtape.tape("bytes", endpoints=server.address),
        grpc.insecure_channel(server.address) as channel,
    ):
        ask = channel.unary_unary(
            "/team.Llm/Ask", FileContentChunk.SerializeToString, FileContentChunk.FromString
        )
        answer = ask(FileContentChunk(data="a-word-of-some-length süß".encode()))
    assert answer.data == b"\xff\x00another-word-of-some-length\n"


@pytest.mark.parametrize("is_listed", [True, False])
async def test_an_airtight_guard_stops_a_call_before_grpc_connects(
    server, connect, recording, is_listed
):
    """gRPC connects in C, unseen. This guard allows no host, so loopback stands for any other."""
    guard = network.Guard([], "{host} was refused.", is_airtight=True)
    with pytest.raises(NetworkBlockedError, match="localhost"), network._standing(guard):
        async with recording(endpoints=[server.address] * is_listed), connect() as channel:
            await done(method(channel)(HI))
    assert server.got == []


def test_no_grpc_package_is_imported_for_other_apps(project):
    source = """
import sys, llmtape, openai
with llmtape.tape(script=["Hi"]):
    openai.OpenAI().responses.create(model="m", input="Hi")
print([m for m in sys.modules if m.startswith(("grpc", "xai_sdk", "google.protobuf", "vertexai"))])
"""
    assert project.run(source).stdout == "[]\n"
