"""Keeps a whole process off the network, look-ups included. No test's setting loosens this."""

import sys
from functools import cache
from ipaddress import ip_address
from typing import Any

from llmtape._errors import NetworkBlockedError

refused: list[str] = []  # hosts


@cache
def enforce() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if isinstance(host, str) and not _is_this_machine(host):
        refused.append(host)
        raise NetworkBlockedError(f"llmtape migrate stays off the network, so {host} was refused.")


def _is_this_machine(host: str) -> bool:
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host in ("", "localhost")
