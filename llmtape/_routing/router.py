"""Which requests a tape takes, and which go out.

An adapter asks `route` about each request, and sends inside `sending`, taped or not. The three
SDKs that have a call layer need neither: all their calls are taped.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

from llmtape._config.endpoints import Address, address_of, listing
from llmtape._errors import TapeUnsupportedError
from llmtape._providers.apis import identify, is_free
from llmtape._request.redact import redact_text
from llmtape._routing import untaped
from llmtape._tape import scope
from llmtape._tape.session import Session

OTHER = "other"  # the provider of a call to an API that llmtape does not know
ALWAYS_TAPED_ON_HTTPX = ("openai", "anthropic", "gemini")  # on a local host too
_being_sent: ContextVar[Address | None] = ContextVar("llmtape sending", default=None)
_last_recorded: ContextVar[Address | None] = ContextVar("llmtape recording", default=None)
_hosts_in_use: list[str] = []  # by adapters. Async clients look a name up in another thread.


class Route(NamedTuple):
    session: Session
    provider: str


def is_watching() -> bool:
    """If not, an adapter has nothing to do. This is quick."""
    return scope.active() is not None or untaped.is_watched()


def route(
    method: str, url: str, package: str | None = None, *, httpx: bool = False
) -> Route | None:
    """The tape that takes a request, or None if it goes out. A refusal is raised.

    `package` is for a sender that makes only LLM calls: its provider, or `OTHER`. Don't ask about a
    request that another mock is going to answer.
    """
    address = address_of(url)
    decision = _decide(method, address, package, httpx)
    if isinstance(decision, Route):
        _last_recorded.set(None if decision.session.offline else address)
        return decision
    if decision:
        decision()
    return None


def would_take(method: str, url: str, package: str | None = None, *, httpx: bool = False) -> bool:
    """Whether `route` will give a tape. This neither warns, counts nor refuses."""
    return isinstance(_decide(method, address_of(url), package, httpx), Route)


def _decide(
    method: str, address: Address, package: str | None, httpx: bool
) -> Route | Callable[[], None] | None:
    """The tape, or what to do before an LLM call goes out. None for any other request."""
    if address == _being_sent.get() or not is_watching():  # An adapter above has decided.
        return None
    session, owner, path = scope.active(), address.provider, address.path or ""
    if _is_left_to_server(session, address):
        return None
    entry = listing(untaped.endpoints(session), address)
    if owner == "ollama" and path.startswith("/api/") and package in (None, OTHER):
        package = owner
    own = package if package != OTHER else None
    api = identify(method, path, own or owner)
    plain = identify(method, path) if httpx and not package else None
    if session and address in session.redirects:
        package = package or OTHER
    if not (package or api or (entry and not entry.lets_out)):
        may_cost = owner and not is_free(method, path)
        return partial(_let_unknown_path_out, session, address, bool(entry)) if may_cost else None
    provider = own or (api.provider if api else owner) or OTHER

    if session and not session.intercepts:
        return partial(untaped.check, address)
    if entry and entry.lets_out:
        return untaped.count
    if not (entry or (plain and plain.provider in ALWAYS_TAPED_ON_HTTPX)):
        if address.is_local and not package:
            return partial(_leave_to_the_app, session, address)
        if reason := _why_left_live(session, provider, method, address):
            return partial(_let_out, address, reason)
    return Route(session, provider) if session else partial(untaped.check, address)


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


def lets_out(session: Session, url: str) -> bool:
    """For a call of one of the three SDKs, which a tape takes wherever else it goes."""
    address = address_of(url)
    if _is_left_to_server(session, address):
        return True
    entry = listing(session.settings.endpoints, address)
    if entry and entry.lets_out:
        untaped.count()
    return bool(entry and entry.lets_out)


def is_server(url: str) -> bool:
    return address_of(url).is_our_server


def _is_left_to_server(session: Session | None, address: Address) -> bool:
    """Our server tapes the request, so no cassette here should. A script still answers first."""
    return address.is_our_server and not (session and session.scripts)


def refuse_without_adapter(client: str, address: Address, method: str = "") -> None:
    """For a client that can't be taped, before it looks up the host. `client` is for a message."""
    if address == _being_sent.get() or (not address.path and address.host in _hosts_in_use):
        return
    if address.is_our_server:
        return
    session, owner = scope.active(), address.provider
    entry = listing(untaped.endpoints(session), address)
    is_listed = entry and not entry.lets_out
    if not (is_listed or owner or identify(method, address.path or "")):
        return
    if session and not session.intercepts:
        untaped.check(address)
    elif entry and entry.lets_out:
        untaped.count()
    elif not entry and address.is_local and not owner:
        _leave_to_the_app(session, address)
    elif session and not session.offline:
        untaped.count(f"{client} can't be recorded, so replay won't have its call to {address}.")
    elif not entry and (reason := _why_left_live(session, owner or OTHER, None, address)):
        _let_out(address, reason)
    elif session is None:
        untaped.check(address)
    else:
        message = (
            f"{client} can't be replayed or scripted, so its call to {address} was refused. Make "
            "the call with the provider's package, httpx, requests or aiohttp. To let it out, give "
            f'the tape endpoints=["!{address._replace(path=None)}"].'
        )
        raise session.report(TapeUnsupportedError(redact_text(message)))


def _leave_to_the_app(session: Session | None, address: Address) -> None:
    if session and session.offline:
        _let_out(address, "it is a local address, which may be the app under test")


def _let_unknown_path_out(session: Session | None, address: Address, is_listed: bool) -> None:
    """At a provider's host it may be paid work, such as an image."""
    if session and session.offline and not is_listed:
        _let_out(address, "llmtape does not know that path")
    else:
        untaped.count_if_asked()


def _why_left_live(
    session: Session | None, provider: str, method: str | None, address: Address
) -> str | None:
    """Programs for llmtape 0.2, which let these clients out, may have meant them to be live."""
    if untaped.is_refused_by_choice(session):
        return None
    if session is None:
        is_under_run = address.is_local and untaped.policy() == "refuse"
        return "it is a local address" if is_under_run else None
    cassettes = session.cassettes
    if not session.offline or (session.mocks and provider in session.mocks.providers):
        return None
    if cassettes and method and cassettes.has_recording_of(method, address.path or "", provider):
        return None
    if address.is_local:
        return "it is a local address, and the tape has no recording of that API"
    if cassettes and cassettes.has_older_cassettes():
        return "the tape has cassettes from llmtape 0.2 or before, and none of that API"
    return None


def _let_out(address: Address, reason: str) -> None:
    untaped.count(
        f"A call to {address} went out live, as {reason}. To tape it, list it in endpoints=[...] "
        'and record it. To keep it live without this warning, list it with a "!" in front.'
    )
