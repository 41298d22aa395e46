"""What an SDK sends past its hooks, in a release that is older or newer than those we know.

The SDK is recognized by its frames on the stack. On httpx, a request to a known API is still
taped. Any other is refused, and so is whatever such a release sends through requests or aiohttp.
"""

import sys
from traceback import walk_stack
from types import ModuleType

from llmtape._adapters.shared import sdk_call
from llmtape._adapters.shared.patch import LenientPackage
from llmtape._config.endpoints import Address
from llmtape._errors import TapeUnsupportedError
from llmtape._routing import untaped
from llmtape._tape import scope

_STACKS = ("httpx", "httpx2", "requests", "aiohttp")
# The modules whose frames lie between the code that sends a request and the wire.
_PLUMBING = ("httpx.", "httpx2.", "wrapt.", "contextlib.", "llmtape.")
sdks: dict[str, "Sdk"] = {}


class Sdk(LenientPackage):
    """A provider's own package. `oldest` is the first release that llmtape supports."""

    def __init__(self, module: ModuleType, name: str, provider: str, oldest: str) -> None:
        super().__init__(name, getattr(module, "__version__", "0"))
        self.provider, self.prefix = provider, f"{module.__name__}."
        self._oldest = oldest
        sdks[name] = self

    def lacks(self, target: str) -> None:
        if not (self.missing or self._uses_known_stack()):  # Its calls would not even be seen.
            raise self._error(f"{target} is missing, so calls could go out live")
        super().lacks(target)

    def refuse(self, address: Address | None = None) -> None:
        """For a request that can't be taped. With all hooks in place, recording lets it pass."""
        untaped.check(address)
        session, call = scope.taping(), sdk_call.current.get()
        if session and (session.offline or self.missing):
            cause = f"{min(self.missing)} is missing" if self.missing else "it took a new route"
            error = session.report(self._error(f"{cause}, so this call was refused"))
            raise call.escaping(error) if call else error

    def _error(self, reason: str) -> TapeUnsupportedError:
        if not self.is_at_least(self._oldest):
            return self.unsupported(reason, f"Upgrade {self.name} to {self._oldest} or later.")
        return self.unsupported(reason)

    def _uses_known_stack(self) -> bool:
        own = (m for name, m in sys.modules.copy().items() if f"{name}.".startswith(self.prefix))
        return any(stack in getattr(module, "__dict__", ()) for module in own for stack in _STACKS)


def sender() -> Sdk | None:
    """The SDK that is sending an untagged request just now.

    One that has all its hooks counts only outside a call, where this is no token exchange, and
    only if it is the direct caller: the tools that it runs may make requests of their own.
    """
    call = sdk_call.current.get()
    if call and call.is_sending:  # A transport passes a recording on to a client of its own.
        return None
    is_direct, known = call is None, list(sdks.values())
    for frame, _ in walk_stack(sys._getframe()):
        module = f"{frame.f_globals.get('__name__')}."
        for sdk in known:
            if module.startswith(sdk.prefix) and (is_direct or sdk.missing):
                return sdk
        is_direct = is_direct and module.startswith(_PLUMBING)
        if not (is_direct or any(sdk.missing for sdk in known)):
            break
    return None


def refuse_unhooked(address: Address) -> None:
    """For a request on requests or aiohttp. No SDK that lacks a hook is taped there."""
    if any(sdk.missing for sdk in list(sdks.values())) and (sdk := sender()) and sdk.missing:
        sdk.refuse(address)
