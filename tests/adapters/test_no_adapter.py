"""Clients that can't be taped are refused, before any name is looked up."""

import asyncio
import contextlib
import socket
from urllib.parse import urlsplit

import pytest

import llmtape
from llmtape._config import endpoints
from tests.support import wire
from tests.support.clients import http_library


def by_socket(url):
    address = urlsplit(url)
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(b"GET /v1/models HTTP/1.1\r\nHost: provider.test\r\n\r\n")
        return connection.recv(12)


def by_async_socket(url):
    asyncio.run(asyncio.open_connection(urlsplit(url).hostname, urlsplit(url).port))


CLIENTS = [by_socket, by_async_socket]


@pytest.fixture
def lookups(public_url, monkeypatch):
    """The names that were looked up."""
    names, real = [], socket.getaddrinfo

    def getaddrinfo(host, *args, **kwargs):
        names.append(host)
        return real(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return names


@pytest.fixture
def known(monkeypatch):
    """The made-up name counts as a provider's."""
    monkeypatch.setitem(endpoints._PROVIDERS, "openai", r"provider\.test")


@pytest.mark.parametrize("send", CLIENTS)
@pytest.mark.parametrize("options", [{}, {"script": []}], ids=["replay", "script"])
@pytest.mark.parametrize("how", ["known", "listed"])
def test_it_is_refused_even_if_the_app_catches_that(
    send, options, how, public_url, lookups, provider, request
):
    listed = {"endpoints": ["provider.test/v1/*"]} if how == "listed" else {}
    if how == "known":
        request.getfixturevalue("known")
    with (
        pytest.raises(
            llmtape.TapeUnsupportedError, match=r'endpoints=\["!provider.test:\d+[\w/]*"\]'
        ),
        llmtape.tape(**options, **listed),
        contextlib.suppress(Exception),
    ):
        send(public_url)
    assert (lookups, provider.requests) == ([], [])


@pytest.mark.parametrize(
    "options", [{"mode": "record"}, {"mode": "off"}, {"endpoints": "!provider.test"}]
)
def test_it_goes_out_where_it_may(options, public_url, known, provider, caplog):
    provider.queue(wire.whole({}))
    with llmtape.tape(**options):
        assert by_socket(public_url).endswith(b" 200")
    assert ("can't be recorded" in caplog.text) == (options == {"mode": "record"})


def test_other_traffic_is_left_alone(provider, public_url, known, caplog):
    provider.queue(wire.whole({}))
    with llmtape.tape(endpoints="localhost/v1/*"):
        traces = http_library("openai").post(f"{public_url}/v1/traces/ingest", json={})
        socket.create_connection(("localhost", provider.server_address[1])).close()
    assert (traces.status_code, caplog.messages) == (200, [])


@pytest.mark.parametrize(
    "host",
    [
        *("api.openai.com", "eu.api.openai.com", "team.openai.azure.com", "api.anthropic.com"),
        *("generativelanguage.googleapis.com", "us-east5-aiplatform.googleapis.com", "api.x.ai"),
        *("bedrock-runtime.eu-west-1.amazonaws.com", "api.cohere.com", "api.voyageai.com"),
        "vpce-1.bedrock-agent-runtime.us-east-1.vpce.amazonaws.com",
    ],
)
def test_providers_are_known_by_their_hosts(host):
    assert endpoints.Address(host, 443).provider
    assert not endpoints.Address(f"{host}.example.com", 443).provider


@pytest.mark.parametrize("host", ["s3.us-east-1.amazonaws.com", "oauth2.googleapis.com"])
def test_a_providers_other_services_are_not(host):
    assert not endpoints.Address(host, 443).provider
