"""requests and aiohttp behind one face, and a proxy on loopback."""

import asyncio
import contextlib
import select
import socket
import socketserver
import ssl
import threading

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
