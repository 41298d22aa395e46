"""The last run's misses, and which recorded cassette each is the changed form of."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette.folder.catalog import Catalog
from llmtape._cassette.folder.cleaning import knowing_tape
from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._cassette.folder.view import CassetteView, ancestors, latest, readable
from llmtape._compare import answer_fits, diff
from llmtape._compare.split_request import answer_form, dialogue
from llmtape._config.settings import Settings
from llmtape._errors import CassetteError
from llmtape._request.normalize import redacted
from llmtape._request.redact import Redactor, redactor_for
from llmtape._request.rules import Rules
from llmtape._run.journal import last_run_folder
from llmtape._run.miss import Miss
from llmtape._run.summary import Summary

_NOT_A_CHANGE = {
    "used up": "It was sent more often than it has answers. Record it, or set repeat=True.",
    "overridden": "An override has led to it, so no recorded answer is for it. Record it.",
    "went on": "The connection differs after its opening. Record it in the mode `record`.",
    "tied": "Several cassettes match it. Delete all but one.",
}


class LastRun:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.misses: list[Miss] = []
        self.used: set[Path] = set()
        self.entered: dict[TapeFiles, set[str]] = {}
        self._intact = cache(_intact)
        self._tapes: dict[TapeFiles, list[CassetteView]] = {}
        self._redactors: dict[tuple[TapeFiles, TapeFiles], Redactor] = {}
        self._ruled: dict[tuple[Path, Rules], MatchKey] = {}
        folder = last_run_folder(catalog.folder)
        self.exists = folder is not None
        if folder is None:
            return
        run = Summary(folder)
        self.used, self.entered = run.used, run.entered
        distinct = {(miss.files, miss.fingerprint): miss for miss in run.misses}.values()
        self.misses = [m for m in distinct if m.files.folder.is_relative_to(catalog.folder)]

    def on(self, files: TapeFiles) -> list[CassetteView]:
        """The cassettes whose request is whole and as it was recorded."""
        if files not in self._tapes:
            paths = self.catalog.tapes.get(files) or files.paths()
            self._tapes[files] = [stored for path in paths if (stored := self._intact(path))]
            for stored in self._tapes[files]:  # A secret is no change, and must not be shown.
                stored.request = redacted(stored.request, self.redactor(files, files))
        return self._tapes[files]

    def redactor(self, source: TapeFiles, target: TapeFiles) -> Redactor:
        """For one tape's cassettes, as they would be recorded in another."""
        if (source, target) not in self._redactors:
            misses = (miss for miss in self.misses if target in miss.tapes)
            names = sorted({name for miss in misses for name in miss.redacted_fields})
            redactor = redactor_for((*Settings({}).redact, *names))
            self._redactors[source, target] = knowing_tape(self.on(source), redactor)
        return self._redactors[source, target]

    def unused(self, files: TapeFiles) -> list[CassetteView]:
        return [stored for stored in self.on(files) if stored.path not in self.used]

    def ancestors(self, cassettes: Iterable[CassetteView]) -> set[Path]:
        return ancestors(cassettes, self._intact)

    def latest(self, cassettes: list[CassetteView]) -> list[CassetteView]:
        return latest(cassettes, self._intact)

    def key(self, stored: CassetteView, rules: Rules) -> MatchKey:
        if (stored.path, rules) not in self._ruled:
            self._ruled[stored.path, rules] = MatchKey(stored.request, rules)
        return self._ruled[stored.path, rules]

    def differences(self, miss: Miss, stored: CassetteView) -> list[diff.Difference]:
        return diff.differences(self.key(stored, miss.rules).after_rules, miss.key.after_rules)

    def nearest(self, miss: Miss, *, unused: bool = False) -> CassetteView | None:
        on = self.unused if unused else self.on
        candidates = [
            (stored, self.key(stored, miss.rules).after_rules)
            for files in miss.tapes
            for stored in on(files)
            if answer_fits.is_comparable(miss.request, stored.request)
        ]
        return diff.nearest(miss.key.after_rules, candidates)[0][0] if candidates else None


def _intact(path: Path) -> CassetteView | None:
    stored = readable(path)
    return stored if stored and stored.is_intact else None


class Declined(NamedTuple):
    reason: str
    choices: Sequence[CassetteView] = ()  # that the user may name, the nearest first


class Pairing:
    """`named` is the one cassette that the user has chosen, if any."""

    def __init__(self, run: LastRun, named: Path | None) -> None:
        self._run = run
        self._by_dialogue: dict[tuple[TapeFiles, Rules], dict[object, list[CassetteView]]] = {}
        self.pairs: dict[Miss, CassetteView] = {}
        self.declined: dict[Miss, Declined] = {}
        self.answered: set[Miss] = set()  # since the run
        # A request that also missed with no override has simply changed.
        plain = {miss.fingerprint for miss in run.misses if miss.kind != "overridden"}
        misses = [m for m in run.misses if m.kind != "overridden" or m.fingerprint not in plain]
        misses = [miss for miss in misses if self._is_open(miss)]
        if named:
            self._pair_named(misses, named)
            return
        for miss in misses:
            self._pair(miss)
        self._drop_rivals()

    def _is_open(self, miss: Miss) -> bool:
        try:
            found = [found for files in miss.tapes for found in files.find(miss.key)]
        except CassetteError as error:
            self.declined[miss] = Declined(str(error))
            return False
        if miss.kind in _NOT_A_CHANGE:
            self.declined[miss] = Declined(_NOT_A_CHANGE[miss.kind])
            return False
        if found:
            self.answered.add(miss)
        return not found

    def _pair(self, miss: Miss) -> None:
        candidates = self._run.latest(self._same_elsewhere(miss)) or self._closest(miss)
        if len(candidates) == 1:
            self._take(miss, candidates[0])
        else:
            self.declined[miss] = self._why_not(miss, candidates)

    def _take(self, miss: Miss, stored: CassetteView) -> None:
        if reason := answer_fits.why_unfit(stored, miss.request):
            self.declined[miss] = Declined(f"{reason} Record it.")
        else:
            self.pairs[miss] = stored

    def _why_not(self, miss: Miss, candidates: list[CassetteView]) -> Declined:
        if candidates:
            requests = [(c, self._run.key(c, miss.rules).after_rules) for c in candidates]
            ranked = [stored for stored, _ in diff.nearest(miss.key.after_rules, requests)]
            return Declined(f"{len(ranked)} cassettes fit it equally well. Name one:", ranked)
        nearest = self._run.nearest(miss, unused=True)
        with miss.files.indexed() as index:
            if index.unreadable:  # as after a merge. Once it is mended, it may serve for free.
                return Declined("\n".join(map(str, index.unreadable.values())))
        if nearest is None:
            return Declined("Its tape has no cassette that the run left unused. Record it.")
        if reason := answer_fits.why_unfit(nearest, miss.request):
            return Declined(f"{reason} Record it.")
        return Declined(
            "A message or other input changed. If the answer still fits, name its cassette:",
            [nearest],
        )

    def _drop_rivals(self) -> None:
        """Of two requests that replace one cassette, one is new, and nothing says which."""
        wanted: dict[CassetteView, set[str]] = defaultdict(set)
        for miss, stored in self.pairs.items():
            wanted[stored].add(miss.key.fingerprint)
        for miss, stored in list(self.pairs.items()):
            if len(wanted[stored]) > 1:
                del self.pairs[miss]
                self.declined[miss] = self._rivalry(stored, len(wanted[stored]))

    def _pair_named(self, misses: list[Miss], path: Path) -> None:
        advised = [miss for miss in misses if miss.suggested == str(path)]
        usable = self._run.on if advised else self._run.unused
        stored = next((s for s in usable(TapeFiles.of(path)) if s.path == path), None)
        name = self._run.catalog.name(path)
        if stored is None:
            state = "was used by the last run" if path in self._run.used else "can't be copied"
            raise CassetteError(f"{name} {state}, so it stays as it is.")
        fits = {miss: self._same_elsewhere(miss) + self._same_dialogue(miss) for miss in misses}
        rivals = (
            advised
            or [miss for miss in misses if stored in fits[miss]]
            or [
                miss
                for miss in misses
                if TapeFiles.of(path) in miss.tapes
                and answer_form(miss.request) == answer_form(stored.request)
                and not fits[miss]
            ]
        )
        if len(rivals) > 1:
            nearest = [m for m in rivals if self._run.nearest(m, unused=True) is stored]
            rivals = nearest or rivals
        if len({miss.fingerprint for miss in rivals}) == 1:  # The others read it through `also`.
            rivals = [miss for miss in rivals if miss.files == TapeFiles.of(path)] or rivals
        if misses and not rivals:
            raise CassetteError(f"No miss of the last run could take the answers of {name}.")
        self.declined.clear()
        if len(rivals) == 1:
            self._take(rivals[0], stored)
        else:
            self.declined = dict.fromkeys(rivals, self._rivalry(stored, len(rivals)))

    def _same_elsewhere(self, miss: Miss) -> list[CassetteView]:
        """The very request, in another tape."""
        if miss.kind not in ("renamed", "empty"):
            return []
        return [
            stored
            for stored in self._same_dialogue(miss, self._run.catalog.tapes)
            if self._run.key(stored, miss.rules).fingerprint == miss.key.fingerprint
        ]

    def _closest(self, miss: Miss) -> list[CassetteView]:
        ruled = {s: self._run.key(s, miss.rules).after_rules for s in self._same_dialogue(miss)}
        return self._run.latest(answer_fits.closest(miss.key.after_rules, ruled))

    def _same_dialogue(
        self, miss: Miss, tapes: Iterable[TapeFiles] | None = None
    ) -> list[CassetteView]:
        said = dialogue(miss.request, miss.rules)
        tapes = miss.tapes if tapes is None else tapes
        return [s for files in tapes for s in self._dialogues(files, miss.rules).get(said, ())]

    def _dialogues(self, files: TapeFiles, rules: Rules) -> dict[object, list[CassetteView]]:
        key = files, rules
        if key not in self._by_dialogue:
            self._by_dialogue[key] = defaultdict(list)
            # An answer that the run used is taken, also where an older copy of it lies.
            hit = (stored for stored in self._run.on(files) if stored.path in self._run.used)
            taken = self._run.ancestors(hit)
            for stored in self._run.unused(files):
                if stored.path not in taken:
                    self._by_dialogue[key][dialogue(stored.request, rules)].append(stored)
        return self._by_dialogue[key]

    def _rivalry(self, stored: CassetteView, count: int) -> Declined:
        name = self._run.catalog.name(stored.path)
        return Declined(f"{count} different requests could each be the changed form of {name}.")


def working_choices(run: LastRun, miss: Miss, declined: Declined, most: int) -> list[CassetteView]:
    """Those that `accept` would give to this miss, if the user named them."""
    working = []
    for stored in declined.choices[:most]:
        with suppress(CassetteError):
            working += [stored] if miss in Pairing(run, stored.path).pairs else []
    return working
