"""What becomes of a model call: the active tape takes it, unless `endpoints` lets it out.

An adapter asks `route` about each request, and sends inside `sending`, taped or not. The three
SDKs that have a call layer make only model calls, and so ask only `lets_out`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from llmtape._config.endpoints import OTHER, Address, address_of, is_let_out, is_service, lists_host
from llmtape._errors import NetworkBlockedError, TapeUnsupportedError
from llmtape._http.kinds import SERVICE, WEBSOCKET
from llmtape._request.redact import redact_text
from llmtape._routing import untaped
from llmtape._routing.model_calls import is_service_call, named, provider_of
from llmtape._tape import scope
from llmtape._tape.session import Session

_being_sent: ContextVar[Address | None] = ContextVar("llmtape sending", default=None)
_last_recorded: ContextVar[Address | None] = ContextVar("llmtape recording", default=None)
# Where the call goes that a provider's package is making outside any tape.
untaped_host: ContextVar[str | None] = ContextVar("llmtape untaped", default=None)
_hosts_in_use: list[str] = []  # by adapters. Async clients look a name up in another thread.


class Route(NamedTuple):
    session: Session
    provider: str


def is_watching() -> bool:
    """If not, an adapter has nothing to do. This is quick."""
    return scope.active() is not None or untaped.is_watched()


def route(method: str, url: str, package: str | None = None) -> Route | None:
    """The tape that takes a request, or None if it goes out. A refusal is raised.

    `package` is as for `provider_of`. Don't ask about a request that stays in the process, or that
    another mock is going to answer.
    """
    address = address_of(url)
    if found := _route(method, address, package):
        _last_recorded.set(None if found.session.offline else address)
    return found


def would_take(method: str, url: str, package: str | None = None) -> bool:
    """Whether `route` will give a tape. This neither warns, counts nor refuses."""
    session, address = scope.taping(), address_of(url)
    provider = _provider(method, address, package)
    return bool(provider and session and not _is_let_out(session, provider, method, address))


def is_for_service(method: str, url: str) -> bool:
    return _provider(method, address_of(url), None) == SERVICE


def would_take_host(url: str) -> bool:
    """As `would_take`, for a connection whose requests are not known yet."""
    session, address = scope.taping(), address_of(url)._replace(path=None)
    if session and lists_host(session.settings.services, address):
        return True
    provider = session and _provider("", address, None)
    return bool(session and provider and not _is_let_out(session, provider, "", address))


def lets_out(session: Session, provider: str, method: str, url: str) -> bool:
    """For a request whose provider is known."""
    address = address_of(url)
    return _is_left_to_server(session, address) or _goes_out(session, provider, method, address)


def refuse_without_adapter(
    client: str, address: Address, method: str = "", package: str | None = None
) -> None:
    """For a client that can't be taped, before it looks up the host. `client` is for a message."""
    is_adapters_own = not (address.path or package) and address.host in _hosts_in_use
    if is_adapters_own or address.is_our_server or not (found := _route(method, address, package)):
        return
    settings = found.session.settings
    if found.provider == SERVICE:
        # `*` stands for HTTP, and a bare connection may be for a database.
        is_named = is_service(named(settings.services), address)
        if settings.run_tools or found.session.is_in_tool or not is_named:
            return
    if not found.session.offline:
        untaped.count(f"{client} can't be recorded, so replay won't have its call to {address}.")
        return
    option = "services" if found.provider == SERVICE else "endpoints"
    advice = "Make the call with the provider's package, httpx, requests, aiohttp or urllib. "
    if method == WEBSOCKET:
        advice = "Connect with the asyncio or sync client of the package websockets. "
    message = (
        f"{client} can't be replayed or scripted, so its call to {address} was refused. "
        + ("" if package else advice)
        + f'To let it out, give the tape {option}=["!{address}"].'
    )
    raise found.session.report(TapeUnsupportedError(redact_text(message)))


def _route(method: str, address: Address, package: str | None) -> Route | None:
    if (provider := _provider(method, address, package)) is None:
        return None
    if (session := scope.taping()) is None:
        (untaped.refuse_service if provider == SERVICE else untaped.check)(address)
        return None
    return None if _goes_out(session, provider, method, address) else Route(session, provider)


def _provider(method: str, address: Address, package: str | None) -> str | None:
    """None also for a model call that an adapter above has seen, or that our server will see."""
    session = scope.active()
    if address == _being_sent.get() or not is_watching() or _is_left_to_server(session, address):
        return None
    redirected_by = session and session.redirects.get(address)  # It is still the same call.
    if redirected_by not in (None, SERVICE) or address.host == untaped_host.get():
        package = package or OTHER
    provider = provider_of(method, address, untaped.endpoints(session), package)
    if provider or (session and not session.intercepts):
        return provider
    if session is None:  # as in a thread that is older than the tape
        tapes = untaped.offline_tapes()
        return SERVICE if any(_names(tape, method, address) for tape in tapes) else None
    is_overridden = any(each.covers(method, address) for each in session.overrides)
    services = session.settings.services
    is_followed = redirected_by and not is_let_out(services, address)
    if is_followed or is_overridden or is_service_call(services, address):
        return SERVICE
    if address.path:
        session.untaped_hosts.add(address.host)
    return None


def _names(tape: Session, method: str, address: Address) -> bool:
    """Whether it replays or overrides that very address, and not just all HTTP."""
    is_listed = is_service(named(tape.settings.services), address) and not tape.settings.run_tools
    return is_listed or any(each.covers(method, address) for each in tape.overrides)


def _is_let_out(session: Session, provider: str, method: str, address: Address) -> bool:
    """A `!` entry of `endpoints` is for a model call that no override names."""
    if provider == SERVICE or not is_let_out(session.settings.endpoints, address):
        return False
    return not any(each.covers(method, address) for each in session.overrides)


def _goes_out(session: Session, provider: str, method: str, address: Address) -> bool:
    if is_live := _is_let_out(session, provider, method, address):
        if not untaped.may_leave(address):
            raise NetworkBlockedError(
                f"This run stays off the network, so {address.host} was refused."
            )
        untaped.count()
    return is_live


def is_server(url: str) -> bool:
    return address_of(url).is_our_server


def _is_left_to_server(session: Session | None, address: Address) -> bool:
    """Our server tapes the request, so no cassette here should. A script still answers first."""
    return address.is_our_server and not (session and session.scripts)


@contextmanager
def sending(url: str) -> Iterator[None]:
    """The adapters beneath leave this request alone, and its host may be looked up."""
    address = address_of(url)
    token = _being_sent.set(address)
    try:
        with using(address.host):
            yield
    finally:
        _being_sent.reset(token)


@contextmanager
def recording(url: str) -> Iterator[None]:
    """As `sending`, for a request that a tape has taken without asking `route`."""
    _last_recorded.set(address_of(url))
    with sending(url):
        yield


@contextmanager
def using(host: str) -> Iterator[None]:
    _hosts_in_use.append(host)
    try:
        yield
    finally:
        _hosts_in_use.remove(host)


def is_recording() -> bool:
    """Whether the request that is being sent is one that a tape has taken."""
    address = _being_sent.get()
    return address is not None and address == _last_recorded.get()
