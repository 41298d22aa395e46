"""The one rule that says whether a request is a model call."""

import re
from collections.abc import Iterable

from llmtape._config.endpoints import OTHER, Address, address_of, is_listed
from llmtape._http.messages import SentRequest
from llmtape._providers.apis import identify

# What a provider's host serves beside its models. Telemetry differs in every run, and the answer
# to a sign-in is a credential.
_TELEMETRY = re.compile(r"/(?:traces|telemetry|event_logging)(?:/|$)|/v1/(?:logs|metrics)/?$")
SIGNING_IN = re.compile(r"/oauth2?/|/token/?$")
_PLAIN_CLIENTS = ("httpx", "urllib3", "aiohttp", "http.client")


def provider_of(
    method: str, address: Address, endpoints: Iterable[str] = (), package: str | None = None
) -> str | None:
    """The provider of a model call, or None for any other request.

    It is one if a provider's package sent it, if it has a known path, if its host is a provider's,
    or if `endpoints` lists it. `package` is that package's provider, or `OTHER` for a sender that
    calls the models of several.
    """
    if package and package != OTHER:
        return package
    owner, path = address.provider, address.path or ""
    if api := identify(method, path, owner):
        return api.provider
    if package or is_listed(endpoints, address):
        return owner or OTHER
    return None if _TELEMETRY.search(path) or SIGNING_IN.search(path) else owner


def may_be_for_the_app(sent: SentRequest, endpoints: Iterable[str]) -> bool:
    """Whether only its path makes a local request a model call. An app may serve that path too."""
    if not sent.sdk_version.startswith(_PLAIN_CLIENTS):
        return False
    address = address_of(sent.url)
    return address.is_local and not (address.provider or is_listed(endpoints, address))
