"""An SDK does not wait between attempts or polls that were answered offline."""

from types import FunctionType, MethodType
from typing import Any

from llmtape._adapters.shared import sdk_call
from llmtape._adapters.shared.patch import skipped_when
from llmtape._tape import scope


def _attempt_was_offline() -> bool:
    call = sdk_call.current.get()
    if call is None:
        return False
    # With no attempt, its request either failed before the wire or was let out there.
    return call.was_offline if call.attempt else call.tagged_path is not None


def _poll_was_offline() -> bool:
    session = scope.active()
    last = session and session.log.last_call
    return bool(last and last.source != "recorded")


no_retry_delay = skipped_when(_attempt_was_offline, 0)
no_poll_sleep = skipped_when(_poll_was_offline, 0)


class _Sleepless:
    """A module, with another `sleep`."""

    def __init__(self, module: object, sleep: object) -> None:
        self._module, self.sleep = module, sleep

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _sleep(_: float) -> None:
    pass


async def _sleep_async(_: float) -> None:
    pass


_SLEEPS = {"time": _sleep, "anyio": _sleep_async}


def no_retry_sleep(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    """For a method that sleeps, but also logs and calls the app's hooks.

    A copy of it runs, which alone sees the sleepless modules. The app's hooks see the real ones.
    """
    method = getattr(wrapped, "__func__", None)
    if not (_attempt_was_offline() and type(method) is FunctionType):
        return wrapped(*args, **kwargs)
    names = method.__globals__
    names = names | {key: _Sleepless(names.get(key), sleep) for key, sleep in _SLEEPS.items()}
    copy = FunctionType(method.__code__, names, None, method.__defaults__, method.__closure__)
    copy.__kwdefaults__ = method.__kwdefaults__
    return MethodType(copy, client)(*args, **kwargs)
