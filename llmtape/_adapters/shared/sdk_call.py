"""The call layer: the one method that all of an SDK's routes go through.

It tags the SDK's request, and lets our errors past the retry loop.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from llmtape._adapters.shared.patch import Wrapper
from llmtape._config.endpoints import Address, address_of
from llmtape._errors import TapeUnsupportedError
from llmtape._exchange.exchange import Exchange
from llmtape._routing import missing_keys, untaped
from llmtape._tape import scope
from llmtape._tape.session import Session


class Escape(BaseException):
    """Carries an error through an SDK, which would wrap and retry any plain Exception."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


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
    """One call of an SDK, with all its attempts."""

    def __init__(self, session: Session, provider: str, sdk_version: str, client: Any) -> None:
        self.session, self.provider, self.sdk_version = session, provider, sdk_version
        self.client = client
        self.kwargs: dict[str, Any] | None = None
        if method := method_call.get():
            method.sending()
            self.kwargs = method.kwargs if client is not None else None
        self.attempt: Exchange | None = None  # the latest
        self.tagged_path: str | None = None  # of a request that has yet to reach the wire
        self.http_clients: tuple[object, ...] = ()  # every request that these build is tagged
        self.counted_headers: dict[str, str] = {}  # matched as if they were sent
        self.detour: Any = None  # sends the live requests, in place of the client's transport
        self.single_use_connection = self.lacks_key = self.is_sending = False

    def escaping(self, error: BaseException) -> BaseException:
        """What to raise at the wire, so that the app gets `error` as it is."""
        return Escape(error) if current.get() is self else error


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
            if untaped.is_watched():
                untaped.refuse(_address(client, (*args, *kwargs.values())))
            refuse_keyless(client)
            return None
        call = SdkCall(session, provider, sdk_version, client)
        if prepare:
            prepare(call, args, kwargs)
        return call

    def sync(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        call = begin(client, args, kwargs)
        return run(call, wrapped, args, kwargs) if call else wrapped(*args, **kwargs)

    async def asynchronous(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
        call = begin(client, args, kwargs)
        return await (run_async(call, wrapped, args, kwargs) if call else wrapped(*args, **kwargs))

    return sync, asynchronous


def _address(client: object, arguments: tuple[Any, ...]) -> Address | None:
    """Where a call will go, from its request or from the options that one is built from."""
    url = next((str(each.url) for each in arguments if hasattr(each, "url")), None)
    if url and "://" not in url:
        url = f"{str(getattr(client, 'base_url', '')).rstrip('/')}/{url.lstrip('/')}"
    # Gemini's downloads have only a path.
    url = url or getattr(getattr(client, "_http_options", None), "base_url", None)
    return address_of(url) if url else None


def run(call: SdkCall, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    token = current.set(call)
    try:
        result = function(*args, **kwargs)
    except Escape as escape:
        error = escape.error
    else:
        return _checked(call, result)
    finally:
        current.reset(token)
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
