"""Ends code that would wait or try again for ever."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from traceback import walk_stack
from types import FrameType
from typing import Any, NoReturn

_SHORTEST_PAUSE = 0.02  # seconds. Less is a poll, or a turn for other tasks.


class Stop(BaseException):
    """No Exception, which a retry loop would catch."""


class Watchdog:
    def __init__(self, patience: float) -> None:
        self.patience = patience  # seconds
        self.has_fired = False
        self.cancel: Callable[[], object] | None = None  # gentler, so it is tried first
        self._has_alarm = False
        self._pausing: set[int] = set()  # threads
        self._stopped: set[FrameType] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as undo:
            undo.callback(self._stopped.clear)
            for module in filter(None, map(sys.modules.get, ("time", "asyncio", "anyio", "trio"))):
                undo.callback(setattr, module, "sleep", module.sleep)
                vars(module)["sleep"] = partial(self._sleep, module.sleep)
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
        self._pausing.add(threading.get_ident())

    def stop(self) -> NoReturn:
        """A frame that has outlived the last stop has a bare `except:`. It is stopped in there."""
        frames = [frame for frame, _ in walk_stack(sys._getframe())]
        if catching := next((frame for frame in frames if frame in self._stopped), None):
            catching.f_trace = _stop_at_next_line
            sys.settrace(lambda *_: None)
        self._stopped.update(frames)
        raise Stop

    def _set_alarm(self, seconds: float) -> tuple[float, float]:
        return signal.setitimer(signal.ITIMER_REAL, seconds, seconds)

    def _on_alarm(self, *_: object) -> None:
        cancel, self.cancel, self.has_fired = self.cancel, None, True
        (cancel or self.stop)()

    def _sleep(self, real: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if args and args[0] > _SHORTEST_PAUSE and threading.get_ident() in self._pausing:
            self._pausing.discard(threading.get_ident())
            args = (0, *args[1:])
        return real(*args, **kwargs)


def _stop_at_next_line(_: FrameType, event: str, __: object) -> Any:
    if event == "line":
        raise Stop
    return _stop_at_next_line
