"""The providers that the server stands in for, and sending a request on to one."""

import os
import socket
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from llmtape._adapters.http.http1 import joined
from llmtape._adapters.http.urllib3 import as_they_arrive
from llmtape._config.endpoints import SERVER_PATH, address_of
from llmtape._errors import ConfigError
from llmtape._exchange.streams import LiveResponse
from llmtape._http.messages import Answer, SentRequest
from llmtape._http.network_errors import NetworkErrors

NETWORK_ERRORS = NetworkErrors(
    (urllib3.exceptions.HTTPError, OSError),
    {"timeout": (TimeoutError, ""), "connection": (OSError, ""), "cut": (OSError, "")},
)
# These describe one connection, so they are never passed on.
_OF_THE_CONNECTION = frozenset(
    {"connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer"}
    | {"transfer-encoding", "upgrade", "content-length", "host", "expect", "accept-encoding"}
)


class Provider(NamedTuple):
    variable: str  # which the SDKs of Python and Node read
    usual_url: str
    version: str  # the end of a base URL, if the SDKs add none
    key_variable: str


PROVIDERS = {
    "openai": Provider("OPENAI_BASE_URL", "https://api.openai.com/v1", "/v1", "OPENAI_API_KEY"),
    "anthropic": Provider(
        "ANTHROPIC_BASE_URL", "https://api.anthropic.com", "", "ANTHROPIC_API_KEY"
    ),
    "gemini": Provider(
        "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com", "", "GEMINI_API_KEY"
    ),
}


class Upstreams:
    """They are read once, since the app may then put the server's own address in their place."""

    def __init__(self) -> None:
        self._urls = {name: _base_url(provider) for name, provider in PROVIDERS.items()}
        self._proxies = getproxies()

    def find(self, target: str) -> tuple[str, str] | None:
        """The provider and the URL that a request's path and query stand for."""
        for name, url in self._urls.items():
            if target.startswith(f"{path_for(name)}/"):
                rest = target.removeprefix(path_for(name))
                # Vercel's client expects the version in Anthropic's base URL, and adds none.
                lacks_version = name == "anthropic" and not rest.startswith("/v1/")
                return name, url + "/v1" * lacks_version + rest
        return None

    def send(self, sent: SentRequest) -> LiveResponse:
        """Over a connection of its own, with no retry and no redirect."""
        headers = {k: v for k, v in sent.headers.items() if k not in _OF_THE_CONNECTION}
        headers.setdefault("user-agent", urllib3.util.SKIP_HEADER)
        body = (sent.packed or sent.content) if sent.content or "content-type" in headers else None
        live = self._pools_for(sent.url).urlopen(
            sent.method,
            sent.url,
            body=body,
            headers=headers | {"connection": "close"},
            timeout=sent.patience,
            retries=False,
            redirect=False,
            preload_content=False,
            enforce_content_length=True,
        )
        headers = joined(live.headers.items())
        if headers.pop("content-encoding", "identity") not in ("identity", *live.CONTENT_DECODERS):
            live.close()  # Redaction couldn't read it.
            raise ConnectionError("it compressed its answer, though it was asked not to")
        head = Answer(live.status, {k: headers[k] for k in headers.keys() - _OF_THE_CONNECTION})
        head.reason = live.reason
        return LiveResponse(head, as_they_arrive(live), partial(_close, live), self)

    def _pools_for(self, url: str) -> urllib3.PoolManager:
        """urllib3 itself reads no proxy from the environment, nor a password from its URL."""
        parts = urlsplit(url)
        if not (proxy := self._proxies.get(parts.scheme)) or proxy_bypass(parts.netloc):
            return urllib3.PoolManager()
        address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        sign_in = urllib3.make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
        return urllib3.ProxyManager(address._replace(auth=None).url, proxy_headers=sign_in)


def _close(live: Any) -> None:
    """Another thread may be waiting for a chunk, and only a shutdown wakes it."""
    with (
        suppress(OSError, AttributeError),  # It is closed already.
        socket.fromfd(live.fileno(), socket.AF_INET, socket.SOCK_STREAM) as twin,
    ):
        twin.shutdown(socket.SHUT_RDWR)
    live.close()


def path_for(name: str) -> str:
    return f"{SERVER_PATH}{name}{PROVIDERS[name].version}"


def _base_url(provider: Provider) -> str:
    url = os.environ.get(provider.variable, "").strip() or provider.usual_url
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or "@" in url:
        raise ConfigError(
            f"{provider.variable} must be an http or https address, with no password or query."
        )
    # A new server on the same port would pass each request on to itself, without end.
    if address_of(url).is_our_server and not _listens(parts.hostname, parts.port or 80):
        raise ConfigError(
            f"{provider.variable} points at an llmtape server that has stopped. Start llmtape "
            "without the variables that it printed: they are for the client."
        )
    return url.rstrip("/")


def _listens(host: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((host, port), timeout=5):
        return True
    return False
