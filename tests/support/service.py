"""An app's own HTTP service on loopback."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple

import pytest


class Request(NamedTuple):
    method: str
    target: str
    headers: object
    body: bytes


class Response(NamedTuple):
    body: object = b""  # bytes, text, JSON, or an iterator of chunks
    status: int = 200
    headers: tuple = ()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(self.command, self.path, self.headers, sent)
        self.server.requests.append(request)
        route = self.server.routes[self.path.partition("?")[0]]
        answer = route(request) if callable(route) else route
        body, status, headers = answer if isinstance(answer, Response) else Response(answer)
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), (*headers, ("Content-Type", "application/json"))
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for header in (*headers, ("Connection", "close")):
            self.send_header(*header)
        if isinstance(body, bytes):
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.writelines([body] if isinstance(body, bytes) else body)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *args):
        pass


class Service(ThreadingHTTPServer):
    """`routes` gives each path a body, a `Response`, or a function of the `Request`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes, self.requests = {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        """Some clients hang up early."""

    def stop(self):
        self.shutdown()
        self.server_close()


@pytest.fixture
def service():
    server = Service()
    yield server
    server.stop()
