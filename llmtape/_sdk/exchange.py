"""One request at the wire: all that is the same for sync and async, between their waits."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from llmtape._errors import LLMTapeError
from llmtape._http.messages import Answer, Failure
from llmtape._sdk import bodies, calls, keys
from llmtape._sdk.calls import TAG, Escape, SdkCall
from llmtape._tape import scope
from llmtape._tape.decide import decide
from llmtape._tape.outgoing import Outgoing, Served
from llmtape._wire.apis import identify

if TYPE_CHECKING:
    from llmtape._tape.decide import Decision
    from llmtape._tape.recording import Recording

DEFAULT_TIMEOUT = 600.0  # seconds, for our own waits when the client sets no limit
_IN_PROCESS = frozenset({"MockTransport", "ASGITransport", "WSGITransport", "_TestClientTransport"})
_FORWARDED = "forwarded"


def call_for(request: Any, transport: Any, library: ModuleType) -> SdkCall | None:
    """The call that a request belongs to, or None for traffic that is left alone."""
    call = request.extensions.get(TAG)
    if call is not None:
        return call if isinstance(call, SdkCall) else None
    call = calls.current.get()
    if call is not None:
        # An auth flow or a hook may have rebuilt the request. Anything else is not the call.
        is_rebuilt = call.tagged_url is not None and call.tagged_url.path == request.url.path
        return call if is_rebuilt else None
    endpoint = identify(request.method, request.url.path) if request.method == "POST" else None
    if endpoint is None or any(kind.__name__ in _IN_PROCESS for kind in type(transport).__mro__):
        return None
    session = scope.active()
    if session is None:
        keys.refuse_if_untaped()
    if session is None or not session.intercepts:
        return None
    call = SdkCall(session, endpoint.provider, f"{library.__name__}=={library.__version__}", None)
    call.kwargs = None
    return call


class Exchange:
    def __init__(self, library: ModuleType, http_client: Any, call: SdkCall, request: Any) -> None:
        """The request's body must have been read."""
        self.library, self.call, self.request = library, call, request
        self.http_client = http_client
        self._is_wrapped = calls.current.get() is call
        call.tagged_url, call.went_live = None, False
        timeout = request.extensions.get("timeout", {}).get("read")
        self.timeout: float = timeout or DEFAULT_TIMEOUT
        self._patience = time.monotonic() + self.timeout
        self._sent = Outgoing(
            call.provider,
            request.method,
            str(request.url),
            request.url.path,
            dict(request.headers.items()) | call.counted_headers,
            request.content,
            timeout,
            call.kwargs,
            call.sdk_version,
            self._check_key,
        )

    def decide(self) -> Decision:
        standing = self.call.standing
        if standing and standing[0] == self._sent.content:
            return standing[1]
        try:
            return decide(self.call.session, self._sent, may_wait=time.monotonic() < self._patience)
        except Exception as error:
            self.fail(error)

    def stop_waiting(self) -> None:
        self._patience = 0

    def fail(self, error: Exception) -> NoReturn:
        """Raise an error of ours, or of a user's rule or reply, so that the app gets it as is."""
        if isinstance(error, LLMTapeError):
            from llmtape._request.redact import redactor_for

            redactor = redactor_for((), self._sent.url, self._sent.headers)
            error.args = (redactor.text(str(error)),)
        self.call.session.report(error)
        self._raise(error)

    def respond(self, served: Served) -> Any:
        answer = served.answer
        headers = answer.headers
        if (
            served.scripted
            and not answer.retry
            and (answer.failure or answer.status >= 400 or answer.cut)
        ):
            again = served._replace(answer=replace(answer, delay=0))
            self.call.standing = self._sent.content, again
            headers = headers | {"x-should-retry": "false"}
        if answer.exception is not None:
            if isinstance(answer.exception, AssertionError):  # a test's check, not a played failure
                self.call.session.report(answer.exception)
            self._raise(answer.exception)
        if answer.failure == "timeout":
            raise self.library.ReadTimeout("The read operation timed out", request=self.request)
        if answer.failure:
            raise self.library.ConnectError("Connection failed", request=self.request)
        if not (answer.framing.is_stream or answer.cut):
            headers = headers | {"content-length": str(len(answer.content))}
        body = bodies.served(self.library, served)
        return self.library.Response(answer.status, headers=headers, stream=body)

    @contextmanager
    def forwarding(self, recording: Recording) -> Iterator[None]:
        """Around the live request, and the reading of a whole response."""
        call, request = self.call, self.request
        call.went_live = True
        # A transport may pass the wire again through a client of its own.
        request.extensions[TAG] = _FORWARDED
        token = calls.current.set(call)
        if call.single_use_connection:
            request.headers["connection"] = "close"
        try:
            yield
        except self.library.TransportError as error:
            is_timeout = isinstance(error, self.library.TimeoutException)
            failure: Failure = "timeout" if is_timeout else "connection"
            self._finish(recording, Answer(failure=failure))
            raise
        except BaseException:
            recording.drop(Answer(failure="connection"))
            raise
        finally:
            calls.current.reset(token)
            request.extensions[TAG] = call

    def whole(self, recording: Recording, upstream: Any) -> Any:
        """Save a response that has been read, and hand it on."""
        answer = Answer(upstream.status_code, dict(upstream.headers.items()), upstream.content)
        if first := self._finish(recording, answer):
            return self.respond(Served(first))
        response = self.passed_on(upstream, self.library.ByteStream(answer.content))
        response.headers["content-length"] = str(len(answer.content))
        return response

    def passed_on(self, upstream: Any, body: Any) -> Any:
        """The live response, around a body that is already decompressed."""
        headers = upstream.headers.copy()
        if headers.pop("content-encoding", None):
            headers.pop("content-length", None)
        return self.library.Response(
            upstream.status_code, headers=headers, stream=body, extensions=upstream.extensions
        )

    def _finish(self, recording: Recording, answer: Answer) -> Answer | None:
        try:
            return recording.finish(answer)
        except Exception as error:
            self.fail(error)

    def _raise(self, error: BaseException) -> NoReturn:
        raise Escape(error) if self._is_wrapped else error

    def _check_key(self) -> None:
        if self.call.lacks_key:
            raise keys.missing_key()
        keys.refuse_to_send(self.request)


def arrives_whole(upstream: Any) -> bool:
    """Whether to read a response before the caller sees it. Streams and media are passed on."""
    kind = upstream.headers.get("content-type", "").partition(";")[0].strip()
    return upstream.status_code >= 300 or kind in ("application/json", "")
