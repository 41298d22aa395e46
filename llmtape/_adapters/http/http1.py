"""What the adapters for urllib3 and aiohttp share.

Each hands its library an answer as HTTP/1.1, so the library builds its own response object.
"""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from http.client import responses
from typing import Any
from urllib.parse import unquote, urlsplit

from llmtape._adapters.shared import other_mocks, releases, sdk_call
from llmtape._adapters.shared.patch import LenientPackage, Package, Target, apply
from llmtape._config.endpoints import address_of
from llmtape._exchange.exchange import Exchange
from llmtape._http.messages import SentRequest
from llmtape._routing import missing_keys, router

Headers = Iterable[tuple[str, str]]
# How the libraries' errors are named when a server has closed the connection without an answer.
HUNG_UP = ("Remote", "ConnectionReset", "ServerDisconnected")
# These headers no longer hold once a body has been read and decompressed.
OF_THE_ENCODING = ("content-encoding", "content-length", "transfer-encoding")


@dataclass
class Sender:
    """One call of a package, with all its attempts."""

    label: str
    provider: str | None = None  # if the package makes only LLM calls
    attempt: Exchange | None = None  # the latest, unless that was not taped

    @property
    def was_offline(self) -> bool:
        return bool(self.attempt and not self.attempt.recording)

    def exchange(
        self,
        route: router.Route,
        method: str,
        url: str,
        headers: Headers,
        content: bytes,
        timeout: float | None,
    ) -> Exchange:
        path, by_name = unquote(urlsplit(url).path), joined(headers)
        sent = SentRequest(
            route.provider, method, url, path, by_name, content, timeout, None, self.label
        )
        self.attempt = Exchange(route.session, sent, self.attempt)
        return self.attempt


# Set by a provider's package that sends through one of these libraries.
sender: ContextVar[Sender | None] = ContextVar("llmtape sender", default=None)


class Library(LenientPackage):
    """A missing hook fails the LLM calls that go through this library, and nothing else."""

    def __init__(self, name: str, version: str, stack: str, entrance: str) -> None:
        """`stack` is for `other_mocks`. `entrance` is a method that takes a method and a URL."""
        super().__init__(name, version)
        self._stack, self._entrance = stack, entrance

    def lacks(self, target: str) -> None:
        if not self.missing:
            guard = Target(self.name, self._entrance, self._guard, since=None)
            apply([guard], Package(self.name, self.version))
        super().lacks(target)

    def route(self, method: str, url: str, headers: Any = None) -> router.Route | None:
        releases.refuse_unhooked(address_of(url))
        package = sender.get()
        route = None
        if not (sdk_call.current.get() or other_mocks.will_answer(self._stack)):
            route = router.route(method, url, package.provider if package else None)
        if route and self.missing:
            raise route.session.report(self.refusal())
        if package and not route:
            package.attempt = None
            missing_keys.refuse_placeholder(headers.values() if headers else ())
        return route

    def _guard(self, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        """The hook that would have seen the request may be the one that is missing."""
        if self.missing and router.is_watching():
            method, url = (*args, *kwargs.values())[:2]
            package = sender.get()
            method, url = str(method).upper(), str(url)
            if router.would_take(method, url, package.provider if package else None):
                self.route(method, url)
        return wrapped(*args, **kwargs)


def joined(headers: Headers) -> dict[str, str]:
    result: dict[str, str] = {}
    for name, value in headers:
        name = name.lower()
        result[name] = f"{result[name]}, {value}" if name in result else value
    return result


def head_of(
    status: int, reason: str | None, headers: Headers, length: int | None, encoding: str
) -> bytes:
    """For a decompressed body, which comes in chunks if it has no `length`."""
    lines = [f"HTTP/1.1 {status} {reason or responses.get(status, '')}"]
    lines += [f"{k}: {v}" for k, v in headers if k.lower() not in OF_THE_ENCODING]
    lines.append("Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}")
    # A cassette that was edited by hand may have a line break in a header.
    text = "".join(line.replace("\r", " ").replace("\n", " ") + "\r\n" for line in [*lines, ""])
    try:
        return text.encode(encoding, "surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")
