"""Which tape is active, and running code inside one."""

import sys
from collections.abc import (
    AsyncGenerator,
    Awaitable,
    Callable,
    Container,
    Coroutine,
    Generator,
    Iterator,
)
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar

from llmtape._errors import LLMTapeError
from llmtape._tape.session import Session, open_tapes
from llmtape._util.tracebacks import shorten

T = TypeVar("T")
_AtEnd = Callable[[BaseException | None], Awaitable[None]]
_GENERATOR, _COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x200  # flags of code objects

entered: ContextVar[Session | None] = ContextVar("llmtape", default=None)
_fallback: Session | None = None
# The `with` blocks that are open in generators, each with the call that entered it. A caller may
# run each step in another context, as Starlette does, and the variable above is lost at each yield.
in_generators: dict[FrameType, list[tuple[Session, FrameType]]] = {}


def generators_around(entering: FrameType) -> dict[FrameType, FrameType]:
    """The generator that enters a `with` block here, through whatever helpers, and its call.

    Those of `@contextmanager` functions on the way are listed too.
    """
    found, call, in_task = {}, entering, False
    # A taped function keeps its blocks in.
    while (frame := call.f_back) and frame.f_globals is not globals():
        flags = frame.f_code.co_flags
        if in_task and not flags & (_COROUTINE | _ASYNC_GENERATOR):
            break  # This is the event loop, which runs other tasks too. trio's is a generator.
        if flags & (_GENERATOR | _ASYNC_GENERATOR):
            found[frame] = call
            if not (frame.f_back and frame.f_back.f_code.co_name in ("__enter__", "__aenter__")):
                break
        call, in_task = frame, bool(flags & (_COROUTINE | _ASYNC_GENERATOR))
    return found


def carried() -> Session | None:
    """The innermost tape around the running code."""
    session = entered.get()
    call = sys._getframe() if in_generators else None
    while call and (frame := call.f_back):
        if blocks := in_generators.get(frame):
            block, entered_by = blocks[-1]
            # While the call that entered the block lasts, the generator has not yielded.
            is_intact = call is entered_by or (session and block in session.chain())
            return session if is_intact else block
        if frame.f_globals is globals() and frame.f_code.co_flags & (_GENERATOR | _ASYNC_GENERATOR):
            break  # A taped generator keeps its own tape, whoever resumes it.
        call = frame
    return session


def active() -> Session | None:
    """A tape that has exited still serves its threads and tasks: they must not go out live."""
    session = carried()
    if _fallback is not None and (session is None or not session.is_running):
        return _fallback
    return session


def taping() -> Session | None:
    """The active tape, unless it lets calls pass."""
    session = active()
    return session if session and session.intercepts else None


def mocked() -> Session | None:
    """The active tape, if a test's mocks answer it."""
    session = active()
    return session if session and session.mocks else None


def around_new_tape() -> tuple[Session | None, bool]:
    """The tape that encloses a new one, and whether the new one may only replay.

    A worker can outlive the tape that started it. Its later jobs are not part of that tape, but
    must not pay if that tape could not.
    """
    outer, only_replays = active(), False
    while outer and not outer.is_running and outer is not _fallback:
        only_replays |= bool(outer.scripts) or outer.settings.replay_only
        outer = outer.outer
    return outer, only_replays


def all_open() -> list[Session]:
    return [tape for tape in (ref() for ref in list(open_tapes)) if tape and tape.is_open]


def innermost_open(home: Session | None, strangers: Container[Session]) -> Session | None:
    """The tape for a request from another process, to a server that was started in `home`.

    Tapes that are open side by side have an equal claim, so it goes to the one around them.
    `strangers` have none.
    """
    root = home if home and home.is_open else _fallback
    tapes = [t for t in all_open() if (root in t.chain() if root else t not in strangers)]
    # A tape that is around all the others, or inside them.
    fitting = (t for t in tapes if all(t in o.chain() or o in t.chain() for o in tapes))
    return max(fitting, key=lambda tape: len(tape.chain()), default=None)


def fall_back_on(session: Session) -> None:
    """As `falling_back_on`, for the rest of the process's life."""
    global _fallback
    _fallback = session


def forget_parents_tapes() -> None:
    """In a forked worker, whose work may come from any tape or from none."""
    global _fallback
    entered.set(None)
    in_generators.clear()
    if _fallback and not _fallback.is_running:
        _fallback = None


@contextmanager
def falling_back_on(session: Session | None) -> Iterator[None]:
    """Meanwhile it serves calls that have no tape, or whose tape has exited, in any thread."""
    global _fallback
    before, _fallback = _fallback, session
    try:
        yield
    finally:
        _fallback = before


class InTape:
    """Puts context variables in force for each step of some code, and only for those steps.

    What the code sets them to is kept for its next step, so a `with tape():` may span a yield.
    """

    def __init__(self, session: Session, *others: tuple[ContextVar[Any], Any]) -> None:
        self._session = session
        self._values = [(entered, session), *others]
        self._tokens: list[Any] = []

    def __enter__(self) -> None:
        self._session.resumed.append(self)
        self._tokens = [variable.set(value) for variable, value in self._values]

    def __exit__(self, *_: object) -> None:
        self._session.resumed.pop()
        self._values = [(variable, variable.get()) for variable, _ in self._values]
        try:
            for token in self._tokens:
                token.var.reset(token)
        except ValueError:
            pass  # The garbage collector closed a coroutine from another context.

    def generator(self, inner: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        step: Callable[[Any], Any] = inner.send
        sent = None
        while True:
            try:
                with self:
                    item = step(sent)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            except LLMTapeError as error:
                shorten(error)
                raise
            try:
                step, sent = inner.send, (yield item)
            except GeneratorExit:
                with self:
                    inner.close()
                raise
            except BaseException as error:
                step, sent = inner.throw, error

    def async_generator(
        self, inner: AsyncGenerator[Any, Any], at_end: _AtEnd | None = None
    ) -> AsyncGenerator[Any, Any]:
        generator: AsyncGenerator[Any, Any] = relay(lambda: inner, self, at_end)()
        return generator


def relay(
    start: Callable[..., AsyncGenerator[Any, Any]],
    around: AbstractContextManager[None] | None = None,
    at_end: _AtEnd | None = None,
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """An async generator function that does what `yield from start(...)` would."""

    async def relayed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = start(*args, **kwargs)
        step: Callable[[Any], Awaitable[Any]] = inner.asend
        sent = ending = None
        try:
            while True:
                try:
                    with around or nullcontext():
                        item = await _unhooked(step, sent)
                except StopAsyncIteration:
                    return
                try:
                    step, sent = inner.asend, (yield item)
                except GeneratorExit:
                    with around or nullcontext():
                        await inner.aclose()
                    raise
                except BaseException as error:
                    step, sent = inner.athrow, error
        except BaseException as error:
            ending = error
            shorten(error)
            raise
        finally:
            if at_end:
                await at_end(ending)

    return relayed


def _unhooked(step: Callable[[Any], Awaitable[Any]], sent: Any) -> Awaitable[Any]:
    """Keep the event loop from closing the inner generator itself, at the same time as we do."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda generator: None)
    try:
        return step(sent)
    finally:
        sys.set_asyncgen_hooks(*hooks)


class Unstarted:
    """Closes a coroutine whose wrapper is cancelled before it starts, lest Python warn of it."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self.coroutine = coroutine

    def __del__(self) -> None:
        if getattr(self.coroutine, "cr_await", None) is None:
            self.coroutine.close()
