import http.client
import json
import os
import urllib.error
import urllib.request
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import aiohttp
import httpx
import pytest
import requests
import urllib3

import llmtape
from tests.support.service import service  # noqa: F401


class Got(NamedTuple):
    status: int
    headers: dict  # each name in lower case, with a list of values
    body: bytes

    @classmethod
    def of(cls, status, pairs, body):
        headers = {}
        for name, value in pairs:
            headers.setdefault(name.lower(), []).append(value)
        return cls(status, headers, body)

    def json(self):
        return json.loads(self.body)


async def with_httpx(method, url, body, headers):
    got = httpx.request(method, url, content=body, headers=headers, follow_redirects=True)
    return Got.of(got.status_code, got.headers.multi_items(), got.content)


async def with_async_httpx(method, url, body, headers):
    async with httpx.AsyncClient(follow_redirects=True) as client:
        got = await client.request(method, url, content=body, headers=headers)
    return Got.of(got.status_code, got.headers.multi_items(), got.content)


async def with_requests(method, url, body, headers):
    got = requests.request(method, url, data=body, headers=headers)
    return Got.of(got.status_code, got.raw.headers.items(), got.content)


async def with_urllib3(method, url, body, headers):
    with urllib3.PoolManager() as pool:
        got = pool.request(method, url, body=body, headers=headers)
    return Got.of(got.status, got.headers.items(), got.data)


async def with_aiohttp(method, url, body, headers):
    async with aiohttp.request(method, url, data=body, headers=headers) as got:
        return Got.of(got.status, got.headers.items(), await got.read())


async def with_urllib(method, url, body, headers):
    try:
        got = urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method))
    except urllib.error.HTTPError as error:
        got = error
    with got:
        return Got.of(got.status, got.headers.items(), got.read())


async def with_http_client(method, url, body, headers):
    host = urlsplit(url).netloc
    connection = http.client.HTTPConnection(host)
    try:
        connection.connect()
        connection.request(method, url.partition(host)[2], body, headers)
        with connection.getresponse() as answer:
            got = Got.of(answer.status, answer.getheaders(), answer.read())
    finally:
        connection.close()
    if got.status == 302:
        return await with_http_client("GET", f"http://{host}{got.headers['location'][0]}", None, {})
    return got


CLIENTS = [function for name, function in list(globals().items()) if name.startswith("with_")]


@pytest.fixture(params=CLIENTS, ids=lambda function: function.__name__.removeprefix("with_"))
def send(request, service):  # noqa: F811
    """`await send("GET", "/orders")`, once with each client."""

    def send(method, target, body=None, headers=None):
        return request.param(method, service.url + target, body, headers or {})

    return send


@pytest.fixture
def tape(set_mode):
    """A tape in a new run, which replays unless it is given a mode."""

    def tape(mode=None, **options):
        set_mode(mode)
        return llmtape.tape("shop", **{"services": ["localhost"]} | options)

    return tape


@pytest.fixture
def twice(tape, service):  # noqa: F811
    """What `await app()` gives while it is recorded, and then with the service gone."""

    async def twice(app, **options):
        with tape("record", **options):
            recorded = await app()
        service.stop()
        with tape(**options):
            return recorded, await app()

    return twice


@pytest.fixture
def on_disk(tmp_path):
    """All that llmtape has written, its journal too."""

    def on_disk():
        files = [*tmp_path.rglob("*"), *Path(os.environ["LLMTAPE_CACHE_DIR"]).rglob("*")]
        return "".join(path.read_text(errors="replace") for path in files if path.is_file())

    return on_disk
