"""A sync call, answered from a tape or recorded on it."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import grpc
from grpc._channel import _InactiveRpcError, _MultiThreadedRendezvous, _RPCState

from llmtape._adapters.grpc import status
from llmtape._adapters.grpc.rpc import Rpc
from llmtape._adapters.grpc.status import Ended
from llmtape._exchange.responses import TapedResponse
from llmtape._exchange.streams import LiveResponse


def start(rpc: Rpc, form: str, args: Any, kwargs: Any) -> Any:
    """`form` is the method that the app called. It waits for the first message, even a future."""
    given = dict(zip(("request", "timeout", "metadata"), args, strict=False)) | kwargs
    request = given.get("request", given.get("request_iterator"))
    if rpc.sends_stream:
        request = list(request)
        kwargs.pop("request_iterator", None)
        args = iter(request), *args[1:]
    sent = rpc.sent(request, given.get("timeout"), given.get("metadata"))
    call = TapedRendezvous(_RPCState((), (), None, None, None), None, None, None)
    try:
        call.begin(rpc, rpc.call.respond_to(sent, partial(_send, rpc, args, kwargs), status.ERRORS))
    except Ended as ended:
        call.end(ended)
    if rpc.gets_stream or form == "future":
        return call
    if call.code() is not grpc.StatusCode.OK:
        raise _InactiveRpcError(call._state)
    return (call.result(), call) if form == "with_call" else call.result()


def _send(rpc: Rpc, args: Any, kwargs: Any) -> LiveResponse:
    def chunks(messages: Iterable[Any]) -> Iterator[bytes]:
        try:
            yield from map(rpc.write, messages)
        except grpc.RpcError as error:
            yield status.write(error, in_stream=True)

    try:
        with rpc.sending():
            if rpc.gets_stream:
                call = rpc.method(*args, **kwargs)
                messages: Iterable[Any] = chain(list(islice(call, 1)), call)
            else:
                *messages, call = rpc.method.with_call(*args, **kwargs)
    except grpc.RpcError as error:
        return LiveResponse(status.head(error), [status.write(error, False)], lambda: None)
    head = rpc.head(call.initial_metadata())
    return LiveResponse(head, chunks(messages), call.cancel, rpc.method._channel)


class TapedRendezvous(_MultiThreadedRendezvous):  # type: ignore[misc]
    """gRPC's own class for a call and its error, with the tape in place of a connection."""

    _taped: TapedResponse | None = None

    def begin(self, rpc: Rpc, taped: TapedResponse) -> None:
        self._taped, self._state.initial_metadata = taped, status.metadata_of(taped.head)
        self._messages = map(partial(rpc.read, taped.head), taped)
        if not rpc.gets_stream or taped.head.status >= 400:
            self._state.response = rpc.read(taped.head, b"".join(taped))
            self.end(Ended("OK"))

    def end(self, ended: Ended) -> None:
        state = self._state
        if self._taped:
            self._taped.close()
        with state.condition:
            state.code, state.details, state.debug_error_string = ended.code, ended.details, ""
            state.trailing_metadata = tuple(ended.trailers)
            callbacks, state.callbacks = state.callbacks, None
            state.condition.notify_all()
        for callback in callbacks or ():
            callback()

    def cancel(self) -> bool:
        if is_active := bool(self.is_active()):
            self._state.cancelled = True
            self.end(Ended("CANCELLED", "Locally cancelled by application!"))
        return is_active

    def _next(self) -> Any:
        try:
            if self.is_active():
                return next(self._messages)
        except (StopIteration, Ended) as ended:
            if self.is_active():
                self.end(ended if isinstance(ended, Ended) else Ended("OK"))
        return super()._next()  # which raises

    def __del__(self) -> None:
        """There is no connection to cancel."""
