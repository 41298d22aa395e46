"""Wrappers go in at the first use of a tape, and into an SDK whenever it is imported."""

import threading
from importlib import import_module
from types import ModuleType

import wrapt

from .._errors import TapeUnsupportedError

_TABLES = {
    "httpx": "http_clients",
    "httpx2": "http_clients",
    "openai": "openai",
    "anthropic": "anthropic",
    "google.genai": "gemini",
    "threading": "threads",
    "concurrent.futures.thread": "threads",
    "multiprocessing.pool": "threads",
}

_lock = threading.RLock()
_installed = False
_problems: list[str] = []


def install() -> None:
    global _installed
    if not _installed:
        with _lock:
            if not _installed:
                for package in _TABLES:
                    try:
                        wrapt.register_post_import_hook(_patch, package)
                    except TapeUnsupportedError:
                        continue  # raised below, once the other packages have their hooks
                _installed = True
    if _problems:
        raise TapeUnsupportedError(_problems[0])


def _patch(package: ModuleType) -> None:
    try:
        import_module(f".{_TABLES[package.__name__]}", __package__).patch(package)
    except TapeUnsupportedError as error:
        _problems.append(str(error))
        raise
