"""One client's connection: reading its requests, refusing the bad ones, and writing answers."""

import json
import re
import selectors
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler
from typing import Any

from llmtape._adapters.http import http1
from llmtape._cassette.format_error import MAX_BYTES
from llmtape._http.messages import Answer

_LOOPBACK = r"(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?"
_HOST, _ORIGIN = (re.compile(start + _LOOPBACK, re.IGNORECASE) for start in ("", "https?://"))
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})(?:;.*)?\r\n")
_LINGER = 1  # seconds
_WITHOUT_BODY = (204, 304)


class Refusal(Exception):
    """A request that never reaches a tape."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Any  # the `Listener`
    _was_late: bool | None = None  # once a stream has begun. To leave it after that is no timeout.

    def do_POST(self) -> None:
        self.server.answering.answer(self)

    do_GET = do_PUT = do_PATCH = do_DELETE = do_POST

    def do_OPTIONS(self) -> None:
        self.refuse(Refusal(405, f"The server answers no {self.command} requests."), None)

    do_HEAD = do_OPTIONS

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def handle_expect_100(self) -> bool:
        return True  # `read` says to go on, once it has checked the request.

    def log_message(self, *_: Any) -> None:
        pass

    @property
    def _is_http_1_0(self) -> bool:
        return self.request_version == "HTTP/1.0"

    def read(self) -> tuple[dict[str, str], bytes]:
        """The headers and the body."""
        self._was_late = None
        self.close_connection |= self._is_http_1_0  # even if it asks for keep-alive
        headers = http1.joined(self.headers.items())
        # A web page can make a browser send requests here, under the page's own name.
        if not _HOST.fullmatch(headers.get("host", "")):
            raise Refusal(403, "The Host header must be localhost or a loopback address.")
        if "origin" in headers and not _ORIGIN.fullmatch(headers["origin"]):
            raise Refusal(403, "The Origin header must be localhost or a loopback address.")
        length = headers.get("content-length", "0")
        if not re.fullmatch(r"[0-9]{1,30}", length):
            raise Refusal(400, "The Content-Length header must be a number.")
        _check_size(int(length))
        if headers.get("expect", "").lower() == "100-continue" and not self._is_http_1_0:
            super().handle_expect_100()
        is_chunked = "transfer-encoding" in headers
        return headers, self._read_chunks() if is_chunked else self._read_exactly(int(length))

    def _read_exactly(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise Refusal(400, "The body ended early.")
        return data

    def _read_chunks(self) -> bytes:
        body = bytearray()
        while line := _CHUNK_SIZE.fullmatch(self.rfile.readline(1024)):
            _check_size(len(body) + (size := int(line[1], 16)))
            if not size:
                while self.rfile.readline(1024).strip():  # the trailers
                    pass
                return bytes(body)
            body += self._read_exactly(size + 2)[:size]
        raise Refusal(400, "The body's chunks are malformed.")

    def is_late(self) -> bool:
        """Whether the client hung up before its answer began, as it does at a timeout."""
        if self._was_late is not None:
            return self._was_late
        try:
            with selectors.DefaultSelector() as selector:
                selector.register(self.connection, selectors.EVENT_READ)
                return bool(selector.select(0)) and not self.connection.recv(1, socket.MSG_PEEK)
        except (OSError, ValueError):
            return True

    def write(self, answer: Answer) -> None:
        self.wfile.write(self._head(answer, len(answer.content)) + answer.content)

    def write_chunks(self, head: Answer, chunks: Iterable[bytes]) -> None:
        self._was_late = self.is_late()
        if head.status in _WITHOUT_BODY:  # The last chunk would start the client's next answer.
            self.write(replace(head, content=b"".join(chunks)))
        elif self._is_http_1_0:  # It has no chunks: the end of the connection ends the body.
            start = self._head(head, None).removesuffix(b"Transfer-Encoding: chunked\r\n\r\n")
            self.wfile.write(start + b"Connection: close\r\n\r\n")
            self.wfile.writelines(chunks)
        else:
            self.wfile.write(self._head(head, None))
            self.wfile.writelines(http1.in_chunks(chunks))

    def write_error(self, status: int, message: str, provider: str | None = None) -> None:
        """In the provider's shape, so that its SDK shows the message."""
        error: dict[str, object] = {"message": f"llmtape: {message}"}
        if provider == "gemini":
            error |= {"code": status, "status": "INVALID_ARGUMENT"}
        else:
            error["type"] = "invalid_request_error"
        body = {"type": "error", "error": error} if provider == "anthropic" else {"error": error}
        headers = {"content-type": "application/json"}
        if self.close_connection:
            headers["connection"] = "close"
        self.write(Answer(status, headers, json.dumps(body).encode()))

    def refuse(self, refusal: Refusal, provider: str | None) -> None:
        self.close_connection = True
        self.write_error(refusal.status, str(refusal), provider)
        # Closing on a body that is still arriving would reset the connection, and lose the message.
        deadline = time.monotonic() + _LINGER
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(_LINGER)
            while time.monotonic() < deadline and self.connection.recv(1 << 20):
                pass

    def _head(self, answer: Answer, length: int | None) -> bytes:
        headers = answer.headers.items()
        return http1.written_head(answer.status, answer.reason, headers, length, "latin-1")


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Refusal(413, f"The body is over the limit of {MAX_BYTES >> 20} MB.")
