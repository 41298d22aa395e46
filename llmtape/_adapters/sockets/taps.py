"""Listening in on one connection of the package websockets."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from websockets.frames import Close, Frame, Opcode

from llmtape._exchange.sockets.live import Live
from llmtape._http.frames import DROPPED, SWITCHED
from llmtape._http.messages import Answer

_OF_THE_HANDSHAKE = ("upgrade", "sec-websocket-accept", "sec-websocket-extensions")


class Tap:
    """Tells a live connection what passes, in the order that it has on the wire."""

    def __init__(self, taped: Any) -> None:
        self.taped: Live = taped
        self._fragments: dict[bool, list[Frame]] = {False: [], True: []}

    def sent(self, frame: Frame, write: Callable[[Frame], None]) -> None:
        write(frame)
        self._passed(frame, is_clients=True)

    def received(self, frame: Frame | None) -> None:
        """With None, the socket has closed."""
        self._passed(frame, is_clients=False) if frame else self.taped.closed(DROPPED, "", False)

    def answered(self, response: Any, process: Callable[[Any], None]) -> None:
        headers = {name.lower(): value for name, value in response.headers.raw_items()}
        headers = {name: headers[name] for name in headers if name not in _OF_THE_HANDSHAKE}
        self.taped.head = Answer(response.status_code, headers, bytes(response.body or b""))
        self.taped.head.reason = response.reason_phrase
        process(response)

    def failed(self, error: BaseException) -> None:
        """It did not open."""
        if self.taped.head.failure or self.taped.head.status == SWITCHED:
            self.taped.head = Answer.failed(error)
        self.taped.finish(error)

    @contextmanager
    def opening(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.failed(error)
            raise

    @contextmanager
    def sending(self) -> Iterator[None]:
        yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        self.taped.is_reading = self.taped.is_waiting = True
        try:
            yield
            self.taped.is_waiting = False
        finally:
            self.taped.is_reading = False

    def whole(self, frame: Frame, is_clients: bool) -> tuple[bytes, bool] | None:
        """The message that a frame completes, and whether it is binary."""
        fragments = self._fragments[is_clients]
        if frame.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
            fragments.append(Frame(frame.opcode, bytes(frame.data)))
            if frame.fin:
                self._fragments[is_clients] = []
                return b"".join(f.data for f in fragments), fragments[0].opcode is Opcode.BINARY
        return None

    def _passed(self, frame: Frame, is_clients: bool) -> None:
        if frame.opcode is Opcode.CLOSE:
            close = Close.parse(frame.data)
            self.taped.closed(int(close.code), close.reason, is_clients)
        elif message := self.whole(frame, is_clients):
            self.taped.passed(*message, is_clients)


def attach(tap: Tap, connection: Any, handshake: Callable[[], Any]) -> Any:
    """Makes the handshake. The wrappers go on the objects, so other connections have none."""
    protocol = connection.protocol
    recv_frame, receive_eof = protocol.recv_frame, protocol.receive_eof

    def on_frame(frame: Frame) -> None:
        tap.received(frame)
        recv_frame(frame)

    def on_eof() -> None:
        receive_eof()
        if connection.response is not None and protocol.handshake_exc is None:
            tap.received(None)

    def stream(decode: bool | None = None) -> Iterator[Any]:
        yield connection.recv() if decode is None else connection.recv(decode=decode)

    async def stream_async(decode: bool | None = None) -> AsyncIterator[Any]:
        yield await connection.recv(decode)

    def inside(context: Callable[[], Any], function: Callable[..., Any]) -> Callable[..., Any]:
        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            with context():
                return await function(*args, **kwargs)

        return awaiting if is_async else context()(function)

    is_async = inspect.iscoroutinefunction(connection.recv)
    protocol.send_frame = partial(tap.sent, write=protocol.send_frame)
    protocol.process_response = partial(tap.answered, process=protocol.process_response)
    protocol.recv_frame, protocol.receive_eof = on_frame, on_eof
    connection.send = inside(tap.sending, connection.send)
    connection.recv = inside(tap.reading, connection.recv)
    connection.recv_streaming = stream_async if is_async else stream
    return inside(tap.opening, handshake)()
