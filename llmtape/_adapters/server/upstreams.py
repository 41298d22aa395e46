"""The providers that the server stands in for, and sending a request on to one."""

import os
import socket
import ssl
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from http.client import HTTPException, HTTPResponse, IncompleteRead
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from llmtape._adapters.http.http1 import joined
from llmtape._config.endpoints import SERVER_PATH, address_of
from llmtape._errors import ConfigError
from llmtape._http.messages import Answer, SentRequest

NETWORK_ERRORS = (OSError, HTTPException)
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
        self._opener = urllib.request.OpenerDirector()  # It follows no redirect.
        for handler in urllib.request.ProxyHandler(), urllib.request.HTTPHandler(), _Https():
            self._opener.add_handler(handler)
        self._opener.addheaders = []

    def find(self, target: str) -> tuple[str, str] | None:
        """The provider and the URL that a request's path and query stand for."""
        for name, url in self._urls.items():
            if target.startswith(f"{path_for(name)}/"):
                rest = target.removeprefix(path_for(name))
                # Vercel's client expects the version in Anthropic's base URL, and adds none.
                lacks_version = name == "anthropic" and not rest.startswith("/v1/")
                return name, url + "/v1" * lacks_version + rest
        return None

    def send(self, sent: SentRequest) -> "Response":
        headers = {k: v for k, v in sent.headers.items() if k not in _OF_THE_CONNECTION}
        body = sent.content if sent.content or "content-type" in headers else None
        request = urllib.request.Request(sent.url, body, headers, method=sent.method)
        return Response(self._opener.open(request, timeout=sent.patience))


class Response:
    def __init__(self, live: HTTPResponse) -> None:
        self._live = live
        headers = joined(live.getheaders())
        if headers.get("content-encoding", "identity") != "identity":  # Redaction couldn't read it.
            live.close()
            raise ConnectionError("it compressed its answer, though it was asked not to")
        self.head = Answer(
            live.status, {k: headers[k] for k in headers.keys() - _OF_THE_CONNECTION}
        )

    def chunks(self) -> Iterator[bytes]:
        try:
            while chunk := self._live.read1():
                yield chunk
            if self._live.length:
                raise IncompleteRead(b"", self._live.length)
        except NETWORK_ERRORS as error:
            raise ConnectionError(str(error)) from error

    def close(self) -> None:
        """Another thread may be waiting for a chunk, and only a shutdown wakes it."""
        with (
            suppress(OSError, AttributeError),  # It is closed already.
            socket.fromfd(self._live.fileno(), socket.AF_INET, socket.SOCK_STREAM) as twin,
        ):
            twin.shutdown(socket.SHUT_RDWR)
        self._live.close()


class _Https(urllib.request.AbstractHTTPHandler):
    """Loading the certificates takes time, which replay should not spend."""

    https_request = urllib.request.AbstractHTTPHandler.do_request_

    def https_open(self, request: urllib.request.Request) -> Any:
        return urllib.request.HTTPSHandler(context=_trust()).https_open(request)


@cache
def _trust() -> ssl.SSLContext:
    return ssl.create_default_context()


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
