"""Ends code that would wait or try again for ever."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from traceback import walk_stack
from types import FrameType
from typing import Any, NoReturn

from wrapt import FunctionWrapper

_SHORTEST_PAUSE = 0.02  # seconds. Less is a poll, or a turn for other tasks.
_LONG_PAUSE = 2  # in a thread that has met no failure. Less may be a wait for the one that has.


class Stop(BaseException):
    """No Exception, which a retry loop would catch."""


class Watchdog:
    def __init__(self, patience: float) -> None:
        self.patience = patience  # seconds
        self.has_fired = False
        self.cancel: Callable[[], object] | None = None  # gentler, so it is tried first
        self._has_alarm = False
        self.pausing: set[int] = set()  # the threads whose next sleep is skipped
        self._stopped: set[FrameType] = set()
        self._callers: set[FrameType] = set()  # the sweep's own, which must go on
        self._sleeps: list[Callable[..., Any]] = []
        self._undo = ExitStack()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with self._undo as undo:
            self._callers.update(_frames())
            undo.callback(self._callers.clear)
            undo.callback(self._stopped.clear)
            for module in filter(None, map(sys.modules.get, ("time", "asyncio", "anyio", "trio"))):
                self._sleeps.append(module.sleep)
                self._shorten_sleep(vars(module))
            if (
                hasattr(signal, "setitimer")
                and threading.current_thread() is threading.main_thread()
            ):
                # Another alarm, such as pytest-timeout's, stands still meanwhile.
                undo.callback(signal.setitimer, signal.ITIMER_REAL, *self._set_alarm(0))
                before = signal.signal(signal.SIGALRM, self._on_alarm)
                undo.callback(signal.signal, signal.SIGALRM, before)
                undo.callback(self._set_alarm, 0)
                self._has_alarm = True
                undo.callback(setattr, self, "_has_alarm", False)
            yield

    def wait_anew(self) -> None:
        if self._has_alarm:
            self._set_alarm(self.patience)

    def skip_next_pause(self) -> None:
        """This thread has met a failure, so that is how it backs off."""
        self.pausing.add(threading.get_ident())
        for frame in _frames():  # for `from time import sleep`
            self._shorten_sleep(frame.f_globals)

    def stop(self) -> NoReturn:
        """A frame that has outlived the last stop has a bare `except:`. It is stopped in there."""
        frames = [frame for frame in _frames() if frame not in self._callers]
        if catching := next((frame for frame in frames if frame in self._stopped), None):
            catching.f_trace = _stop_at_next_line
            if threading.current_thread() is threading.main_thread():
                self._undo.callback(sys.settrace, sys.gettrace())  # coverage's, or a debugger's
            sys.settrace(lambda *_: None)
        self._stopped.update(frames)
        raise Stop("The sweep gave up on this run.")

    def _set_alarm(self, seconds: float) -> tuple[float, float]:
        return signal.setitimer(signal.ITIMER_REAL, seconds, seconds)

    def _on_alarm(self, *_: object) -> None:
        cancel, self.cancel, self.has_fired = self.cancel, None, True
        (cancel or self.stop)()

    def _shorten_sleep(self, names: dict[str, Any]) -> None:
        for real in (each for each in self._sleeps if each is names.get("sleep")):
            self._undo.callback(names.update, sleep=real)
            names["sleep"] = FunctionWrapper(real, self._sleep)  # `mock` must see it as async

    def _sleep(self, real: Any, _: object, args: Any, kwargs: Any) -> Any:
        own = self.pausing & {threading.get_ident()}
        if self.pausing and args and args[0] > (_SHORTEST_PAUSE if own else _LONG_PAUSE):
            self.pausing -= own or self.pausing
            args = (0, *args[1:])
        return real(*args, **kwargs)


def _frames() -> list[FrameType]:
    return [frame for frame, _ in walk_stack(sys._getframe(1))]


def _stop_at_next_line(_: FrameType, event: str, __: object) -> Any:
    if event == "line":
        raise Stop
    return _stop_at_next_line
