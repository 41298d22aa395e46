"""DSPy above its transport: its retries, its errors, its keys and its cache."""

import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Any

from llmtape._adapters.shared import retries
from llmtape._adapters.shared.patch import (
    LenientPackage,
    Target,
    apply,
    skipped_when,
    within,
    within_async,
)
from llmtape._config.endpoints import Endpoint
from llmtape._errors import LLMTapeError
from llmtape._routing import missing_keys, untaped
from llmtape._tape import scope
from llmtape._tape.session import Session

_CACHE, _LM15 = "dspy.clients.cache", "dspy._vendor.lm15"
_caches: weakref.WeakKeyDictionary[Session, Any] = weakref.WeakKeyDictionary()


class DspyPackage(LenientPackage):
    def patch(self) -> None:
        no_sign_in = skipped_when(_nothing_goes_out, missing_keys.PLACEHOLDER)
        table = [
            ("dspy", "BaseLM.__call__", within(self._calling)),
            ("dspy", "BaseLM.acall", within_async(self._calling)),
            ("dspy.clients.execution", "_delay", retries.no_retry_delay),
            (_CACHE, "Cache.{get,put}", _tapes_cache),
            (f"{_LM15}.router", "_build_lm", _without_key),
            (f"{_LM15}.cloud.chains", "_CachingProvider.__call__", no_sign_in),
        ]
        apply([Target(*row, since=None) for row in table], self)

    @contextmanager
    def _calling(self, lm: Any, /, *_: Any, **__: Any) -> Iterator[None]:
        if self.missing and isinstance(getattr(lm, "engine", ""), str):  # not the app's own engine
            untaped.check()
            if session := scope.taping():
                raise session.report(self.refusal())
        with retries.inside(loop := retries.RetryLoop()):
            try:
                yield
                return
            except Exception as error:  # DSPy wraps what it does not know in an error of its own.
                cause, ours = error.__cause__, loop.call and loop.call.error
                if not (isinstance(cause, LLMTapeError) or (cause and cause is ours)):
                    raise
        raise cause from cause.__cause__


def _nothing_goes_out() -> bool:
    """For a sign-in, which comes before the request's address is known."""
    session = scope.active()
    if not (session and session.offline):
        return False
    return not any(Endpoint.parse(entry).lets_out for entry in session.settings.endpoints)


def _tapes_cache(wrapped: Any, cache: Any, args: Any, kwargs: Any) -> Any:
    """Each tape has a cache of its own, in memory.

    A hit from an earlier run would never be recorded, and a scripted reply in the cache on disk
    would answer the real app.
    """
    session = scope.taping()
    if not (session and (cache.enable_memory_cache or cache.enable_disk_cache)):
        return wrapped(*args, **kwargs)
    if session not in _caches:
        _caches.setdefault(session, _memory_cache())
    if (own := _caches[session]) is cache:
        return wrapped(*args, **kwargs)
    return getattr(own, wrapped.__name__)(*args, **kwargs)


def _memory_cache() -> Any:
    kind = import_module(_CACHE).Cache
    return kind(enable_disk_cache=False, enable_memory_cache=True, disk_cache_dir=None)


def _without_key(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    try:
        return wrapped(*args, **kwargs)
    except Exception as error:
        if type(error).__name__ != "MissingCredentialError" or not missing_keys.may_be_missing():
            raise
        key = _key_in(getattr(error, "env_keys", ()))
    resolution, config, *rest = args
    api_keys = {**(config.api_keys or {}), resolution.provider: key}
    return wrapped(resolution, replace(config, api_keys=api_keys), *rest, **kwargs)


def _key_in(variables: tuple[str, ...]) -> Callable[[], str]:
    """The LM keeps this, and DSPy would have found a key that is set later."""
    return lambda: (
        next(filter(None, map(os.getenv, variables)), None) or missing_keys.give_placeholder()
    )
