"""The retry loop of a client that has no call layer. Its attempts reach an adapter one by one."""

from contextlib import AbstractContextManager
from contextvars import ContextVar

from llmtape._adapters.shared.patch import skipped_when
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._routing.router import Route
from llmtape._util.context import assigned


class RetryLoop:
    call: SdkCall | None = None  # unless the latest attempt was not taped

    def call_for(self, route: Route | None, version: str, client: object = None) -> SdkCall | None:
        """The same call for each attempt, so that a retry meets a scripted error again."""
        if route is None:
            self.call = None
        elif not (self.call and self.call.session is route.session):
            self.call = SdkCall(route.session, route.provider, version, client)
        elif route.provider != self.call.provider:  # after a redirect
            self.call.provider = route.provider
        return self.call

    @property
    def was_offline(self) -> bool:
        return bool(self.call and self.call.was_offline)


_loop: ContextVar[RetryLoop | None] = ContextVar("llmtape retry loop", default=None)


def inside(loop: RetryLoop) -> AbstractContextManager[None]:
    return assigned(_loop, loop)


def current_loop() -> RetryLoop:
    """Outside any, an attempt stands alone."""
    return _loop.get() or RetryLoop()


no_retry_delay = skipped_when(lambda: current_loop().was_offline, 0)
