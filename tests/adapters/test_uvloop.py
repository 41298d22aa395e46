"""uvloop looks names up and connects in C. The guard holds there as it does on asyncio's loop."""

import asyncio
import contextlib

import aiohttp
import anyio
import pytest

import llmtape
from llmtape._adapters.guard import network
from llmtape._errors import NetworkBlockedError
from tests.support import wire
from tests.support.clients import http_library

uvloop = pytest.importorskip("uvloop")


async def by_asyncio(host, port):
    reader, writer = await asyncio.open_connection(host, port)
    with contextlib.closing(writer):
        writer.write(b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return await reader.read()


async def by_anyio(host, port):
    async with await anyio.connect_tcp(host, port) as stream:
        await stream.send(b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return await stream.receive()


async def by_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return await response.text()


async def by_httpx(url):
    async with http_library("openai").AsyncClient() as client:
        return (await client.get(url)).text


@pytest.fixture
def port(provider):
    provider.queue(wire.raw("ok"))
    return provider.server_address[1]


@pytest.fixture(params=[by_asyncio, by_anyio])
def send(request, port):
    return lambda host="localhost": uvloop.run(request.param(host, port))


def test_replay_refuses_an_unknown_client(send, port, provider):
    with (
        pytest.raises(llmtape.TapeUnsupportedError, match=f"localhost:{port} was refused"),
        llmtape.tape(endpoints=f"localhost:{port}"),
        contextlib.suppress(Exception),
    ):
        send()
    assert provider.requests == []


def test_recording_lets_it_out_with_one_warning(send, port, caplog):
    with llmtape.tape(mode="record", endpoints=f"localhost:{port}"):
        assert b" 200 " in send()
    assert caplog.text.count("can't be recorded") == 1


def test_other_traffic_is_left_alone(send, caplog):
    with llmtape.tape():
        assert b" 200 " in send()
    assert caplog.messages == []


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_a_blocked_network_holds(send, provider, host):
    with network.guard([]), pytest.raises(BaseException) as raised:
        send(host)
    assert isinstance(getattr(raised.value, "exceptions", [raised.value])[0], NetworkBlockedError)
    assert provider.requests == []


@pytest.mark.parametrize("allowed", ["localhost", "127.0.0.1,::1"])
def test_a_host_is_allowed_by_its_name_or_its_address(send, allowed):
    with network.guard(allowed):
        assert b" 200 " in send()


@pytest.mark.parametrize("get", [by_aiohttp, by_httpx])
def test_a_known_client_records_and_replays(get, port, provider, new_run, caplog):
    for mode in "record", "replay":
        new_run()
        with network.guard([]), llmtape.tape("app", mode=mode, endpoints=f"localhost:{port}"):
            assert uvloop.run(get(f"http://localhost:{port}/v1/models")) == "ok"
    assert (len(provider.requests), caplog.messages) == (1, [])
