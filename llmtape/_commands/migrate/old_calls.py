"""One test's old cassettes. They are imported into a scratch tape, which lends as under `accept`.

Unlike there, a tie goes by the order of recording, and an answer need not fit: vcrpy gave it too.
"""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._cassette.folder.view import readable
from llmtape._commands import importing
from llmtape._commands.accept.plan import Plan
from llmtape._commands.importing import NewCall, provider_of, sender_of
from llmtape._commands.migrate.findings import Claims, Finding
from llmtape._commands.other_recorders import ForeignCall, decompressed, read_calls
from llmtape._compare.split_request import answer_form
from llmtape._config.endpoints import address_of
from llmtape._config.settings import Settings
from llmtape._errors import CassetteError
from llmtape._exchange import borrowing
from llmtape._exchange.lookup import Hit, Lookup
from llmtape._http.messages import SentRequest
from llmtape._providers.apis import identify
from llmtape._request.redact import Secrets
from llmtape._request.request import StoredRequest
from llmtape._request.rules import Rules
from llmtape._routing import model_calls
from llmtape._run.miss import Miss
from llmtape._tape.session_cassettes import SessionCassettes


class _Imported(NamedTuple):
    file: Path  # the old one
    place: int  # of its first call
    calls: list[NewCall]


class OldCalls:
    def __init__(self, files: Iterable[Path], finding: Finding, scratch: Path, claims: Claims):
        """`claims` are those that an earlier run has found."""
        self._finding, self._scratch, self._claims = finding, scratch, claims
        self._waiting: dict[int, tuple[Path, ForeignCall]] = {}  # until the tape's rules are known
        self._imported: dict[Path, _Imported] = {}
        self._loans: list[Miss] = []
        self._has_missed, self._secrets = False, Secrets()
        for file in files:
            try:
                calls = [(file, call) for call in _unpacked(file)]
                self._waiting |= dict(enumerate(calls, len(self._waiting)))
            except CassetteError as error:
                finding.unreadable.append(str(error))
        finding.has_cassette = bool(self._waiting or finding.unreadable)

    def endpoints(self) -> set[str]:
        """With these, a tape takes each recorded LLM call from any client."""
        settings, sent = Settings({}), (call.sent for _, call in self._waiting.values())
        return {_endpoint(each) for each in sent if provider_of(each, settings)}

    def answer(self, missed: Lookup) -> Hit | None:
        cassettes, sent = copy(missed.cassettes), missed.sent
        self._secrets.meet(sent.url, sent.headers)  # The old file may lack the header.
        cassettes.tapes = [cassettes.files, self._import(cassettes, sent)]
        lookup = Lookup(cassettes, sent)
        hit = lookup.replay() or (None if lookup.used_up else self._borrow(lookup))
        self._has_missed |= not hit
        if hit and _needs_endpoint(sent):
            self._finding.endpoints.add(_endpoint(sent))
        return hit

    def _borrow(self, lookup: Lookup) -> Hit | None:
        cassettes, used = lookup.cassettes, self._used(lookup.cassettes)

        def may_have(path: Path, distance: float) -> bool:
            is_free = path not in used and self._claims.get(path.name, distance) == distance
            return is_free and _may_answer(self._imported[path], lookup.key.request)

        tapes, imported = cassettes.tapes[1:], self._imported
        pairs = borrowing.nearest(lookup, tapes, may_have, lambda path: imported[path].place)[:1]
        miss = borrowing.as_miss(lookup, "borrowed", pairs, borrowing.offers(lookup, pairs))
        if not miss.offers:
            return None
        self._loans.append(miss)
        self._finding.misfits += filter(None, [pairs[0].unfit])
        return borrowing.lend(lookup, miss)

    def _import(self, cassettes: SessionCassettes, taped: SentRequest | None = None) -> TapeFiles:
        """A request that the tape has taken shows that the old ones to its path are LLM calls."""
        files, new = TapeFiles(self._scratch, cassettes.files.stem), []
        for place, (file, foreign) in list(self._waiting.items()):
            provider = provider_of(foreign.sent, cassettes.settings)
            if taped and not provider and foreign.sent.path == taped.path:
                provider = taped.provider
            if provider:
                del self._waiting[place]
                new.append(call := self._filed(foreign, provider, place, cassettes))
                path = files.path(call.key.fingerprint)
                self._imported.setdefault(path, _Imported(file, place, [])).calls.append(call)
        importing.write(files, new)
        return files

    def _filed(
        self, foreign: ForeignCall, provider: str, place: int, cassettes: SessionCassettes
    ) -> NewCall:
        sent = foreign.sent
        # vcrpy has stored no body for some of aiohttp's requests, which must not pass for equal.
        if not sent.content and identify(sent.method, sent.path, provider):
            foreign = foreign._replace(sent=replace(sent, content=b'"not stored, %d"' % place))
        key, new = NewCall.of(foreign, provider, cassettes.settings, self._secrets)
        # The command can't call a `normalize`. A cassette with no rules is found under any.
        rules = Rules() if cassettes.rules.normalize else cassettes.rules
        new = new._replace(function_name=cassettes.owner.function_name, program=cassettes.program)
        return NewCall(MatchKey(key.request, rules), new)

    def _used(self, cassettes: SessionCassettes) -> set[Path]:
        """Also those for which the tape's own cassette has answered."""
        given, own = cassettes.run.journal.given, cassettes.files.folder
        return {path for path in self._imported if given & {str(path), str(own / path.name)}}

    def conclude(self, cassettes: SessionCassettes) -> None:
        """Once the test has run, fill in its finding."""
        self._import(cassettes)
        finding, files, used = self._finding, cassettes.files, self._used(cassettes)
        plan = Plan(self._loans, used, {files: {cassettes.program}}, self._imported)
        kept = {each.offer.source: each for each in plan.copies.values()}
        for lost in (miss.offers[0].source for miss in plan.declined):
            finding.claims[lost.name] = kept[lost].offer.distance if lost in kept else None
        unused = [each for path, each in self._imported.items() if path not in {*used, *kept}]
        finding.files, finding.declined = files, self._why_declined(files, plan, unused)
        hosts = (address_of(call.sent.url).host for _, call in self._waiting.values())
        finding.other_hosts = sorted(set(hosts))

        # A tape that has cassettes was moved before, and may have been pruned since.
        wanted = [
            path
            for path in self._imported
            if (path in used or files.is_empty()) and not (files.folder / path.name).exists()
        ]
        kept = {} if finding.declined else kept
        finding.as_recorded = [call for path in wanted for call in self._imported[path].calls]
        finding.unchanged = [c for p in wanted if p not in kept for c in self._imported[p].calls]
        finding.copies = [each._replace(origin=self._imported[p].file) for p, each in kept.items()]

    def _why_declined(self, files: TapeFiles, plan: Plan, unused: list[_Imported]) -> str:
        if self._has_missed and (self._imported or self._waiting):
            return (
                "It makes a call for which its old cassette has no answer left. That fails a tape "
                "even if the app catches the error."
            )
        if not self._loans:
            return ""
        if any(stored and stored.carried_from for stored in map(readable, files.paths())):
            return "Its answers were carried over before, and a request has changed again."
        if self._finding.outcome == "failed":  # Once that is mended, all can be carried at once.
            error = self._finding.error.partition("\n")[0]
            return f"A request has changed, and with its old answers the test fails too: {error}"
        if plan.declined:
            return "Two of its requests have changed, and are nearest to the same old one."
        if left := [e for e in unused if any(_may_answer(e, m.request) for m in self._loans)]:
            return (
                f"A request has changed, and the test's calls are {len(left)} fewer than its old "
                "cassette holds. It is unclear which answer is whose, so none was carried over."
            )
        return ""


def _unpacked(file: Path) -> Iterator[ForeignCall]:
    for number, call in enumerate(read_calls(file), 1):
        try:
            answer = decompressed(call.answer)
        except ValueError as error:
            raise CassetteError(f"{file}: interaction {number}: {error}.") from None
        answer.headers.pop("content-encoding", None)
        yield call._replace(answer=answer)


def _may_answer(imported: _Imported, new: StoredRequest) -> bool:
    """A missing body shows no form."""
    old = imported.calls[0].key.request
    has_bodies = isinstance(old.body, dict) and new.body
    return answer_form(old) == answer_form(new) if has_bodies else old.url == new.url


def _needs_endpoint(sent: SentRequest) -> bool:
    is_model_call = model_calls.provider_of(sent.method, address_of(sent.url))
    return not (is_model_call or sent.kwargs or sender_of(sent))


def _endpoint(sent: SentRequest) -> str:
    address = address_of(sent.url)
    return str(address._replace(port=None) if address.is_local else address._replace(path=None))
