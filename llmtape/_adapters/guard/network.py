"""The one guard on sockets, which lets them reach only the hosts that are allowed.

Connections are checked in an audit hook, so no other plugin's patch of `socket` displaces that.
Only `getaddrinfo` sees a host's name, so a model call that no adapter has seen is stopped there.
"""

import re
import socket
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from ipaddress import ip_address
from types import ModuleType
from typing import Any

import wrapt

from llmtape._adapters.shared import sdk_call
from llmtape._adapters.shared.patch import PYTHON, Target, apply, wrap
from llmtape._config import process
from llmtape._config.endpoints import Address
from llmtape._errors import ConfigError, NetworkBlockedError
from llmtape._routing import router
from llmtape._tape import scope

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_THIS_MACHINE = r"|localhost|(::ffff:)?127(\.\d+){3}|0\.0\.0\.0|::1?"


@dataclass(eq=False)
class Guard:
    allowed: list[re.Pattern[str]]
    message: str  # of a refusal, with places for its host and port
    allows_local: bool = False
    is_airtight: bool = False  # Look-ups and recordings don't get out either.
    refused: list[str] = field(default_factory=list)  # hosts

    def check(self, names: list[str], port: object, is_recording: bool = False) -> None:
        """`names` all stand for one host, the latest first."""
        is_allowed = any(pattern.fullmatch(name) for pattern in self.allowed for name in names)
        is_allowed |= self.allows_local and Address(names[0], None).is_local
        if not (is_allowed or (is_recording and not self.is_airtight)):
            self.refused.append(names[0])
            raise NetworkBlockedError(self.message.format(host=names[0], port=port))


_guards: list[Guard] = []  # Each has to allow a host.
_names: dict[object, list[str]] = defaultdict(list)  # by address, the latest first


@contextmanager
def guard(allowed_hosts: object, advice: str = "", allows_local: bool = False) -> Iterator[None]:
    """For one test."""
    message = "Network is disabled in this test, so {host} (port {port}) was refused. " + advice
    with _standing(Guard(list(map(_pattern, listed(allowed_hosts))), message, allows_local)):
        yield


def only_this_machine(who: str) -> AbstractContextManager[Guard]:
    message = f"{who} stays off the network, so {{host}} was refused."
    return _standing(Guard([re.compile(_THIS_MACHINE)], message, is_airtight=True))


@contextmanager
def _standing(own: Guard) -> Iterator[Guard]:
    _start(own)
    try:
        yield own
    finally:
        _guards.remove(own)
        _names.clear()


@cache
def stay_on_this_machine() -> Guard:
    """For the rest of the process."""
    message = f"llmtape {process.state.offline_for} stays off the network, so {{host}} was refused."
    _start(own := Guard([re.compile(_THIS_MACHINE)], message, is_airtight=True))
    return own


def patch(_: ModuleType) -> None:
    apply([Target("socket", "getaddrinfo", _getaddrinfo, vital=True)], PYTHON)
    _watch_for_uvloop()
    if process.state.offline_for:  # also in a Python that has skipped the start-up hook
        stay_on_this_machine()


def _start(new: Guard) -> None:
    _listen()
    wrap(socket, "getaddrinfo", _getaddrinfo)
    _guards.append(new)


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)
    _watch_for_uvloop()


@cache
def _watch_for_uvloop() -> None:
    wrapt.register_post_import_hook(_guard_uvloop, "uvloop")


def _guard_uvloop(uvloop: Any) -> None:
    """It looks names up and connects in C, past both checks."""
    look_up, connect = uvloop.Loop.getaddrinfo, uvloop.Loop.create_connection

    async def getaddrinfo(loop: Any, host: Any, port: Any, **kwargs: Any) -> Any:
        # An address may be one that an adapter has just found for a name.
        if _is_address(host) or not (_guards or router.is_watching()):
            return await look_up(loop, host, port, **kwargs)
        return await loop.run_in_executor(None, partial(socket.getaddrinfo, host, port, **kwargs))

    async def create_connection(
        loop: Any, protocol_factory: Any, host: Any = None, port: Any = None, **kwargs: Any
    ) -> Any:
        if host and (_guards or router.is_watching()):
            for *_, address in await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM):
                _check_connection(*address[:2])
        return await connect(loop, protocol_factory, host, port, **kwargs)

    uvloop.Loop.getaddrinfo, uvloop.Loop.create_connection = getaddrinfo, create_connection


def _is_address(host: Any) -> bool:
    with suppress(ValueError):
        return bool(ip_address(_text(host)))
    return False


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if not _guards:
        return
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        check_look_up(_text(args[0] or ""))
    elif event in ("socket.connect", "socket.sendto"):
        sock, address = args
        # On Windows, an event loop's own socket pair is a connection on loopback.
        if sock.family in _INTERNET and not sys._getframe(1).f_code.co_name.endswith("socketpair"):
            try:
                _check_connection(*address[:2])
            except NetworkBlockedError:
                sock.close()  # Clients close it only after an OSError.
                raise


def check_look_up(name: str) -> None:
    for each in _guards:
        if each.is_airtight:  # For the others, the name may stand for an allowed address.
            each.check([name], None)


def _check_connection(host: Any, port: object) -> None:
    call = sdk_call.current.get()
    is_recording = not call.session.offline if call else router.is_recording()
    for each in _guards:
        each.check([*_names[_text(host)], _text(host)], port, is_recording)


def _getaddrinfo(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    """Every client that is written in Python passes here, unless a proxy finds the host for it."""
    given = dict(zip(("host", "port", "family", "type", "proto", "flags"), args, strict=False))
    host, port, flags = map((given | kwargs).get, ("host", "port", "flags"))
    if not (host and (_guards or router.is_watching())):
        return wrapped(*args, **kwargs)
    name = _text(host)
    address = Address(name.lower().rstrip("."), int(port) if str(port).isdecimal() else None)
    if not (flags or 0) & socket.AI_PASSIVE:  # which is for a server
        router.refuse_without_adapter("This client", address)
    try:
        with router.using(address.host):  # in case another wrapper has come between two of ours
            found = wrapped(*args, **kwargs)
    except socket.gaierror:
        # Async clients look names up in a thread that knows the tape, but not the call.
        session = scope.active()
        for each in _guards:
            each.check([name], port, bool(session and session.cassettes and not session.offline))
        raise
    for *_, (ip, *_) in found if _guards else ():
        _names[ip].insert(0, name)
    return found


def _text(host: Any) -> str:
    return host.decode(errors="replace") if isinstance(host, bytes | bytearray) else str(host)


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
