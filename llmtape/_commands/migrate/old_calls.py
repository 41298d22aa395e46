"""One test's old cassettes, which answer its requests until it is known which belongs to which.

The first run answers in order, as vcrpy did, so that the test gets through all its requests.
Only then can they be paired well. If that gives other pairs, the test runs again with those.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette.answers import carried_over, kept_headers
from llmtape._cassette.folder.tape_files import MatchKey
from llmtape._cassette.folder.view import as_call, readable
from llmtape._commands.importing import NewCall, provider_of, sender_of
from llmtape._commands.migrate.findings import Finding, Pairs
from llmtape._commands.other_recorders import ForeignCall, decompressed, read_calls
from llmtape._compare import diff
from llmtape._compare.answer_fits import misfits
from llmtape._compare.split_request import answer_form
from llmtape._config.endpoints import OTHER, address_of
from llmtape._config.settings import Settings
from llmtape._errors import CassetteError
from llmtape._exchange.lookup import Hit, Lookup
from llmtape._http.messages import Answer, SentRequest
from llmtape._providers.parsed_call import ParsedCall
from llmtape._request import echo
from llmtape._request.redact import Secrets
from llmtape._request.request import StoredRequest
from llmtape._request.rules import Rules
from llmtape._routing import model_calls
from llmtape._tape.session_cassettes import SessionCassettes


@dataclass(eq=False)
class _Recorded:
    place: int
    file: Path
    call: NewCall
    key: MatchKey  # under the tape's rules
    is_llm_call: bool

    def answer_to(self, key: MatchKey) -> Answer:
        """Where it repeats a masked value of its own request, it has the query's."""
        answer = self.call.answer.answer
        return echo.swap(answer, echo.echoed(answer, self.key.values), key.values)

    def parsed_call(self) -> ParsedCall:
        return as_call(self.call.answer.provider, self.key.request, self.call.answer.answer)


class _Asked(NamedTuple):
    key: MatchKey
    sent: SentRequest
    given: _Recorded | None


class OldCalls:
    def __init__(self, files: Iterable[Path], finding: Finding, pairs: Pairs | None) -> None:
        """`pairs` are those that an earlier run has found."""
        self._finding, self._pairs = finding, pairs
        self._foreign: list[tuple[Path, ForeignCall]] = []
        self._asked: list[_Asked] = []
        self._secrets = Secrets()
        self._recorded: list[_Recorded] = []  # made once the tape's settings are known
        for file in files:
            try:
                self._foreign += [(file, call) for call in _unpacked(file)]
            except CassetteError as error:
                finding.unreadable.append(str(error))
        finding.has_cassette = bool(self._foreign or finding.unreadable)

    def endpoints(self) -> set[str]:
        """With these, a tape takes each recorded LLM call from any client."""
        settings = Settings({})
        return {_endpoint(c.sent) for _, c in self._foreign if provider_of(c.sent, settings)}

    def answer(self, lookup: Lookup) -> Hit | None:
        cassettes, key = lookup.cassettes, lookup.key
        self._secrets.meet(
            lookup.sent.url, lookup.sent.headers
        )  # The old file may lack the header.
        self._convert(cassettes, lookup.sent)
        free = self._not_replayed(cassettes)
        earlier = [a.given for a in self._asked if a.key.fingerprint == key.fingerprint]
        chosen = self._choose(key, free, len(earlier))
        if earlier and cassettes.settings.repeat and not (chosen and _is_exact(chosen, key)):
            chosen = earlier[-1]
        else:
            self._asked.append(_Asked(key, lookup.sent, chosen))
        if chosen is None:
            return None
        answer = chosen.answer_to(key)
        headers = kept_headers(answer.headers, cassettes.settings.keep_headers)
        return Hit(lookup.redactor.restored(replace(answer, headers=headers)), {}, chosen.file, 0)

    def _choose(self, key: MatchKey, recorded: list[_Recorded], turn: int) -> _Recorded | None:
        given = {asked.given for asked in self._asked}
        free = [each for each in recorded if each not in given and _may_answer(each, key)]
        planned = (self._pairs or {}).get(key.fingerprint, [])[turn : turn + 1]
        fitting = [each for each in free if each.place in planned or _is_exact(each, key)]
        if fitting or self._pairs is None:
            return next(iter(fitting or free), None)
        spoken_for = {place for places in self._pairs.values() for place in places}
        return min(
            free, key=lambda each: (each.place in spoken_for, _distance(each, key)), default=None
        )

    def _not_replayed(self, cassettes: SessionCassettes) -> list[_Recorded]:
        """Those whose answers the tape has not given from cassettes of its own."""
        seen: Counter[str] = Counter()
        left = []
        for each in self._recorded:
            seen[each.key.fingerprint] += 1
            if seen[each.key.fingerprint] > cassettes.cursor(each.key.fingerprint).used:
                left.append(each)
        return left

    def _convert(self, cassettes: SessionCassettes, taped: SentRequest | None = None) -> None:
        """A request that the tape has taken shows that the old ones to its path are LLM calls."""
        if not self._recorded:
            providers = (provider_of(call.sent, cassettes.settings) for _, call in self._foreign)
            self._recorded = [
                self._as(provider, at, cassettes) for at, provider in enumerate(providers)
            ]
        for at, (_, call) in enumerate(self._foreign):
            if taped and call.sent.path == taped.path and not self._recorded[at].is_llm_call:
                self._recorded[at] = self._as(taped.provider, at, cassettes)

    def _as(self, provider: str | None, place: int, cassettes: SessionCassettes) -> _Recorded:
        file, foreign = self._foreign[place]
        call = NewCall.of(foreign, provider or OTHER, cassettes.settings, self._secrets)
        fits_rules = cassettes.rules.apply_to_stored(call.key.request)
        key = MatchKey(call.key.request, cassettes.rules) if fits_rules else call.key
        return _Recorded(place, file, call, key, bool(provider))

    def conclude(self, cassettes: SessionCassettes) -> None:
        """Once the test has run, fill in its finding."""
        self._convert(cassettes)
        finding, recorded = self._finding, self._not_replayed(cassettes)
        paired = self._pair(recorded)
        if self._pairs is None and paired != [asked.given for asked in self._asked]:
            finding.better_pairs = defaultdict(list)
            for asked, each in zip(self._asked, paired, strict=True):
                finding.better_pairs[asked.key.fingerprint] += [each.place] if each else []
        pairs = [(asked, each) for asked, each in zip(self._asked, paired, strict=True) if each]
        changed = [(asked, each) for asked, each in pairs if not _is_exact(each, asked.key)]
        unused = [each for each in recorded if each not in paired]
        finding.files, finding.declined = (
            cassettes.files,
            self._why_declined(cassettes, changed, unused),
        )
        finding.endpoints = {_endpoint(a.sent) for a, _ in pairs if _needs_endpoint(a.sent)}
        hosts = (self._foreign[each.place][1].sent.url for each in unused if not each.is_llm_call)
        finding.other_hosts = sorted({address_of(url).host for url in hosts})

        # A tape that has cassettes was moved before, and may have been pruned since.
        is_new = cassettes.files.is_empty()
        exact = [(a, each) for a, each in pairs if _is_exact(each, a.key)]
        wanted = {each for _, each in exact} | {e for e in recorded if is_new and e.is_llm_call}
        finding.as_recorded = _new(
            cassettes, [_filed(cassettes, e) for e in recorded if e in wanted]
        )
        finding.as_sent = finding.as_recorded
        if changed and not finding.declined:
            calls = [_filed(cassettes, each, asked.key) for asked, each in pairs]
            finding.as_sent = _new(
                cassettes, calls + [_filed(cassettes, e) for e in unused if e in wanted]
            )
            finding.carried = len(changed)
            for asked, each in changed:
                self._note_differences(each, asked.key)

    def _pair(self, recorded: list[_Recorded]) -> list[_Recorded | None]:
        """Exact matches first, then the nearest, and by order only among equals."""
        ranked = sorted(
            (not _is_exact(each, asked.key), _distance(each, asked.key), turn, at)
            for turn, asked in enumerate(self._asked)
            for at, each in enumerate(recorded)
            if _may_answer(each, asked.key)
        )
        paired: list[_Recorded | None] = [None] * len(self._asked)
        taken = set()
        for *_, turn, at in ranked:
            if paired[turn] is None and at not in taken:
                paired[turn] = recorded[at]
                taken.add(at)
        return paired

    def _why_declined(
        self,
        cassettes: SessionCassettes,
        changed: list[tuple[_Asked, _Recorded]],
        unused: list[_Recorded],
    ) -> str:
        if any(asked.given is None for asked in self._asked) and self._foreign:
            return (
                "It makes a call for which its old cassette has no answer left. That fails a tape "
                "even if the app catches the error."
            )
        if not changed:
            return ""
        if any(stored and stored.carried_from for stored in map(readable, cassettes.files.paths())):
            return "Its answers were carried over before, and a request has changed again."
        if self._finding.outcome == "failed":  # Once that is mended, all can be carried at once.
            error = self._finding.error.partition("\n")[0]
            return f"A request has changed, and with its old answers the test fails too: {error}"
        left = [e for e in unused if any(_may_answer(e, asked.key) for asked, _ in changed)]
        if left:
            return (
                f"A request has changed, and the test's calls are {len(left)} fewer than its old "
                "cassette holds. It is unclear which answer is whose, so none was carried over."
            )
        return ""

    def _note_differences(self, recorded: _Recorded, key: MatchKey) -> None:
        for difference in diff.differences(recorded.key.after_rules, key.after_rules):
            self._finding.differences.append(tuple(diff.describe([difference])))
        calls = [recorded.parsed_call()]
        self._finding.misfits += misfits(recorded.key.request, calls, key.request)


def _unpacked(file: Path) -> Iterator[ForeignCall]:
    for number, call in enumerate(read_calls(file), 1):
        try:
            answer = decompressed(call.answer)
        except ValueError as error:
            raise CassetteError(f"{file}: interaction {number}: {error}.") from None
        answer.headers.pop("content-encoding", None)
        yield call._replace(answer=answer)


def _is_exact(recorded: _Recorded, key: MatchKey) -> bool:
    return recorded.key.fingerprint == key.fingerprint


def _may_answer(recorded: _Recorded, key: MatchKey) -> bool:
    old, new = recorded.key.request, key.request
    # A missing body shows no form. vcrpy has stored none for some of aiohttp's requests.
    has_bodies = old.body and new.body
    is_alike = answer_form(old) == answer_form(new) if has_bodies else old.url == new.url
    return _is_exact(recorded, key) or (recorded.is_llm_call and is_alike)


def _distance(recorded: _Recorded, key: MatchKey) -> float:
    return diff.how_far(key.after_rules, recorded.key.after_rules)


def _filed(
    cassettes: SessionCassettes, recorded: _Recorded, sent: MatchKey | None = None
) -> NewCall:
    """Under the request that was sent, if that has changed."""
    request, new = recorded.key.request, recorded.call.answer
    if sent and not _is_exact(recorded, sent):
        call = recorded.parsed_call()
        marks = carried_over(recorded.file, cassettes.files.folder, call.output.model or call.model)
        request = sent.request
        new = new._replace(answer=recorded.answer_to(sent), metadata=new.metadata | marks)
    new = new._replace(function_name=cassettes.owner.function_name, program=cassettes.program)
    return NewCall(_key(request, cassettes), new)


def _key(request: StoredRequest, cassettes: SessionCassettes) -> MatchKey:
    """The command can't call a `normalize`. A cassette with no rules is found under any."""
    return MatchKey(request, Rules() if cassettes.rules.normalize else cassettes.rules)


def _new(cassettes: SessionCassettes, calls: list[NewCall]) -> list[NewCall]:
    return [call for call in calls if not cassettes.files.path(call.key.fingerprint).exists()]


def _needs_endpoint(sent: SentRequest) -> bool:
    is_model_call = model_calls.provider_of(sent.method, address_of(sent.url))
    return not (is_model_call or sent.kwargs or sender_of(sent))


def _endpoint(sent: SentRequest) -> str:
    address = address_of(sent.url)
    return str(address._replace(port=None) if address.is_local else address._replace(path=None))
