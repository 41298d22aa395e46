"""Calls of the packages that have no call layer, as `routing` decides about each request.

They are ollama and cohere. Neither tries again after an error of ours.
"""

from collections.abc import Mapping
from types import ModuleType

from llmtape._adapters.shared import releases, retries, sdk_call
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._routing.router import Route


class HttpxPackage(releases.Sdk):
    """A provider's package that names itself in a header. `mark` is its name and first words."""

    def __init__(self, module: ModuleType, oldest: str, mark: tuple[str, str]) -> None:
        name = module.__name__.partition(".")[0]
        super().__init__(module, name, name, oldest)
        self.prefix, self._mark = f"{name}.", mark

    def is_named_in(self, headers: Mapping[str, str]) -> bool:
        name, start = self._mark
        return headers.get(name, "").startswith(start)

    def call_for(self, route: Route | None) -> SdkCall | None:
        method = sdk_call.method_call.get()
        is_own_method = method and not method.has_sent  # not one that runs this call as a tool
        if method:
            method.sending()
        return retries.current_loop().call_for(route, self.label, self if is_own_method else None)


def package_of(headers: Mapping[str, str], caller: releases.Sdk | None) -> HttpxPackage | None:
    """The header holds under any tracer, and the caller where a cloud's client drops the header."""
    for package in list(releases.sdks.values()):
        is_caller = package is caller and not package.missing
        if isinstance(package, HttpxPackage) and (is_caller or package.is_named_in(headers)):
            return package
    return None
