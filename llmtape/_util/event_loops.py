"""Waiting under any event loop. anyio serves trio too, but only httpx brings it along."""

import sys
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext, suppress
from importlib import import_module
from typing import Any


async def sleep(seconds: float) -> None:
    await _library().sleep(seconds)


def lock() -> AbstractAsyncContextManager[object]:
    made: AbstractAsyncContextManager[object] = _library().Lock()
    return made


def shielded() -> AbstractContextManager[object]:
    """From a cancelled scope, which cancels each wait. asyncio alone cancels only once."""
    scope = getattr(_library(), "CancelScope", None)
    return scope(shield=True) if scope else nullcontext()


def _library() -> Any:
    if sys.modules.get("anyio") or sys.modules.get("trio"):
        with suppress(ImportError):
            return import_module("anyio")
    return import_module("asyncio")
