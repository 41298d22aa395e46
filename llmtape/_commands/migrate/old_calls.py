"""The old cassettes of one tape, imported into a scratch tape, which lends as under `accept`.

Unlike there, a tie goes by the order of recording, and an answer need not fit: vcrpy gave it too.
"""

import os
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._cassette.folder.view import readable
from llmtape._commands import importing
from llmtape._commands.accept.plan import Plan
from llmtape._commands.importing import NewCall, provider_of, sender_of
from llmtape._commands.migrate.findings import Claims, Finding
from llmtape._commands.other_recorders import ForeignCall, decompressed, read_calls
from llmtape._compare.pairing import Pair
from llmtape._compare.split_request import answer_form
from llmtape._config.endpoints import address_of
from llmtape._config.settings import Settings
from llmtape._errors import CassetteError
from llmtape._exchange import borrowing
from llmtape._exchange.lookup import Hit, Lookup
from llmtape._http.kinds import SERVICE
from llmtape._http.messages import SentRequest
from llmtape._providers.apis import identify, identify_stored
from llmtape._request.redact import Secrets
from llmtape._request.request import StoredRequest
from llmtape._request.rules import Rules
from llmtape._routing import model_calls
from llmtape._run.miss import Miss
from llmtape._tape.session_cassettes import SessionCassettes

_NO_ANSWER = "It makes a call for which its old cassette has no answer left."
_OTHER_FORM = "A request's `stream` or `n` has changed, so its old answer does not fit. Record it."
_REPEATS = "allow_playback_repeats gave one answer to requests that differ. Record the test."


class _Imported(NamedTuple):
    file: Path  # the old one
    place: int  # of its first call
    calls: list[NewCall]


class OldCalls:
    def __init__(self, files: list[Path], repeats: object, finding: Finding, scratch: Path) -> None:
        self._repeats, self._finding, self._scratch = repeats, finding, scratch
        self.claims: Claims = {}  # that an earlier run has found
        self.cassettes: SessionCassettes | None = None  # of the tape that these are for
        # Until the tape's rules are known.
        self._waiting = dict(enumerate((file, call) for file in files for call in _unpacked(file)))
        self._imported: dict[Path, _Imported] = {}
        self._loans: dict[str, Miss] = {}  # by the request's fingerprint
        self._joined: set[Path] = set()  # whose answers follow those of another
        self._declined, self._secrets = "", Secrets()
        self.endpoints, self.services = set[str](), set[str]()  # With these, all calls are taped.
        for sent in (call.sent for _, call in self._waiting.values()):
            is_model_call = provider_of(sent, Settings({}))
            (self.endpoints if is_model_call else self.services).add(_entry(sent, is_model_call))
            if not is_model_call and model_calls.is_service_call(["*"], address_of(sent.url)):
                finding.services.add(_entry(sent, False))  # Even a failing test must not send it.

    def answer(self, missed: Lookup) -> Hit | None:
        if missed.cassettes is not self.cassettes:  # The calls inside a tool have their own.
            return None
        cassettes, sent = copy(missed.cassettes), missed.sent
        self._secrets.meet(sent.url, sent.headers)  # The old file may lack the header.
        cassettes.tapes = [cassettes.files, self._import(cassettes, sent)]
        lookup = Lookup(cassettes, sent)
        hit = lookup.replay() or (None if lookup.used_up else self._borrow(lookup))
        if not hit and (self._imported or self._waiting):
            self._declined = self._declined or self._why_missed(lookup)
        elif hit and sent.provider == SERVICE:
            self._finding.services.add(_entry(sent, False))
        elif hit and _needs_endpoint(sent):
            self._finding.endpoints.add(_entry(sent, True))
        return hit

    def _why_missed(self, lookup: Lookup) -> str:
        new, calls = lookup.key.request, (each.calls[0] for each in self._imported.values())
        if hidden := lookup.cassettes.why_not_stored(lookup.sent, new):
            return hidden
        olds = [call.key.request for call in calls if call.key.request.path == new.path]
        if olds and not any(_may_answer(old, new) for old in olds):
            return _OTHER_FORM
        return _REPEATS if olds and self._repeats else _NO_ANSWER

    def _borrow(self, lookup: Lookup) -> Hit | None:
        cassettes, key, imported = lookup.cassettes, lookup.key, self._imported
        used, files = self._used(cassettes), cassettes.tapes[1]
        # vcrpy went by the address, so that comes first, however near another's body is.
        olds = {path: each.calls[0].key.request for path, each in imported.items()}
        fit = {p: _shared(old, key) for p, old in olds.items() if _may_answer(old, key.request)}

        def may_have(path: Path, distance: float) -> bool:
            is_free = path not in used and self.claims.get(path.name, distance) == distance
            return is_free and fit.get(path) == max(fit.values(), default=0)

        def nearest() -> list[Pair]:
            return borrowing.nearest(lookup, [files], may_have, lambda p: imported[p].place)[:1]

        loan = self._loans.get(key.fingerprint)
        if loan and lookup.cursor.used >= len(loan.offers[0].entries):
            # The old requests differed where these do not, so their answers join in one cassette.
            source = loan.offers[0].source
            used |= set(cassettes.loans)
            for path in (each.stored.path for each in nearest()):
                first = imported[source].calls[0]
                importing.write(
                    files, (first._replace(answer=c.answer) for c in imported[path].calls)
                )
                self._joined.add(path)
            used = imported.keys() - {source}
        pairs = nearest()
        miss = borrowing.as_miss(lookup, "borrowed", pairs, borrowing.offers(lookup, pairs))
        if not miss.offers:
            return None
        self._loans[key.fingerprint] = miss
        self._finding.misfits += filter(None, [pairs[0].unfit])
        return borrowing.lend(lookup, miss)

    def _import(self, cassettes: SessionCassettes, taped: SentRequest | None = None) -> TapeFiles:
        """A request that the tape has taken shows whose the old ones to its path are."""
        files, new = TapeFiles(self._scratch, cassettes.files.stem), []
        for place, (file, foreign) in list(self._waiting.items()):
            provider = provider_of(foreign.sent, cassettes.settings)
            if taped and not provider and unquote(foreign.sent.path) == unquote(taped.path):
                provider = taped.provider
            if provider := provider or (None if taped else SERVICE):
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
        rules = Rules() if cassettes.rules.normalize or provider == SERVICE else cassettes.rules
        new = new._replace(function_name=cassettes.owner.function_name, program=cassettes.program)
        return NewCall(MatchKey(key.request, rules), new)

    def _used(self, cassettes: SessionCassettes) -> set[Path]:
        """Also those for which the tape's own cassette has answered."""
        given, own = cassettes.run.journal.given, cassettes.files.folder
        return self._joined | {p for p in self._imported if given & {str(p), str(own / p.name)}}

    def conclude(self, cassettes: SessionCassettes) -> None:
        """Once the test has run, fill in its finding."""
        self._import(cassettes)
        finding, files, used = self._finding, cassettes.files, self._used(cassettes)
        plan = Plan(self._loans.values(), used, {files: {cassettes.program}}, self._imported)
        kept = {each.offer.source: each for each in plan.copies.values()}
        for lost in (miss.offers[0].source for miss in plan.declined):
            finding.claims[lost.name] = kept[lost].offer.distance if lost in kept else None
        unused = [each for path, each in self._imported.items() if path not in {*used, *kept}]
        declined = self._declined or self._why_declined(files, plan, unused)
        finding.declined = finding.declined or declined

        # A tape that has cassettes was moved before, and may have been pruned since.
        wanted = [
            path
            for path in self._imported
            if (path in used or files.is_empty()) and not (files.folder / path.name).exists()
        ]
        kept = {} if declined else kept
        gone = {*kept, *self._joined} if kept else ()
        calls = {path: self._imported[path].calls for path in wanted}
        finding.as_recorded.append((files, [call for path in calls for call in calls[path]]))
        finding.unchanged.append((files, [c for p in calls if p not in gone for c in calls[p]]))
        for path, each in kept.items():
            finding.copies.append(each._replace(origin=_origin(self._imported[path].file, finding)))

    def _why_declined(self, files: TapeFiles, plan: Plan, unused: list[_Imported]) -> str:
        if not self._loans:
            return ""
        if any(stored and stored.carried_from for stored in map(readable, files.paths())):
            return "Its answers were carried over before, and a request has changed again."
        if self._finding.outcome == "failed":  # Once that is mended, all can be carried at once.
            error = self._finding.error.partition("\n")[0]
            return f"A request has changed, and with its old answers the test fails too: {error}"
        if plan.declined and self._repeats:
            return _REPEATS
        if plan.declined:
            return "Two of its requests have changed, and are nearest to the same old one."
        olds, news = (e.calls[0].key.request for e in unused), self._loans.values()
        if left := [old for old in olds if any(_may_answer(old, new.request) for new in news)]:
            return (
                f"A request has changed, and the test's calls are {len(left)} fewer than its old "
                "cassette holds. It is unclear which answer is whose, so none was carried over."
            )
        return ""


def _origin(file: Path, finding: Finding) -> Path:
    """Without the test's parameters, which may hold a secret."""
    return finding.root / re.sub(r"\[.*\]", "[...]", os.path.relpath(file, finding.root))


def _unpacked(file: Path) -> Iterator[ForeignCall]:
    for number, call in enumerate(read_calls(file), 1):
        try:
            answer = decompressed(call.answer)
        except ValueError as error:
            raise CassetteError(f"{file}: interaction {number}: {error}.") from None
        answer.headers.pop("content-encoding", None)
        yield call._replace(answer=answer)


def _may_answer(old: StoredRequest, new: StoredRequest) -> bool:
    """Only the body of a model's request shows the form of its answer."""
    if isinstance(old.body, dict) and new.body and identify_stored(new.method, new.path, old.body):
        return answer_form(old) == answer_form(new)
    return (old.method, unquote(old.path)) == (new.method, unquote(new.path))


def _shared(old: StoredRequest, new: MatchKey) -> int:
    """How many parts of their addresses are equal."""
    before, now = (set(re.split("[?&]", unquote(each.url))) for each in (old, new.after_rules))
    return len(before & now)


def _needs_endpoint(sent: SentRequest) -> bool:
    is_model_call = model_calls.provider_of(sent.method, address_of(sent.url))
    return not (is_model_call or sent.kwargs or sender_of(sent))


def _entry(sent: SentRequest, is_model_call: object) -> str:
    """For `endpoints`, or else for `services`."""
    address = address_of(sent.url)
    if not is_model_call:
        return str(address._replace(port=None, path=None))
    return str(address._replace(port=None) if address.is_local else address._replace(path=None))
