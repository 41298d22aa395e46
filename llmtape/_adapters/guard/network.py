"""The network guard. It is an audit hook, so no other plugin's patch of `socket` displaces it."""

import re
import socket
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from llmtape._adapters.shared import sdk_call
from llmtape._config.endpoints import Address
from llmtape._errors import ConfigError, NetworkBlockedError
from llmtape._routing import router
from llmtape._tape import scope

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_ADVICE = "To allow it, use @pytest.mark.llm_block_network(allowed_hosts=[{host!r}])."


class _Guard:
    def __init__(self, allowed: list[str], allows_local: bool, advice: str) -> None:
        self._allowed = [_pattern(entry) for entry in allowed]
        self._allows_local, self._advice = allows_local, advice
        self._getaddrinfo = socket.getaddrinfo
        self._names: dict[object, list[str]] = defaultdict(list)  # by address, the latest first

    def getaddrinfo(self, host: Any, port: Any, *args: Any, **kwargs: Any) -> Any:
        """A look-up is not refused: the name may stand for an address that is allowed."""
        name = host.decode() if isinstance(host, bytes) else host
        try:
            found = self._getaddrinfo(host, port, *args, **kwargs)
        except socket.gaierror as error:
            # Async clients look names up in a thread that knows the tape, but not the call.
            session = scope.active()
            is_recording = session and session.cassettes and not session.offline
            if not name or is_recording or self._is_local(name) or self._allows(name):
                raise
            raise self._refusal(name, port) from error
        for *_, address in found if name else ():
            self._names[address[0]].insert(0, name)
        return found

    def check(self, sock: socket.socket, host: Any, port: object) -> None:
        names = [*self._names[host], host if isinstance(host, str) else bytes(host).decode()]
        call = sdk_call.current.get()
        is_recording = not call.session.offline if call else router.is_recording()
        if not (is_recording or self._is_local(names[0]) or any(map(self._allows, names))):
            sock.close()  # Clients close it only after an OSError.
            raise self._refusal(names[0], port)

    def _is_local(self, host: str) -> bool:
        return self._allows_local and Address(host, None).is_local

    def _allows(self, host: str) -> bool:
        return any(pattern.fullmatch(host) for pattern in self._allowed)

    def _refusal(self, host: str, port: object) -> NetworkBlockedError:
        return NetworkBlockedError(
            f"Network is disabled in this test, so {host} (port {port}) was refused. "
            + self._advice.format(host=host)
        )


_active: _Guard | None = None


@contextmanager
def guard(
    allowed_hosts: object, allows_local: bool = False, advice: str = _ADVICE
) -> Iterator[None]:
    global _active
    active = _Guard(listed(allowed_hosts), allows_local, advice)
    before = _active, socket.getaddrinfo
    _listen()
    _active, socket.getaddrinfo = active, active.getaddrinfo
    try:
        yield
    finally:
        _active, socket.getaddrinfo = before


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if _active and event in ("socket.connect", "socket.sendto"):
        sock, address = args
        # On Windows, an event loop's own socket pair is a connection on loopback.
        if sock.family in _INTERNET and not sys._getframe(1).f_code.co_name.endswith("socketpair"):
            _active.check(sock, *address[:2])


def listed(hosts: object) -> list[str]:
    if isinstance(hosts, str):
        hosts = re.split(r",(?![\d,]*\})", hosts)  # but not inside a regex's {1,3}
    if not isinstance(hosts, (list, tuple, set)) or not all(isinstance(h, str) for h in hosts):
        raise ConfigError(f"allowed_hosts must be a list of strings, not {hosts!r}.")
    return [host.strip() for host in hosts if host.strip()]


def _pattern(entry: str) -> re.Pattern[str]:
    if "://" in entry or re.fullmatch(r"[\w.-]+:\d+", entry):
        raise ConfigError(f"allowed_hosts: give {entry!r} as a host alone, with no scheme or port.")
    try:
        return re.compile(entry, re.IGNORECASE)
    except re.error as error:
        raise ConfigError(
            f"allowed_hosts: {entry!r} is no host and no regular expression: {error}. "
            r"For subdomains, write .*\.example\.com"
        ) from None
