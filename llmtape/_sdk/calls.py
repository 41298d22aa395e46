"""The call layer: the one method that all of an SDK's routes go through.

It tags the SDK's request, lets our errors past the retry loop, and skips that loop's sleeps.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from llmtape._errors import TapeUnsupportedError
from llmtape._sdk import keys, methods
from llmtape._sdk.patch import Wrapper
from llmtape._tape import scope
from llmtape._tape.outgoing import Served
from llmtape._tape.session import Session

TAG = "llmtape"


class Escape(BaseException):
    """Carries an error through an SDK, which would wrap and retry any plain Exception."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class SdkCall:
    """One call of an SDK, with all its attempts."""

    def __init__(self, session: Session, provider: str, sdk_version: str, client: Any) -> None:
        self.session, self.provider, self.sdk_version = session, provider, sdk_version
        self.client = client
        self.kwargs: dict[str, Any] | None = None
        if invocation := methods.invocation.get():
            invocation.sending()
            self.kwargs = invocation.kwargs
        self.tagged_url: Any = None  # of a request that has yet to reach the wire
        self.http_clients: tuple[Any, ...] = ()  # every request that these build is tagged
        self.counted_headers: dict[str, str] = {}  # matched as if they were sent
        self.single_use_connection = False
        self.lacks_key = False
        self.went_live = False  # the latest attempt
        # A scripted error and its request. The SDK's retries get it again.
        self.standing: tuple[bytes, Served] | None = None

    def tag(self, request: Any) -> None:
        request.extensions[TAG] = self
        self.tagged_url = request.url


current: ContextVar[SdkCall | None] = ContextVar("llmtape call", default=None)
Prepare = Callable[[SdkCall, tuple[Any, ...], dict[str, Any]], None]


def layer(
    provider: str, sdk_version: str, prepare: Prepare | None = None
) -> tuple[Wrapper, Wrapper]:
    """The wrappers for an SDK's sync and async method."""

    def begin(client: Any, args: Any, kwargs: Any) -> SdkCall | None:
        session = scope.active()
        if session is None or not session.intercepts:
            if session is None:
                keys.refuse_if_untaped()
            keys.refuse_placeholder(client)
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
        with scope.Inside(call.session, (current, call)):
            return _checked(call, await function(*args, **kwargs))
    except Escape as escape:
        error = escape.error
    raise error


def _checked(call: SdkCall, result: Any) -> Any:
    if call.tagged_url is not None:
        error = TapeUnsupportedError(
            "This client's http_client answered without using an httpx transport, so the call "
            "was not taped. Give it a custom transport instead of overriding `send`."
        )
        call.session.report(error)
        raise error
    return result


def tag_request(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    """Tag the request, not the moment: a token exchange during the call must not be stored."""
    request = wrapped(*args, **kwargs)
    call = current.get()
    if call and call.client is client:
        call.tag(request)
    return request


def validate_headers(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Put off the SDK's complaint about a missing key until the request would go out."""
    try:
        return wrapped(*args, **kwargs)
    except TypeError:
        call = current.get()
        if call is None:
            raise
        call.lacks_key = True


def _attempt_was_offline() -> bool:
    call = current.get()
    return bool(call and not call.went_live)


def _poll_was_offline() -> bool:
    session = scope.active()
    last = session and session.log.last_call
    return bool(last and last.source != "recorded")


no_retry_sleep = keys.skipped_when(_attempt_was_offline, 0)
no_poll_sleep = keys.skipped_when(_poll_was_offline)
