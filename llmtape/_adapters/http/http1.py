"""What the adapters for urllib3, aiohttp and http.client share.

Each hands its library an answer as HTTP/1.1, so the library builds its own response object.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any

from llmtape._adapters.shared import other_mocks, releases, retries, sdk_call
from llmtape._adapters.shared.other_mocks import Place
from llmtape._adapters.shared.patch import LenientPackage, Package, Target, apply
from llmtape._adapters.shared.retries import RetryLoop
from llmtape._adapters.shared.sdk_call import SdkCall
from llmtape._config.endpoints import address_of
from llmtape._exchange.responses import TapedResponse
from llmtape._routing import missing_keys, router

Headers = Iterable[tuple[str, str]]
# These headers no longer hold once a body has been read and decompressed.
OF_THE_ENCODING = ("content-encoding", "content-length", "transfer-encoding")
# http.client has these too, but importing it loads its adapter, which needs this module.
_REASONS = {status.value: status.phrase for status in HTTPStatus}
# Set by a provider's package that sends through one of these libraries.
sending_package: ContextVar[releases.Sdk | None] = ContextVar("llmtape package", default=None)


class Library(LenientPackage):
    """A missing hook fails the LLM calls that go through this library, and nothing else."""

    def __init__(self, name: str, version: str, mock_places: list[Place], entrance: str) -> None:
        """`entrance` is a method that takes a method and a URL."""
        super().__init__(name, version)
        self._mock_places, self._entrance = mock_places, entrance

    def lacks(self, target: str) -> None:
        if not self.missing:
            guard = Target(self.name, self._entrance, self._guard, since=None)
            apply([guard], Package(self.name, self.version))
        super().lacks(target)

    def call_for(
        self, method: str, url: str, headers: Any = None, loop: RetryLoop | None = None
    ) -> SdkCall | None:
        """None if the request goes out untaped. `loop` is the library's own, if it has one."""
        releases.refuse_unhooked(address_of(url))
        package = sending_package.get()
        route = None
        if not (sdk_call.current.get() or other_mocks.will_answer(self._mock_places)):
            route = router.route(method, url, package.provider if package else None)
        if route and self.missing:
            raise route.session.report(self.refusal())
        if package and not route:
            missing_keys.refuse_placeholder(headers.values() if headers else ())
        loop = retries.current_loop() if package else loop or RetryLoop()
        return loop.call_for(route, (package or self).label)

    def _guard(self, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
        """The hook that would have seen the request may be the one that is missing."""
        if self.missing and router.is_watching():
            method, url = (*args, *kwargs.values())[:2]
            package = sending_package.get()
            method, url = str(method).upper(), str(url)
            if router.would_take(method, url, package.provider if package else None):
                self.call_for(method, url)
        return wrapped(*args, **kwargs)


def whole_url(scheme: str, host: str, port: int | None, target: str) -> str:
    """A proxy that opens no tunnel is given the whole of it."""
    if target.lower().startswith(("http://", "https://")):
        return target
    host = f"[{host.strip('[]')}]" if ":" in host else host
    is_usual = port in (None, 443 if scheme == "https" else 80)
    origin = host if is_usual else f"{host}:{port}"
    return f"{scheme}://{origin}/{target.removeprefix('/')}"


def joined(headers: Iterable[tuple[object, object]]) -> dict[str, str]:
    """From any library's pairs of text or bytes. The names come in lower case."""
    result: dict[str, str] = {}
    for given, value in headers:
        name = _text(given).lower()
        result[name] = f"{result[name]}, {_text(value)}" if name in result else _text(value)
    return result


def _text(header: object) -> str:
    if not isinstance(header, bytes):
        return str(header)
    try:
        return header.decode()
    except UnicodeDecodeError:
        return header.decode("latin-1")


def written(taped: TapedResponse) -> Iterator[bytes]:
    """For http.client to parse."""
    yield head_of(taped, "latin-1")
    yield from in_chunks(taped) if taped.length is None else [taped.head.content]


def head_of(taped: TapedResponse, encoding: str) -> bytes:
    """A live head is kept as it came, with its repeated headers."""
    head, live = taped.head, taped.original
    reason = head.reason if live is None else live.reason
    headers = head.header_lines if live is None else live.headers.items()
    return written_head(head.status, reason, headers, taped.length, encoding)


def written_head(
    status: int, reason: str | None, headers: Headers, length: int | None, encoding: str
) -> bytes:
    """For a decompressed body, which comes in chunks if it has no `length`."""
    lines = [f"HTTP/1.1 {status} {_REASONS.get(status, '') if reason is None else reason}"]
    lines += [f"{k}: {v}" for k, v in headers if k.lower() not in OF_THE_ENCODING]
    lines.append("Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}")
    # A cassette that was edited by hand may have a line break in a header.
    text = "".join(line.replace("\r", " ").replace("\n", " ") + "\r\n" for line in [*lines, ""])
    try:
        return text.encode(encoding, "surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def in_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """If `chunks` raises, the body has no end, which a client takes for a broken stream."""
    for chunk in filter(None, chunks):
        yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
    yield b"0\r\n\r\n"


class Wire(io.RawIOBase):
    """In the place of a socket. A read waits for one piece at most."""

    def __init__(self, pieces: Iterable[bytes], on_close: Callable[[], None]) -> None:
        self._pieces, self._on_close = filter(None, pieces), on_close
        self._rest, self._position = memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        self._position += size
        return size

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._on_close()
