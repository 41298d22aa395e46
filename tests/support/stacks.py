"""requests, aiohttp, urllib and http.client behind one face, and a proxy on loopback."""

import asyncio
import contextlib
import http.client
import json
import select
import socket
import socketserver
import ssl
import threading
import urllib.error
import urllib.request
from urllib.parse import urljoin, urlsplit

import aiohttp
import requests

BODY = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
PATH = "/v1/chat/completions"


class Requests:
    failed, timed_out = requests.ConnectionError, requests.ReadTimeout
    cut = requests.exceptions.ChunkedEncodingError

    @contextlib.asynccontextmanager
    async def open(self, url, *, method="POST", proxy=None, timeout=5, trust=None, **options):
        options |= {"proxies": proxy and {"all": proxy}, "verify": str(trust) if trust else True}
        with requests.request(method, url, stream=True, timeout=timeout, **options) as response:
            self.status, self.headers = response.status_code, response.headers

            async def lines():
                for line in response.iter_lines():
                    yield line.decode()

            async with contextlib.aclosing(lines()) as each:
                yield each

    def in_pieces(self, *pieces):
        return iter(pieces)


class Aiohttp:
    failed, timed_out = aiohttp.ClientConnectionError, asyncio.TimeoutError
    cut = aiohttp.ClientPayloadError

    @contextlib.asynccontextmanager
    async def open(self, url, *, method="POST", timeout=5, trust=None, **options):
        options["ssl"] = ssl.create_default_context(cafile=trust) if trust else True
        options["timeout"] = aiohttp.ClientTimeout(sock_read=timeout)
        connector = aiohttp.TCPConnector(resolver=aiohttp.ThreadedResolver())
        async with (
            aiohttp.ClientSession(connector=connector) as session,
            session.request(method, url, **options) as response,
        ):
            self.status, self.headers = response.status, response.headers

            async def lines():
                async for line in response.content:
                    yield line.decode().rstrip("\n")

            async with contextlib.aclosing(lines()) as each:
                yield each

    async def in_pieces(self, *pieces):
        for piece in pieces:
            yield piece


class HttpClient:
    failed, timed_out, cut = ConnectionError, TimeoutError, http.client.IncompleteRead

    @contextlib.asynccontextmanager
    async def open(self, url, *, method="POST", data=None, headers=(), trust=None, **options):
        headers = dict(headers)
        if "json" in options:
            data = json.dumps(options.pop("json")).encode()
            headers["Content-Type"] = "application/json"
        context = ssl.create_default_context(cafile=trust) if trust else None
        with contextlib.ExitStack() as self.closing:
            response = self.send(method, url, data, headers, context, **options)
            while response.status in (303, 307):
                if response.status == 303:
                    method, data = "GET", None
                url = urljoin(url, response.headers["location"])
                response = self.send(method, url, data, headers, context, **options)
            self.status, self.headers = response.status, response.headers

            async def lines():  # `readline` would take a cut for the end.
                rest = b""
                while piece := response.read1():
                    *whole, rest = (rest + piece).split(b"\n")
                    for line in whole:
                        yield line.decode()
                if rest:
                    yield rest.decode()

            async with contextlib.aclosing(lines()) as each:
                yield each

    def send(self, method, url, data, headers, context, proxy=None, timeout=5):
        parts = urlsplit(url)
        host, target = urlsplit(proxy or url).netloc, url.partition(parts.netloc)[2]
        if parts.scheme == "https":
            connection = http.client.HTTPSConnection(host, timeout=timeout, context=context)
            if proxy:
                connection.set_tunnel(parts.netloc)
        else:
            connection = http.client.HTTPConnection(host, timeout=timeout)
            target = url if proxy else target
        self.closing.callback(connection.close)
        connection.request(method, target, data, headers)
        return self.closing.enter_context(connection.getresponse())

    def in_pieces(self, *pieces):
        return iter(pieces)


class Urllib(HttpClient):
    """urllib follows a 303 by itself, but no POST's 307."""

    failed = urllib.error.URLError, http.client.RemoteDisconnected

    def send(self, method, url, data, headers, context, proxy=None, timeout=5):
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else {}),
            urllib.request.HTTPSHandler(context=context),
        )
        request = urllib.request.Request(url, data, headers, method=method)
        try:
            return self.closing.enter_context(opener.open(request, timeout=timeout))
        except urllib.error.HTTPError as error:
            return self.closing.enter_context(error)


STACKS = [Requests, Aiohttp, Urllib, HttpClient]


async def text_of(stack, url, **options):
    """`json` is a chat request, unless there is another body."""
    if "data" not in options:
        options.setdefault("json", BODY)
    async with stack.open(url, **options) as lines:
        return compact([line async for line in lines])


def compact(lines):
    """Cassettes keep no spaces between JSON's parts."""
    return "\n".join(lines).replace(", ", ",").replace(": ", ":")


class Proxy(socketserver.ThreadingTCPServer):
    """Passes whatever it gets to one port on loopback, and opens tunnels to it."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port, self.seen = port, []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        client, start = self.request, self.request.recv(65536)
        self.server.seen.append(start.split()[0].decode())
        address = "127.0.0.1", self.server.port
        with socket.create_connection(address) as server, contextlib.suppress(OSError):
            if start.startswith(b"CONNECT"):
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                server.sendall(start)
            while ready := select.select([client, server], [], [], 5)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                (server if ready[0] is client else client).sendall(data)
