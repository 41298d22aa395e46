"""The one rule that says whether a request is a model call."""

import re
from collections.abc import Iterable

from llmtape._config.endpoints import OTHER, Address, address_of, is_listed, is_service
from llmtape._http.messages import SentRequest
from llmtape._providers.apis import identify

# What a provider's host serves beside its models. Telemetry differs in every run, and the answer
# to a sign-in is a credential.
_TELEMETRY = re.compile(r"/(?:traces|telemetry|event_logging)(?:/|$)|/v1/(?:logs|metrics)/?$")
SIGNING_IN = re.compile(r"/oauth2?/|/token/?$")
# Where the clouds' libraries sign in for a model's SDK. In replay they are never asked to.
_CLOUD_SIGN_INS = re.compile(
    r"(?:oauth2|sts|iamcredentials)(?:\.mtls)?\.googleapis\.com|accounts\.google\.com"
    r"|login\.microsoftonline\.(?:com|us)"
    r"|auth\.openai\.com|(?:console|platform)\.(?:anthropic|claude)\.com"
    r"|(?:sts|oidc|portal\.sso)\.(?:[\w-]+\.)?amazonaws\.com"
    r"|metadata\.google\.internal|169\.254\.\d+\.\d+|fd00:ec2::\w+"
)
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


def is_service_call(services: Iterable[str], address: Address) -> bool:
    """For a request that is no model call. `*` leaves out what only a live model call needs."""
    is_for_models = address.provider or _CLOUD_SIGN_INS.fullmatch(address.host)
    return is_service(named(services) if is_for_models else services, address)


def named(services: Iterable[str]) -> list[str]:
    return [entry for entry in services if entry.strip() != "*"]


def may_be_for_the_app(sent: SentRequest, endpoints: Iterable[str]) -> bool:
    """Whether only its path makes a local request a model call. An app may serve that path too."""
    if not sent.sdk_version.startswith(_PLAIN_CLIENTS):
        return False
    address = address_of(sent.url)
    return address.is_local and not (address.provider or is_listed(endpoints, address))
