"""What an address says about a request: whose it is, and whether the user has listed it."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

_ENTRY = re.compile(
    r"(?P<out>!?)(?:https?://)?(?:(?P<host>[\w.*-]+)|\[(?P<ip6>[0-9a-f:.]+)\])"
    r"(?::(?P<port>\d{1,5}|\*))?(?P<path>/[^\s?#]*)?",
    re.IGNORECASE,
)
_OLLAMA_PORT = 11434
OTHER = "other"  # the provider of a call to an API that llmtape does not know
SERVER_PATH = "/llmtape/"  # how the paths of our own server start, so that any process knows them
# Where models answer, each with the provider whose APIs it speaks.
_PROVIDERS = {
    "anthropic": r"api\.anthropic\.com|aws-external-anthropic\..+\.api\.aws",
    "bedrock": r"(?:.+\.)?bedrock-(?:agent-runtime|runtime|mantle)[\w.-]*"
    r"\.(?:amazonaws\.com|api\.aws)",
    "cohere": r"api\.cohere\.(?:com|ai)",
    "gemini": r"(?:generativelanguage|(?:[\w-]+-)?aiplatform)(?:\.[\w.-]+)?\.googleapis\.com",
    "ollama": r"ollama\.com",
    "openai": r"(?:[\w-]+\.)?api\.openai\.com|.+\.(?:openai|(?:services|models)\.ai)\.azure\.com"
    r"|openrouter\.ai|api\.(?:(?:cerebras|fireworks|mistral|perplexity|together|x)\.ai"
    r"|(?:deepseek|groq)\.com|together\.xyz)",
    "voyage": r"api\.voyageai\.com",
    OTHER: r"(?:.+\.)?runtime(?:-fips)?\.sagemaker\..+\.(?:amazonaws\.com(?:\.cn)?|api\.aws)",
}


class Address(NamedTuple):
    host: str
    port: int | None
    path: str | None = None  # None where only the connection is seen

    @property
    def is_local(self) -> bool:
        """By its spelling alone. A look-up would itself leave the machine."""
        try:
            return ip_address(self.host).is_private
        except ValueError:
            return "." not in self.host or self.host.endswith((".localhost", ".local", ".internal"))

    @property
    def is_loopback(self) -> bool:
        is_spelled_so = re.fullmatch(r"127(\.\d+){3}|.+\.localhost", self.host)
        return bool(is_spelled_so) or _are_loopback(self.host)

    @property
    def is_our_server(self) -> bool:
        return (self.path or "").startswith(SERVER_PATH) and _are_loopback(self.host)

    @property
    def provider(self) -> str | None:
        if self.port == _OLLAMA_PORT:
            return "ollama"
        return next((p for p, hosts in _PROVIDERS.items() if re.fullmatch(hosts, self.host)), None)

    def __str__(self) -> str:
        """As `endpoints` would list it."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port in (None, 80, 443) else f":{self.port}"
        return f"{host}{port}{self.path or ''}"


@lru_cache(maxsize=256)
def address_of(url: str) -> Address:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme in ("https", "wss") else 80)
    return Address((parts.hostname or "").rstrip("."), port, unquote(parts.path) or "/")


class Endpoint(NamedTuple):
    """One entry of `endpoints`."""

    lets_out: bool
    host: str
    port: int | None
    path: str  # It covers what lies beneath it, so "" is the whole host.

    @classmethod
    def parse(cls, entry: str) -> "Endpoint":
        if not (found := _ENTRY.fullmatch(entry.strip())):
            raise ValueError(
                'takes a host, port and path such as "llm.example.com:8080/v1/*", with no query '
                f"or password, not {entry!r}"
            )
        port = None if found["port"] in (None, "*") else int(found["port"])
        host, path = (found["host"] or found["ip6"]).lower(), unquote(found["path"] or "")
        path = path.rstrip("/").removesuffix("/*").replace("[", "[[]")
        return cls(bool(found["out"]), host, port, path)

    def covers(self, address: Address) -> bool:
        if self.port not in (None, address.port):
            return False
        if not (fnmatchcase(address.host, self.host) or _are_loopback(address.host, self.host)):
            return False
        if address.path is not None:
            return fnmatchcase(f"{address.path}/", f"{self.path}/*")
        # A connection may be for any path. On a local host it may also be for a database.
        return not self.path if self.lets_out else bool(self.port) or not address.is_local


def is_listed(endpoints: Iterable[str], address: Address) -> bool:
    return any(not entry.lets_out and entry.covers(address) for entry in map(_parsed, endpoints))


def is_let_out(endpoints: Iterable[str], address: Address) -> bool:
    return any(entry.lets_out and entry.covers(address) for entry in map(_parsed, endpoints))


def lists_host(entries: Iterable[str], address: Address) -> bool:
    """For a connection that is known to be for HTTP, whatever its paths will be."""
    hosts = (entry._replace(path="") for entry in map(_parsed, entries) if not entry.lets_out)
    return any(entry.covers(address._replace(path="/")) for entry in hosts)


def is_service(services: Iterable[str], address: Address) -> bool:
    return is_listed(services, address) and not is_let_out(services, address)


_parsed = lru_cache(maxsize=256)(Endpoint.parse)


def _are_loopback(*hosts: str) -> bool:
    """Clients spell this machine in several ways."""
    return {"localhost", "127.0.0.1", "::1", "0.0.0.0"}.issuperset(hosts)
