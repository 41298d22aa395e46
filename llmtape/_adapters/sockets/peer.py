"""The server of a connection that is replayed or scripted: a thread at the other end of its socket.

The client's frames never get there. They are checked inside the app's `send`, which can so raise a
miss. The server's take the real way, so the library decodes them and raises its own errors.
"""

import re
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import responses

from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.utils import accept_key

from llmtape._adapters.sockets.taps import Tap
from llmtape._exchange.sockets import offline
from llmtape._exchange.sockets.offline import Offline
from llmtape._http import frames
from llmtape._util.tracebacks import shorten

_TICK = 0.05  # seconds. Ticks are counted, since a test may have frozen the clock.
_AHEAD = 8  # frames. With more unread, the library would stop reading, and miss our close.
_BUFFER = 64 * 1024  # bytes. Each write to the socket makes two threads take turns.
_NO_CODE = 1005


class Peer(Tap):
    taped: Offline  # type: ignore[assignment]

    def __init__(self, taped: Offline) -> None:
        super().__init__(taped)
        if failure := taped.head.failure:
            message = taped.head.raised[1] if taped.head.raised else failure
            raise (TimeoutError if failure == "timeout" else ConnectionRefusedError)(message)
        self.clients_end, self._socket = socket.socketpair()
        self._messages: deque[tuple[bytes, bool]] = deque()  # from the client
        self._replies: deque[Frame] = deque()  # to its pings, and to its close
        self._wake = threading.Event()
        self._error: BaseException | None = None
        self._written = self._read = self._ticks = 0
        self._has_ended = False
        threading.Thread(target=self._serve, name="llmtape socket", daemon=True).start()

    def sent(self, frame: Frame, write: Callable[[Frame], None]) -> None:
        if frame.opcode in (Opcode.PING, Opcode.CLOSE):
            reply = Opcode.PONG if frame.opcode is Opcode.PING else Opcode.CLOSE
            if reply is Opcode.CLOSE and not self._error:
                self.taped.finish()
            self._replies.append(Frame(reply, bytes(frame.data)))
            self._wake.set()
        elif message := self.whole(frame, is_clients=True):
            self._messages.append(message)

    def received(self, frame: Frame | None) -> None:
        self._has_ended |= frame is None

    def failed(self, error: BaseException) -> None:
        self.taped.is_open, self._has_ended = False, True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def sending(self) -> Iterator[None]:
        with self._raising_our_error():
            yield
        try:
            with self.taped.lock:
                while self._messages and not (self.taped.has_closed or self._error):
                    self.taped.passed(*self._messages.popleft())
        except Exception as error:
            self._error = error
        self._ticks = 0
        self._wake.set()
        if self._error:
            shorten(self._error)
            raise self._error

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._raising_our_error(), super().reading():
            yield
        self._read, self._ticks = self._read + 1, 0
        if self._read >= self._written:
            self._wake.set()

    @contextmanager
    def _raising_our_error(self) -> Iterator[None]:
        try:
            yield
        except ConnectionClosed:
            if self._error:
                raise self._error from None
            raise

    def _serve(self) -> None:
        with self._socket:
            try:
                with self._socket.makefile("wb", _BUFFER) as self._wire:
                    is_open = self._shake_hands()
                    while is_open and not (self._error or self._has_ended):
                        is_open = self._step()
            except Exception as error:  # An OSError only says that the app has gone.
                self._error = self._error if isinstance(error, OSError) else error

    def _shake_hands(self) -> bool:
        request, head = b"", self.taped.head
        while b"\r\n\r\n" not in request:
            request += (data := self._socket.recv(4096))
            if not data:
                return False
        fields = re.findall(r"(?im)^sec-websocket-(\w+): (.*)\r", request.decode("latin-1"))
        asked = {name.lower(): value for name, value in fields}
        headers, body = dict(head.headers), head.content
        if head.status == frames.SWITCHED:
            headers |= {"upgrade": "websocket", "connection": "upgrade"}
            headers["sec-websocket-accept"], body = accept_key(asked["key"]), b""
            headers.pop("content-type", None)
            if headers.get("sec-websocket-protocol") not in asked.get("protocol", "").split(", "):
                headers.pop("sec-websocket-protocol", None)
        else:
            headers["content-length"] = str(len(body))
        lines = [f"HTTP/1.1 {head.status} {head.reason or responses.get(head.status, '')}"]
        lines += map(": ".join, headers.items())
        self._wire.write("\r\n".join([*lines, "", ""]).encode() + body)
        return head.status == frames.SWITCHED

    def _step(self) -> bool:
        """Returns whether the connection goes on."""
        taped, outbox = self.taped, self.taped.outbox
        self._wake.clear()
        if self._replies:
            self._write(reply := self._replies.popleft())
            return reply.opcode is not Opcode.CLOSE
        item = outbox[0] if outbox else None
        if isinstance(item, frames.Frame) and self._written - self._read < _AHEAD:
            return self._give(item)
        self._wire.flush()
        if isinstance(item, BaseException):
            self._error = item
        elif isinstance(item, float) and item <= 0:
            outbox.popleft()
        elif isinstance(item, float):
            if not self._wake.wait(min(item, _TICK)):
                outbox[0] = item - _TICK
        elif not self._wake.wait(_TICK) and taped.is_reading and not outbox:
            self._ticks += 1
            if self._ticks * _TICK >= offline.PATIENCE:
                self._ticks = 0
                if (trial := taped.session.trial) and trial.struck:  # The fault has made it hang.
                    trial.watchdog.has_fired = True
                with taped.lock:
                    taped.overdue()
        return True

    def _give(self, item: frames.Frame) -> bool:
        self.taped.outbox.popleft()
        if item.kind != frames.CLOSE:
            self._written += 1
            opcode = Opcode.BINARY if item.kind == frames.BINARY else Opcode.TEXT
            self._write(Frame(opcode, frames.write(item)))
            return True
        if (code := item.value["code"]) != frames.DROPPED:
            reason = item.value.get("reason", "").encode(errors="replace")[:123]
            data = code.to_bytes(2, "big") + reason.decode(errors="ignore").encode()
            self._write(Frame(Opcode.CLOSE, b"" if code == _NO_CODE else data))
        return False

    def _write(self, frame: Frame) -> None:
        self._wire.write(frame.serialize(mask=False))
