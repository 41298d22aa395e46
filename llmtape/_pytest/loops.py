"""Older pytest-asyncio closes its loop with tasks pending, such as one that saves a stream."""

import sys
from typing import Any

import pytest


def finish_streams_before_teardown(value: Any, request: pytest.FixtureRequest) -> None:
    """If a fixture's value is an event loop."""
    asyncio = sys.modules.get("asyncio")
    # Not `isinstance`, which would wake a lazy proxy.
    if asyncio and issubclass(type(value), asyncio.AbstractEventLoop):
        request.addfinalizer(lambda: _finish_streams(value))


def _finish_streams(loop: Any) -> None:
    streams = sys.modules.get("llmtape._sdk.open_streams")
    if streams and streams.tees and not (loop.is_closed() or loop.is_running()):
        loop.run_until_complete(
            streams.finish_async(lambda tee: getattr(tee, "is_on_this_loop", False))
        )
