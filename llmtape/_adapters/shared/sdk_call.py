"""The call layer: the one method that all of an SDK's routes go through.

It tags the SDK's request, and lets our errors past the retry loop.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from llmtape._adapters.shared.patch import Wrapper
from llmtape._config.endpoints import Address, address_of
from llmtape._errors import LLMTapeError, TapeUnsupportedError
from llmtape._exchange import sending
from llmtape._exchange.exchange import Exchange
from llmtape._exchange.responses import TapedResponse
from llmtape._exchange.sending import Escape, Send, SendAsync
from llmtape._exchange.streams import LiveResponse
from llmtape._http.messages import SentRequest
from llmtape._http.network_errors import NetworkErrors
from llmtape._routing import missing_keys, router, untaped
from llmtape._tape import scope
from llmtape._tape.session import Session
from llmtape._util.context import assigned


class MethodCall:
    """One call of an SDK's public method, inside a tape."""

    def __init__(self, session: Session, name: str, kwargs: dict[str, Any] | None) -> None:
        self.session, self.name = session, name
        # Apps go on to append to `messages`.
        self.kwargs = kwargs and {k: v.copy() if type(v) is list else v for k, v in kwargs.items()}
        self.has_sent = False

    def inside(self) -> scope.InTape:
        return scope.InTape(self.session, (method_call, self))

    def sends_later(self) -> None:
        """Its script's replies are then not unused, even if the tape exits first."""
        for session in () if self.has_sent else self.session.chain():
            session.unsent.add(self)

    def sending(self) -> None:
        self.has_sent = True
        for session in self.session.chain():
            session.unsent.discard(self)


class SdkCall:
    """One call that a tape has taken, with all its attempts. A plain HTTP request is one too."""

    def __init__(self, session: Session, provider: str, sdk_version: str, client: Any) -> None:
        self.session, self.provider, self.sdk_version = session, provider, sdk_version
        self.client = client
        self.kwargs: dict[str, Any] | None = None
        if method := method_call.get():
            method.sending()
            self.kwargs = method.kwargs if client is not None else None
        self.attempt: Exchange | None = None  # the latest
        self.error: BaseException | None = None  # its outcome, if the app must get that as it is
        self.tagged_path: str | None = None  # of a request that has yet to reach the wire
        self.http_clients: tuple[object, ...] = ()  # every request that these build is tagged
        self.counted_headers: dict[str, str] = {}  # matched as if they were sent
        self.detour: Any = None  # sends the live requests, in place of the client's transport
        self.single_use_connection = self.lacks_key = self.is_sending = False

    @property
    def was_offline(self) -> bool:
        """Whether the tape answered the latest attempt, so that a retry need not wait."""
        return bool(self.attempt and not self.attempt.recording)

    def describe(
        self, method: str, url: str, headers: dict[str, str], content: bytes, timeout: float | None
    ) -> SentRequest:
        """One of its requests. The names of `headers` are in lower case."""
        path = address_of(url).path or "/"
        headers = headers | self.counted_headers
        sent = SentRequest(self.provider, method, url, path, headers, content, timeout, self.kwargs)
        sent.sdk_version, sent.lacks_key = self.sdk_version, self.lacks_key
        return sent

    def respond_to(self, sent: SentRequest, send: Send, errors: NetworkErrors) -> TapedResponse:
        """Makes one attempt. `send` runs only if the request goes out live."""

        def send_live() -> LiveResponse:
            with self._sending(sent.url):
                return send()

        try:
            return sending.run(self._next_attempt(sent), send_live, errors)
        except Escape as escape:
            self.error = escape.error
        raise self.escaping(self.error)

    async def respond_to_async(
        self, sent: SentRequest, send: SendAsync, errors: NetworkErrors
    ) -> TapedResponse:
        async def send_live() -> LiveResponse:
            with self._sending(sent.url):
                return await send()

        try:
            return await sending.run_async(self._next_attempt(sent), send_live, errors)
        except Escape as escape:
            self.error = escape.error
        raise self.escaping(self.error)

    def escaping(self, error: BaseException) -> BaseException:
        """What to raise at the wire, so that the app gets `error` as it is."""
        return Escape(error) if current.get() is self else error

    def _next_attempt(self, sent: SentRequest) -> Exchange:
        self.tagged_path = self.error = None
        self.attempt = Exchange(self.session, sent, self.attempt)
        return self.attempt

    @contextmanager
    def _sending(self, url: str) -> Iterator[None]:
        """The network guard lets this pass, and no adapter beneath tapes it, or a sign-in."""
        self.is_sending = True
        try:
            with assigned(current, self), router.sending(url):
                yield
        finally:
            self.is_sending = False


method_call: ContextVar[MethodCall | None] = ContextVar("llmtape method", default=None)
current: ContextVar[SdkCall | None] = ContextVar("llmtape call", default=None)
Prepare = Callable[[SdkCall, tuple[Any, ...], dict[str, Any]], None]


def layer(
    provider: str, sdk_version: str, prepare: Prepare | None = None
) -> tuple[Wrapper, Wrapper]:
    """The wrappers for an SDK's sync and async method."""

    def begin(client: Any, args: Any, kwargs: Any) -> SdkCall | None:
        session = scope.taping()
        if session is None:
            return None
        call = SdkCall(session, provider, sdk_version, client)
        if prepare:
            prepare(call, args, kwargs)
        return call

    def sync(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        if call := begin(client, args, kwargs):
            return run(call, wrapped, args, kwargs)
        with _outside_tapes(client, args, kwargs):
            return wrapped(*args, **kwargs)

    async def asynchronous(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        if call := begin(client, args, kwargs):
            return await run_async(call, wrapped, args, kwargs)
        with _outside_tapes(client, args, kwargs):
            return await wrapped(*args, **kwargs)

    return sync, asynchronous


@contextmanager
def _outside_tapes(client: object, args: Any, kwargs: Any) -> Iterator[None]:
    """A refusal is left to the wire. Only there is it known whether another mock answers."""
    address = _address(client, (*args, *kwargs.values())) if untaped.is_watched() else None
    try:
        refuse_keyless(client)
    except LLMTapeError:
        untaped.refuse(address)  # A key would not help.
        raise
    try:
        with assigned(router.untaped_host, address.host if address else None):
            yield
    except Escape as escape:
        try:
            raise escape.error
        finally:  # It would refer to what refers to it, and Dask could not pickle that.
            escape.error.__context__ = None


def _address(client: object, arguments: tuple[Any, ...]) -> Address | None:
    """Where a call will go, from its request or from the options that one is built from."""
    url = next((str(each.url) for each in arguments if hasattr(each, "url")), None)
    if url and "://" not in url:
        url = f"{str(getattr(client, 'base_url', '')).rstrip('/')}/{url.lstrip('/')}"
    # Gemini's downloads have only a path.
    url = url or getattr(getattr(client, "_http_options", None), "base_url", None)
    return address_of(url) if url else None


def run(call: SdkCall, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        with assigned(current, call):
            return _checked(call, function(*args, **kwargs))
    except Escape as escape:
        error = escape.error
    raise error


async def run_async(
    call: SdkCall, function: Callable[..., Awaitable[Any]], args: Any, kwargs: Any
) -> Any:
    try:
        with scope.InTape(call.session, (current, call)):
            return _checked(call, await function(*args, **kwargs))
    except Escape as escape:
        error = escape.error
    raise error


def _checked(call: SdkCall, result: Any) -> Any:
    if call.tagged_path is not None:
        message = (
            "This client's http_client answered without using an httpx transport, so the call "
            "was not taped. Give it a custom transport instead of overriding `send`."
        )
        raise call.session.report(TapeUnsupportedError(message))
    return result


def refuse_keyless(client: object) -> None:
    if missing_keys.placeholder_given:
        missing_keys.refuse_placeholder(
            getattr(client, name, None) for name in ("api_key", "project")
        )


def validate_headers(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Put off the SDK's complaint about a missing key until the request would go out."""
    try:
        return wrapped(*args, **kwargs)
    except TypeError:
        call = current.get()
        if call is None:
            raise
        call.lacks_key = True
