"""`override`: the calls that a test answers by hand, and the answers that it gives them."""

import inspect
import json
import math
import re
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from llmtape._config.endpoints import Address, Endpoint
from llmtape._errors import ScriptError, ScriptUnusedError
from llmtape._http.messages import Answer
from llmtape._providers.call import ServiceCall
from llmtape._providers.parsed_call import ParsedCall
from llmtape._request.redact import redact_text
from llmtape._script import checks
from llmtape._script.content import Content
from llmtape._script.replies import FAULT_KINDS, Reply, ScriptedError, as_reply

_REQUEST = re.compile(r"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) +(\S+)", re.IGNORECASE)
_ONE_CALL = re.compile(r"(.+)#([1-9]\d*)")
_STATUSES = {
    "invalid_request": 400,
    "auth": 401,
    "not_found": 404,
    "rate_limit": 429,
    "server": 500,
    "outage": 500,
    "overloaded": 503,
}
_LISTED = 5
_IN_A_TOOL = "To reach a call inside a taped tool, override that tool, or give run_tools=True."
_KEYS = """the number of a model call, a tool's name, or a request such as "GET /orders/*\""""


@dataclass(eq=False)
class Override:
    key: int | str
    value: Any
    left: float = math.inf  # uses
    first: int = 1  # of the calls that it fits, the one at which it starts
    is_used: bool = False
    seen: int = 0
    request: str | None = None  # the one that an outage holds for

    @property
    def kind(self) -> str | None:
        does = self.value.does if isinstance(self.value, Reply) else None
        return does.kind if isinstance(does, ScriptedError) else None

    def __str__(self) -> str:
        return f"the override for {f'call {self.key}' if type(self.key) is int else repr(self.key)}"

    def check_takes(self, /, *args: Any, **kwargs: Any) -> None:
        """Or its TypeError would pass for the tool's own failure."""
        try:
            with suppress(ValueError):  # It has no signature.
                if callable(self.value):
                    inspect.signature(self.value).bind(*args, **kwargs)
        except TypeError as error:
            given = ", ".join(kwargs) if not args else "the call"
            raise ScriptError(f"The function in {self} must take ({given}): {error}.") from None

    def result(self, /, *args: Any, **kwargs: Any) -> Any:
        """For a tool or a service. An exception is raised."""
        value = self.value
        if callable(value):
            value = value(*args, **kwargs)
        elif type(value) in (dict, list):  # The app may change it.
            value = deepcopy(value)
        if isinstance(value, BaseException):
            raise value
        return value


class Overrides:
    """Those of one entry into a tape."""

    def __init__(self, given: Mapping[Any, object]) -> None:
        self._given, self._lock, self._calls = given, threading.RLock(), 0
        self._by_number: list[Override] = []
        self._by_name: list[tuple[str, Override]] = []
        self._by_request: list[tuple[Callable[[str, Address], bool], Override]] = []
        self._requests: list[str] = []  # for the message about an unused one
        for key, value in given.items():
            try:
                self._add(key, value)
            except (ScriptError, ValueError) as error:
                raise ScriptError(f"override {key!r}: {error}") from None

    def __reduce__(self) -> tuple[object, ...]:
        """A worker's model calls are not in the tape's log, so they have no number."""
        return Overrides, ({k: v for k, v in self._given.items() if type(k) is str},)

    def of_next_model_call(self, call: ParsedCall, name: Callable[[], str]) -> Override | None:
        """`name` gives a text that is the same for each attempt of a call."""
        with self._lock:
            self._calls += 1
            found = _taken(
                each
                for each in self._by_number
                if not (each.value.when and each.value.when.objection(call))
                and (each.request is None or each.request == name())
            )
            if found and found.kind == "outage":
                found.request = name()
            return found

    def of_tool(self, name: str) -> Override | None:
        """A method goes by its own name too, as the model knows it."""
        names = name, name.rpartition(".")[2]
        with self._lock:
            return _taken(each for named, each in self._by_name if named in names)

    def covers(self, method: str, address: Address) -> bool:
        if address.path and self._by_request:
            self._requests.append(f"{method} {address}")
        return any(covers(method, address) for covers, _ in self._by_request)

    def of_request(self, method: str, address: Address) -> Override | None:
        with self._lock:
            return _taken(each for covers, each in self._by_request if covers(method, address))

    def waiting(self) -> list[Override]:
        """Those that a later model call may get."""
        return [each for each in self._by_number if each.left]

    def used(self) -> list[Override]:
        return [each for each in self._all() if each.is_used]

    @property
    def has_named_calls(self) -> bool:
        return bool(self._by_name or self._by_request)

    def finish(self, numbers_only: bool) -> None:
        calls, seen = self._calls, ", ".join([*dict.fromkeys(self._requests)][-_LISTED:]) or "none"
        hints = [
            (self._by_number, f"the tape made {calls} model call{'s' * (calls != 1)}"),
            ([each for _, each in self._by_name], "it holds only for MCP tools and @llmtape.tool"),
            ([each for _, each in self._by_request], f"its last requests were: {seen}"),
        ]
        hints = hints[:1] if numbers_only else hints
        unused = [f"  {each}: {hint}" for some, hint in hints for each in some if not each.is_used]
        if unused:
            lines = ["The tape ended with overrides that no call used:", *unused]
            lines += [_IN_A_TOOL] * self.has_named_calls
            raise ScriptUnusedError(redact_text("\n".join(lines)))

    def _all(self) -> list[Override]:
        return [*self._by_number, *(each for _, each in [*self._by_name, *self._by_request])]

    def _add(self, key: object, value: object) -> None:
        if isinstance(value, type) and issubclass(value, BaseException):
            value = as_reply(value).does
        if type(key) is int and key > 0:
            self._by_number.append(_limited(Override(key, as_reply(value), 1, key)))
            return
        if type(key) is not str or not key.strip() or re.search(r"^\d+$|^/|://", key.split()[0]):
            raise ScriptError(f"a key is {_KEYS}. Numbers start at 1.")
        if isinstance(value, Reply) and value.when:
            raise ScriptError("its key says which calls it answers, so leave out `when`.")
        name, override = key.strip(), Override(key, value)
        if one := _ONE_CALL.fullmatch(name):
            name, override.first, override.left = one[1], int(one[2]), 1
        if request := _REQUEST.fullmatch(name):
            if not (callable(value) or isinstance(value, BaseException)):
                http_answer(value)
            self._by_request.append((_covering(request[1].upper(), request[2]), _limited(override)))
        elif isinstance(value, Reply):
            raise ScriptError("a tool takes its result, an exception or a function, not a reply.")
        else:
            self._by_name.append((name, override))


def _limited(override: Override) -> Override:
    times = override.value.times if isinstance(override.value, Reply) else None
    override.left = times or (math.inf if override.kind == "outage" else override.left)
    return override


def _taken(fitting: Iterable[Override]) -> Override | None:
    first = None
    for each in fitting:
        each.seen += 1
        if not first and each.left and each.seen >= each.first:
            first, each.left, each.is_used = each, each.left - 1, True
    return first


def _covering(method: str, url: str) -> Callable[[str, Address], bool]:
    if url.startswith("/") and "?" not in url:
        pattern = url.replace("[", "[[]")
        return lambda sent, address: sent == method and fnmatchcase(address.path or "", pattern)
    entry = Endpoint.parse(url)
    if entry.lets_out:
        raise ScriptError("an override can't start with `!`.")
    return lambda sent, address: sent == method and bool(address.path) and entry.covers(address)


def refusal_in_tool(override: Override) -> ScriptError:
    return ScriptError(
        f"A taped tool made a call that {override} names, so its recording would hold a made-up "
        f"answer. {_IN_A_TOOL}"
    )


def only_bends(reply: Reply) -> bool:
    """Whether it has no answer of its own, and changes the one that the call would get."""
    does = reply.does
    if isinstance(does, ScriptedError):
        return does.kind in FAULT_KINDS and does.kind != "outage"
    is_empty = isinstance(does, Content) and replace(does, cut_after=None) == Content()
    return is_empty and (does != Content() or bool(reply.delay))


def service_answer(override: Override, call: ServiceCall) -> Answer | Awaitable[Answer]:
    """Awaitable only for an async function."""

    def checked(value: object) -> Answer:
        try:
            return http_answer(value)
        except ScriptError as error:
            raise ScriptError(
                f"The function in {override} returned a bad answer: {error}"
            ) from None

    async def later(pending: Awaitable[object]) -> Answer:
        try:
            value = await pending
        except Exception as exception:
            value = exception
        return checked(value)

    override.check_takes(call)
    try:
        value = override.result(call)
    except Exception as exception:
        value = exception
    return later(value) if inspect.isawaitable(value) else checked(value)


def http_answer(value: object) -> Answer:
    if isinstance(value, BaseException):
        return Answer(exception=value)
    if isinstance(value, Reply):
        return replace(_http_error(value.does), delay=value.delay)
    if isinstance(value, bytes):
        return Answer(200, {"content-type": "application/octet-stream"}, value)
    if isinstance(value, str):
        return Answer(200, {"content-type": "text/plain; charset=utf-8"}, value.encode())
    if hasattr(value, "status_code"):  # a response of httpx or requests, for any other status
        given: Any = value
        headers = {name.lower(): text for name, text in given.headers.items()}
        for name in "content-encoding", "content-length":  # Its content is decompressed.
            headers.pop(name, None)
        return Answer(given.status_code, headers, given.content, retry=True)
    return _json(200, checks.json_value("its value", value))


def _http_error(error: object) -> Answer:
    if isinstance(error, ScriptedError):
        if error.kind in ("timeout", "connection"):
            return Answer(
                failure="timeout" if error.kind == "timeout" else "connection", retry=True
            )
        with suppress(KeyError):
            answer = _json(_STATUSES[error.kind], {"error": error.kind})
            if error.retry_after is not None:
                answer.headers["retry-after"] = str(math.ceil(error.retry_after))
            return replace(answer, retry=True)  # Each attempt is a request of its own.
    kinds = ", ".join([*_STATUSES, "timeout", "connection"])
    raise ScriptError(
        f"a request takes JSON, text, an exception, a function or error() of {kinds}."
    )


def _json(status: int, value: object) -> Answer:
    return Answer(status, {"content-type": "application/json"}, json.dumps(value).encode())
