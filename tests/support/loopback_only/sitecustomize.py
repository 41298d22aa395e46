"""Refuse every connection and name look-up beyond loopback.

The suite imports this file and puts its folder on PYTHONPATH, so child processes load it too.
It is an audit hook, so no test that patches `socket` can displace it.
"""

import ipaddress
import sys


class BeyondLoopbackError(RuntimeError):
    """A test tried to leave this machine."""


def _is_loopback(host):
    if isinstance(host, bytes):
        host = host.decode()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "", "localhost")


def _refuse_other_hosts(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        host = args[0]
    else:
        return
    if not _is_loopback(host):
        raise BeyondLoopbackError(f"the tests stay on loopback, but one tried {host!r}")


sys.addaudithook(_refuse_other_hosts)
