"""What `accept` will copy, and what it leaves alone."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from llmtape._cassette.folder.catalog import Progress
from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._cassette.folder.view import CassetteView
from llmtape._cassette.upgrade import lacks_host
from llmtape._commands.accept import edits, masked_values
from llmtape._commands.accept.copies import Copy
from llmtape._commands.accept.edits import Edit
from llmtape._commands.accept.pairing import Declined, LastRun, Pairing
from llmtape._compare.answer_fits import why_unfit
from llmtape._compare.diff import explain
from llmtape._compare.split_request import SplitRequest, api, counted
from llmtape._errors import CassetteError
from llmtape._request.request import StoredRequest
from llmtape._request.rules import Rules
from llmtape._run.miss import Miss


@dataclass(eq=False)
class Change:
    """One distinct edit, as the user is shown it."""

    lines: list[str]
    rules: Rules
    tapes: set[TapeFiles] = field(default_factory=set)  # where it was seen
    apis: set[str] = field(default_factory=set)
    rewording: list[Edit] = field(default_factory=list)  # the same edit, for the other APIs
    copies: list[Copy] = field(default_factory=list)


class Plan:
    def __init__(self, run: LastRun, pattern: str | None, progress: Progress = iter) -> None:
        self._run, catalog = run, run.catalog
        named = catalog.named(pattern) if pattern else []
        is_named = len(named) == 1
        self._chosen = set(catalog.select(pattern) if pattern else catalog.paths)
        pairing = Pairing(run, named[0] if is_named else None)
        self.declined = pairing.declined
        self.copies: dict[Path, Copy] = {}
        self._changes: dict[object, Change] = {}
        self._edits: dict[Edit, Change] = {}
        self._distinct: dict[object, Edit] = {}
        self._further: list[tuple[Copy, list[Change]]] = []
        self._missed: dict[TapeFiles, dict[Rules, set[str]]] = defaultdict(lambda: defaultdict(set))
        for miss in run.misses:
            self._missed[miss.files][miss.rules].add(miss.key.fingerprint)

        if pattern and not is_named:
            tapes = set(map(TapeFiles.of, self._chosen))
            self.declined = {m: why for m, why in self.declined.items() if m.files in tapes}
        else:
            self._chosen = {*catalog.paths, *(s.path for s in pairing.pairs.values())}
        for miss, source in pairing.pairs.items():
            if source.path in self._chosen:
                self._take(miss, source)
        if self._edits:
            self._spread(progress)
        self._add_further()

    @property
    def changes(self) -> list[Change]:
        return [change for change in self._changes.values() if change.copies]

    def _copy(
        self,
        source: CassetteView,
        request: StoredRequest,
        files: TapeFiles,
        function: str,
        programs: set[str],
    ) -> Copy:
        redactor = self._run.redactor(TapeFiles.of(source.path), files)
        return Copy(source, request, files, function, programs, redactor)

    def _take(self, miss: Miss, source: CassetteView) -> None:
        rules, old = miss.rules, SplitRequest.of(source.request)
        sent, recorded = counted(miss.request, rules), counted(source.request, rules)
        pairs = masked_values.counterparts(list(sent), list(recorded), rules.mask)
        new = SplitRequest(*masked_values.substitute(list(SplitRequest.of(miss.request)), pairs))
        found = [
            edit
            for edit in edits.between(old.setup, new.setup, rules.mask)
            if self._lines(source, _edited(old, [edit]), rules)
        ]
        # The edits alone leave ignored fields as they were, so later turns still continue it.
        edited = _edited(old, found)
        request = next((r for r in (edited, new.request()) if _is(r, miss)), None)
        programs = self._run.entered.get(miss.files, set())
        copy = request and self._copy(source, request, miss.files, miss.function, programs)
        if not copy or copy.loses_an_echo(rules):
            self.declined[miss] = Declined(
                "Its masked values don't line up with the recorded ones."
            )
            return
        if copy.path.exists() or not copy.entries:
            self.declined[miss] = Declined("It was recorded under rules that can't be applied.")
            return

        if TapeFiles.of(source.path) not in miss.tapes:
            changes = [self._follow_rename(miss, source, programs)]
        elif request is edited:
            changes = [self._note_edit(edit, source, rules) for edit in found]
        else:
            changes = [self._follow_conversation(copy, rules)]
        self._add(copy, changes)

    def _note_edit(self, edit: Edit, source: CassetteView, rules: Rules) -> Change:
        if edit.key not in self._distinct:
            self._distinct[edit.key] = edit
            old = SplitRequest.of(source.request)
            new = _edited(old, [edit])
            rewording = edits.rewordings(old.setup, SplitRequest.of(new).setup, rules.mask)
            change = Change(self._lines(source, new, rules), rules, rewording=rewording)
            key = frozenset(each.key for each in rewording) or edit.key
            self._edits[edit] = self._changes.setdefault(key, change)
        change = self._edits[self._distinct[edit.key]]
        change.tapes.add(TapeFiles.of(source.path))
        change.apis.add(api(source.request))
        return change

    def _follow_rename(self, miss: Miss, source: CassetteView, programs: set[str]) -> Change:
        old = TapeFiles.of(source.path)
        if (old, miss.files) not in self._changes:
            was, now = (self._run.catalog.name(s.folder / s.stem) for s in (old, miss.files))
            change = self._changes[old, miss.files] = Change([f"tape: {was} -> {now}"], miss.rules)
            # A tape that the run entered was not renamed: the two merely share a request.
            for stored in [] if old in self._run.entered else self._run.unused(old):
                copy = self._copy(stored, stored.request, miss.files, miss.function, programs)
                self._further.append((copy, [change]))
        return self._changes[old, miss.files]

    def _follow_conversation(self, first: Copy, rules: Rules) -> Change:
        """A changed message goes on to the later turns of its own conversation, and no further."""
        source, files = first.source, TapeFiles.of(first.source.path)
        change = self._changes[first] = Change(self._lines(source, first.request, rules), rules)
        old, new = SplitRequest.of(source.request), SplitRequest.of(first.request)
        for stored in self._run.unused(files):
            if later := edits.continued(SplitRequest.of(stored.request), old, new, rules.mask):
                copy = self._copy(
                    stored, later.request(), first.files, first.function, first.programs
                )
                self._further.append((copy, [change]))
        return change

    def _spread(self, progress: Progress) -> None:
        """Apply the edits to the cassettes that the run never reached."""
        run = self._run
        paired = {copy.source.path for copy in self.copies.values()}
        # Old cassettes that wait for `prune` would double in number with each edit. They are
        # taken only if the edit was made to one of them.
        superseded = run.ancestors(
            s for files in set(map(TapeFiles.of, paired)) for s in run.on(files)
        )
        takes_old = not paired.isdisjoint(superseded)
        for first in progress([paths[0] for paths in run.catalog.tapes.values()]):
            files = TapeFiles.of(first)
            own = [edit for edit, change in self._edits.items() if files in change.tapes]
            every = own + [e for e in self._edits if e not in own and not e.is_addition]
            skipped = paired if takes_old else paired | run.ancestors(run.on(files))
            for stored in run.unused(files):
                if stored.path in self._chosen and stored.path not in skipped:
                    self._edit(stored, every, own)

    def _edit(self, stored: CassetteView, every: list[Edit], own: list[Edit]) -> None:
        """With every edit. If those conflict, with the ones that were seen in its own tape."""
        try:
            self._try_edits(stored, every)
        except edits.Conflict:
            with suppress(edits.Conflict):
                self._try_edits(stored, own)

    def _try_edits(self, stored: CassetteView, chosen: list[Edit]) -> None:
        changes = {edit: self._edits[edit] for edit in chosen}
        own_api = api(stored.request)
        foreign = {e: c for c in changes.values() if own_api not in c.apis for e in c.rewording}
        old = SplitRequest.of(stored.request)
        taken: list[Edit] = []
        setup = edits.apply_rewordings(edits.apply(old.setup, chosen, taken), list(foreign), taken)
        if taken:
            request = SplitRequest(setup, old.said).request()
            copy = self._copy(stored, request, TapeFiles.of(stored.path), stored.function, set())
            self._further.append((copy, [(changes | foreign)[edit] for edit in taken]))

    def _add_further(self) -> None:
        """Where two cassettes would answer one request, neither is copied."""
        by_request = defaultdict(list)
        for copy, changes in self._further:
            rules = changes[0].rules
            if self._is_wanted(copy, rules):
                by_request[copy.path].append((copy, changes))
        for rivals in by_request.values():
            if len({copy.source for copy, _ in rivals}) == 1:
                self._add(*rivals[0])

    def _is_wanted(self, copy: Copy, rules: Rules) -> bool:
        if not copy.entries or copy.path in self.copies or copy.path.exists():
            return False
        # The run sent this request, so pairing has already decided about it.
        for tapes_rules, missed in self._missed[copy.files].items():
            if tapes_rules.apply(copy.request).fingerprint in missed:
                return False
        if lacks_host(copy.request) or why_unfit(copy.source, copy.request):
            return False
        try:
            is_served = copy.files.find(MatchKey(copy.request, rules))
            return not (is_served or copy.loses_an_echo(rules))
        except CassetteError:
            return False

    def _add(self, copy: Copy, changes: list[Change]) -> None:
        self.copies[copy.path] = copy
        for change in dict.fromkeys(changes):
            change.copies.append(copy)

    def _lines(self, source: CassetteView, request: StoredRequest, rules: Rules) -> list[str]:
        return explain(self._run.key(source, rules).after_rules, rules.apply(request).request)


def _edited(old: SplitRequest, found: list[Edit]) -> StoredRequest:
    try:
        return SplitRequest(edits.apply(old.setup, found, []), old.said).request()
    except edits.Conflict:
        return old.request()


def _is(request: StoredRequest, miss: Miss) -> bool:
    return miss.rules.apply(request).fingerprint == miss.key.fingerprint
