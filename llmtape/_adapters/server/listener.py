"""The listening socket, a thread for each connection, and stopping them."""

import os
import socket
import socketserver
import threading
import time
from contextlib import suppress

from llmtape._adapters.server.answering import Answering
from llmtape._adapters.server.connection import Connection
from llmtape._errors import ConfigError
from llmtape._exchange import streams

_POLL = 0.05  # seconds until the listening thread sees that it must stop
_GRACE = 2  # seconds for a miss to be reported, or a cassette to be written


class Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = os.name != "nt"  # There it would let two servers share a port.
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, port: int) -> None:
        self.answering = Answering()
        self.connections: set[socket.socket] = set()
        self.changed = threading.Condition()
        try:
            super().__init__(("127.0.0.1", port), Connection)
        except OSError as error:
            raise ConfigError(
                f"Can't listen on port {port}: {error.strerror}. Choose another port, or leave it "
                "out to get a free one."
            ) from None
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(None, self.serve_forever, "llmtape server", [_POLL], daemon=True).start()

    def process_request(self, request: socket.socket, address: object) -> None:  # type: ignore[override]
        self.connections.add(request)
        super().process_request(request, address)

    def shutdown_request(self, request: socket.socket) -> None:  # type: ignore[override]
        super().shutdown_request(request)
        with self.changed:
            self.connections.discard(request)
            self.changed.notify_all()

    def stop(self, error: BaseException | None) -> None:
        """Waits for the calls that are being recorded, unless `error` is an interruption."""
        self.shutdown()
        self.server_close()
        self.answering.closed.set()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        is_interrupted, deadline = streams.is_interruption(error), time.monotonic() + _GRACE
        with self.changed:
            while self.connections:
                streams.finish_all(lambda stream: stream.client is self.answering.upstreams, error)
                self.changed.wait(_POLL)
                is_worth_waiting = self.answering.is_recording and not is_interrupted
                if time.monotonic() > deadline and not is_worth_waiting:
                    break
