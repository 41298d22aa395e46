"""gRPC can't be taped."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import llmtape


@pytest.fixture
def server():
    """Its address, and the requests that it got."""
    got = []
    echo = grpc.unary_unary_rpc_method_handler(lambda request, _: got.append(request) or request)
    with ThreadPoolExecutor(1) as pool:
        running = grpc.server(pool, [grpc.method_handlers_generic_handler("Llm", {"Ask": echo})])
        port = running.add_insecure_port("127.0.0.1:0")
        running.start()
        yield f"127.0.0.1:{port}", got
        running.stop(None).wait()


@pytest.mark.parametrize("scheme", ["", "dns:///"])
@pytest.mark.parametrize("kind", ["unary_unary", "unary_stream", "stream_unary", "stream_stream"])
def test_a_channel_from_before_the_tape_is_refused(server, scheme, kind):
    address, got = server
    with grpc.insecure_channel(scheme + address) as channel:
        ask = getattr(channel, kind)("/Llm/Ask")
        with (
            pytest.raises(llmtape.TapeUnsupportedError, match="gRPC can't"),
            llmtape.tape(endpoints=address),
        ):
            ask(b"Hi" if kind.startswith("unary") else iter([b"Hi"]))
    assert got == []


async def test_an_async_channel_is_refused(server):
    address, got = server
    with pytest.raises(llmtape.TapeUnsupportedError, match="gRPC can't"):
        async with llmtape.tape(endpoints=address), grpc.aio.insecure_channel(address) as channel:
            await channel.unary_unary("/Llm/Ask")(b"Hi")
    assert got == []


def test_another_service_is_left_alone(server):
    with llmtape.tape(), grpc.insecure_channel(server[0]) as channel:
        assert channel.unary_unary("/Llm/Ask")(b"Hi") == b"Hi"
