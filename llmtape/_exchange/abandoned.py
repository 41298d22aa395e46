"""Whether the app still waits for what this thread is doing.

A thread can't be cancelled, so its call goes on after the app has timed out and tried again.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_thread = threading.local()  # No context variable: `asyncio.to_thread` brings its own context.


@contextmanager
def when(test: Callable[[], bool]) -> Iterator[None]:
    before, _thread.check = has_given_up(), test
    try:
        yield
    finally:
        _thread.check = before


def has_given_up() -> Callable[[], bool]:
    """For a call that starts now. Any thread may ask it later."""
    return getattr(_thread, "check", lambda: False)
