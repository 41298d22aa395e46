"""The steps of one HTTP request that a tape has taken, for every client.

Ask the tape. If it has no answer, send. Then save the whole response or the network's failure, or
record the stream as the app reads it. An adapter supplies the request, the live `send` and its
library's errors, and turns the result into its library's response.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from llmtape._errors import CassetteError
from llmtape._exchange.exchange import Exchange
from llmtape._exchange.responses import PassedOn, Playback, TapedResponse
from llmtape._exchange.streams import LiveResponse, SyncStream
from llmtape._http.messages import Answer, named
from llmtape._http.network_errors import NetworkErrors

Send = Callable[[], LiveResponse]
SendAsync = Callable[[], Awaitable[LiveResponse]]


class Escape(BaseException):
    """Carries an error through a client, which would wrap and retry any plain Exception."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def run(exchange: Exchange, send: Send, errors: NetworkErrors) -> TapedResponse:
    """A failure of the network is raised as the library's error, and any other in an `Escape`."""
    if answer := exchange.answer():
        return _playback(exchange, answer, errors)
    try:
        return _live(exchange, send, errors)
    except (Exception, Escape):
        if answer := exchange.saved_failure():
            return _playback(exchange, answer, errors)
        raise


def _live(exchange: Exchange, send: Send, errors: NetworkErrors) -> TapedResponse:
    assert exchange.recording
    with _ending_on_error(exchange, errors):
        live = send()
        if _is_passed_on(exchange, live):
            return PassedOn(live, SyncStream(exchange.recording, live, errors))
        body, cut_by = bytearray(), None
        try:
            _check_size(exchange, live, body)
            for chunk in live.chunks:
                body += chunk
                _check_size(exchange, live, body)
        except errors.caught as error:
            cut_by = error
        finally:
            live.close()
    return _saved(exchange, live, body, cut_by, errors)


async def run_async(exchange: Exchange, send: SendAsync, errors: NetworkErrors) -> TapedResponse:
    if answer := await exchange.answer_async():
        return _playback(exchange, answer, errors)
    try:
        return await _live_async(exchange, send, errors)
    except (Exception, Escape):
        if answer := exchange.saved_failure():
            return _playback(exchange, answer, errors)
        raise


async def _live_async(exchange: Exchange, send: SendAsync, errors: NetworkErrors) -> TapedResponse:
    assert exchange.recording
    with _ending_on_error(exchange, errors):
        live = await send()
        if _is_passed_on(exchange, live):
            from llmtape._exchange.async_streams import AsyncStream  # which imports asyncio

            return PassedOn(live, AsyncStream(exchange.recording, live, errors))
        body, cut_by = bytearray(), None
        try:
            _check_size(exchange, live, body)
            async for chunk in live.chunks:
                body += chunk
                _check_size(exchange, live, body)
        except errors.caught as error:
            cut_by = error
        finally:
            await live.close()
    return _saved(exchange, live, body, cut_by, errors)


def _is_passed_on(exchange: Exchange, live: LiveResponse) -> bool:
    """A service's body of known length is read first, so the app gets the head of a replay."""
    sent, has_length = exchange.sent, live.head.declared_length is not None
    live.is_read_first |= sent.method == "HEAD" or (sent.kind.is_plain_http and has_length)
    return live.is_passed_on


def _check_size(exchange: Exchange, live: LiveResponse, body: bytearray) -> None:
    assert exchange.recording
    declared = 0 if exchange.sent.method == "HEAD" else live.head.declared_length or 0
    try:
        exchange.recording.check_size(max(len(body), declared))
    except CassetteError as error:
        raise Escape(exchange.fail(error)) from None


@contextmanager
def _ending_on_error(exchange: Exchange, errors: NetworkErrors) -> Iterator[None]:
    try:
        yield
    except errors.caught as error:
        if (instead := exchange.save(Answer.failed(error))) and instead.exception:
            raise Escape(instead.exception) from None
        raise
    except BaseException:
        exchange.cancel()
        raise


def _saved(
    exchange: Exchange,
    live: LiveResponse,
    body: bytearray,
    cut_by: Exception | None,
    errors: NetworkErrors,
) -> Playback:
    answer = replace(live.head, content=bytes(body))
    if cut_by:
        answer.cut, answer.raised = True, named(cut_by)
    if instead := exchange.save(answer) or exchange.saved_failure():
        return _playback(exchange, instead, errors)
    return Playback(exchange, answer, cut_by, live.original)


def _playback(exchange: Exchange, answer: Answer, errors: NetworkErrors) -> Playback:
    if answer.exception is not None:
        raise Escape(answer.exception)
    if answer.failure:
        raise errors.rebuilt(answer)
    return Playback(exchange, answer, errors.rebuilt(answer) if answer.cut else None)
