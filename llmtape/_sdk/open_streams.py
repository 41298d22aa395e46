"""The streams that are being recorded, and the moments at which their rest must be read."""

from __future__ import annotations

import atexit
import os
import sys
from operator import attrgetter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

    from llmtape._sdk.tee import Tee

tees: set[Tee] = set()

# Before a live call, lest they use up the client's connections.
LEFT = attrgetter("is_left")
# While we wait for another recorder, which may itself be waiting for one of these.
IDLE = attrgetter("is_idle")


def finish(which: Callable[[Tee], bool], error: BaseException | None = None) -> None:
    for tee in filter(which, list(tees)):
        tee.finish_now(error)


async def finish_async(which: Callable[[Tee], bool], error: BaseException | None = None) -> None:
    for tee in filter(which, list(tees)):
        await tee.finish_here(error)


def closing_client(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    """Wraps `close` and `__exit__`, which would cut the client's streams."""
    finish(lambda tee: tee.http_client is client, sys.exc_info()[1])
    return wrapped(*args, **kwargs)


async def closing_async_client(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    try:
        await finish_async(lambda tee: tee.http_client is client, sys.exc_info()[1])
    finally:
        result = await wrapped(*args, **kwargs)
    return result


@atexit.register
def _finish_all() -> None:
    for tee in list(tees):
        tee.finish_now()
        tee.give_up()


if hasattr(os, "register_at_fork"):  # the connections are the parent's
    os.register_at_fork(after_in_child=tees.clear)
