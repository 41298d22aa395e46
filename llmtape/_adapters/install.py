"""Wrappers go in at the first use of a tape, and into an SDK whenever it is imported."""

import os
import sys
import threading
from importlib import import_module
from types import ModuleType

import wrapt

from llmtape._adapters import patch

_TABLES = {
    "httpx": "clients.httpx",
    "httpx2": "clients.httpx",
    "openai": "sdks.openai",
    "anthropic": "sdks.anthropic",
    "google.genai": "sdks.gemini",
    "threading": "threads",
    "concurrent.futures.thread": "threads",
    "multiprocessing.pool": "threads",
}

_lock = threading.RLock()
_installed = False


def install() -> None:
    global _installed
    with _lock:
        if not _installed:
            for package in _TABLES:
                if sys.modules.get(package):
                    import_module(package)  # waits, if another thread is importing it
                wrap_at_import(package)
            _installed = True
        patch.check()


def wrapped_packages() -> set[str]:
    return _TABLES.keys() & sys.modules.keys() if _installed else set()


def wrap_at_import(package: str) -> None:
    wrapt.register_post_import_hook(_patch, package)


def _patch(package: ModuleType) -> None:
    import_module(f".{_TABLES[package.__name__]}", __package__).patch(package)
    if _installed:
        patch.check()


def _forget_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # another thread may hold it at that moment
    os.register_at_fork(after_in_child=_forget_lock)
