"""A fake OpenAI, Anthropic and Gemini on loopback. It shares no code with llmtape."""

import collections
import contextlib
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support import routes
from tests.support.wire import DROP, Request

KEY = "fake-provider-key-0123456789"
PATIENCE = 10  # seconds that a held response waits before it drops the connection


class Provider(socketserver.ThreadingTCPServer):
    """Answers "Answer <request number> to <prompt>", unless a response is queued."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests = []
        self._queued = collections.deque()
        self._lock = threading.Lock()
        self._stopped = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    @property
    def env(self):
        """The variables that send the three SDKs here."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_API_KEY": KEY,
            "GEMINI_API_KEY": KEY,
        }

    def queue(self, *responses):
        """Answer the next requests with these: each a Response, or a function of the Request."""
        self._queued.extend(responses)

    def stop(self):
        """Refuse connections from now on."""
        if not self._stopped:
            self._stopped = True
            # The thread may be waiting for a connection, and this one wakes it.
            with socket.create_connection(self.server_address):
                self._thread.join()
            self.server_close()

    def respond(self, method, target, headers, body):
        url = urlsplit(target)
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        with self._lock:
            request = Request(len(self.requests) + 1, method, path, query, headers, body)
            self.requests.append(request)
            response = self._queued.popleft() if self._queued else routes.answer
        return response(request) if callable(response) else response

    def _serve(self):
        while not self._stopped:
            self.handle_request()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.respond(self.command, self.path, headers, self._read_body())
        # One request per connection, so a client holds no socket between calls or event loops.
        self.close_connection = True
        with contextlib.suppress(ConnectionError):
            self._send(response)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _handle

    def _read_body(self):
        if self.headers["transfer-encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def _send(self, response):
        if response.pieces == [DROP]:
            return
        self.send_response(response.status, response.reason)
        framing = {"transfer-encoding": "chunked", "connection": "close"}
        for name, value in {**response.headers, **framing}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in response.pieces:
            if piece is DROP:
                return
            if isinstance(piece, threading.Event):
                if not piece.wait(PATIENCE):
                    return
            elif data := piece.encode() if isinstance(piece, str) else piece:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass
