"""The stored requests in a folder, read once and kept until their files change.

A direct hit needs none of this. It serves rules and secrets that are new since recording, older
formats, misses and edits.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette import cassette_file, continued, upgrade
from llmtape._cassette.continued import Section
from llmtape._cassette.folder.names import CASSETTE_NAME, file_name
from llmtape._cassette.upgrade import Hints
from llmtape._errors import CassetteError
from llmtape._request.clock import Readings
from llmtape._request.redact import REDACTED
from llmtape._request.request import StoredRequest, spelled
from llmtape._request.rules import Rules

_RULE_SETS_KEPT = 8


class _Table(NamedTuple):
    """File names, by the fingerprint or the outline that their requests have under some rules."""

    rules: Rules
    hints: Hints
    by_outline: bool
    names: dict[str | bytes, set[str]]


class TapeIndex:
    """The cassettes of one tape, by file name."""

    def __init__(self, folder: Path, stem: str) -> None:
        self._folder, self._stem = folder, stem
        self._signatures: dict[str, object] = {}
        self.sections: dict[str, Section] = {}
        self.has_old_files = False  # or has had
        self.unreadable: dict[str, CassetteError] = {}
        self._continued_by: dict[str, set[str]] = defaultdict(set)
        self._whole: dict[str, StoredRequest | None] = {}
        self._rematched: dict[Hashable, _Table] = {}
        self.memo: dict[str, Any] = {}  # what is worked out from it, until a file changes

    def refresh(self, names: set[str]) -> None:
        for name in names | set(self._signatures):
            self.reread(name)

    def reread(self, name: str) -> None:
        path = os.path.join(self._folder, name)
        try:
            status = os.stat(path)
            signature = status.st_ino, status.st_mtime_ns, status.st_size
        except OSError:
            signature = None
        if signature == self._signatures.get(name):
            return
        self._forget(name)
        if signature is None:
            return
        self._signatures[name] = signature
        try:
            section = cassette_file.read_request(Path(path))
        except CassetteError as error:
            self.unreadable[name] = error
            return
        if section is not None:
            self._learn(name, section)

    def whole_request(self, name: str, hints: Hints | None = None) -> StoredRequest | None:
        """A cassette's request with its earlier turns. None if one of those is gone."""
        stored = self.as_stored(name)
        return stored and upgrade.request(self.sections[name], stored, hints)

    def intact_request(self, name: str, hints: Hints | None = None) -> StoredRequest | None:
        """The whole request, if it is still the one that was recorded."""
        stored = self.as_stored(name)
        is_intact = stored and upgrade.is_as_recorded(self.sections[name], stored)
        return self.whole_request(name, hints) if is_intact else None

    def with_gaps(self, hints: Hints) -> list[str]:
        """The cassettes whose requests may have had a secret."""
        if self.has_old_files or hints.is_redacted:
            return sorted(self.sections)
        if "with gaps" not in self.memo:
            stored = ((name, self.as_stored(name)) for name in sorted(self.sections))
            self.memo["with gaps"] = [name for name, r in stored if r and REDACTED in spelled(r)]
        return list(self.memo["with gaps"])

    def continuing(self, name: str) -> list[str]:
        return sorted(self._continued_by.get(name, ()))

    def matching(self, wanted: str | bytes, rules: Rules, hints: Hints) -> list[str]:
        """Cassettes that have this fingerprint under `rules`, though their names may not say so.

        Given the outline of some `Readings`, it finds all cassettes that have that.
        """
        found = (self._matching(wanted, rules, each) for each in hints.cheapest_first())
        return next(filter(None, found), [])

    def _matching(self, wanted: str | bytes, rules: Rules, hints: Hints) -> list[str]:
        by_outline = isinstance(wanted, bytes)
        key = rules, by_outline, (self.has_old_files or hints.is_redacted) and hints.identity
        if key not in self._rematched:
            if len(self._rematched) == _RULE_SETS_KEPT:
                self._rematched.clear()
            table = _Table(rules, hints, by_outline, defaultdict(set))
            for name in self.sections:
                self._enter(name, table)
            self._rematched[key] = table
        return sorted(n for n in self._rematched[key].names.get(wanted, ()) if n in self.sections)

    def as_stored(self, name: str) -> StoredRequest | None:
        """The whole request, in the format of its file."""
        chain: dict[str, Section] = {}  # from the latest turn back
        at: str | None = name
        while at in self.sections and at not in self._whole and at not in chain:
            chain[at] = section = self.sections[at]
            at = file_name(self._stem, section["continues"]) if "continues" in section else None
        request = self._whole.get(at) if at else None
        for turn, section in reversed(chain.items()):
            request = self._whole[turn] = continued.restore(section, request)
        return request

    def _enter(self, name: str, table: _Table) -> None:
        section, rules = self.sections[name], table.rules
        if not (rules or recorded_under(section, rules)):
            table.names[continued.exact_fingerprint(section)].add(name)
        labels_suffice = not rules or (recorded_under(section, rules) and not table.by_outline)
        if labels_suffice and not (upgrade.is_old(section) or table.hints.is_redacted):
            return
        request = self.intact_request(name, table.hints)
        if matched := request and rules.apply_to_stored(request):
            readings = table.by_outline and Readings.of(matched.request, matched.values)
            table.names[readings.outline if readings else matched.fingerprint].add(name)

    def _learn(self, name: str, section: Section) -> None:
        self.sections[name] = section
        self.has_old_files |= upgrade.is_old(section)
        if "continues" in section:
            self._continued_by[file_name(self._stem, section["continues"])].add(name)
        if self._continued_by.get(name):  # this may have closed a gap
            self._rematched.clear()
        for table in self._rematched.values():
            self._enter(name, table)

    def _forget(self, name: str) -> None:
        self.memo = {}
        self._signatures.pop(name, None)
        self.unreadable.pop(name, None)
        section = self.sections.pop(name, None)
        if section and "continues" in section:
            self._continued_by[file_name(self._stem, section["continues"])].discard(name)
        self._whole.pop(name, None)
        if self._continued_by.get(name):
            self._whole.clear()


def recorded_under(section: Section, rules: Rules) -> bool:
    """Whether the stored fingerprint was surely taken as it would be today.

    A `normalize` function may have been rewritten under the same name.
    """
    if not rules:
        return not section.get("rules")
    return rules.normalize is None and section.get("rules", {}) == rules.describe()


class FolderIndex:
    def __init__(self, folder: Path) -> None:
        self.lock = threading.RLock()
        self._folder = folder
        self._stamp: object = None
        self._names: dict[str, set[str]] = {}
        self._tapes: dict[str, TapeIndex] = {}
        self._current: set[str] = set()

    def names(self, stem: str, *, recheck: bool = False) -> set[str]:
        """`recheck` also finds changes that the folder's own time doesn't show."""
        stamp = self._read_stamp()
        if recheck or stamp != self._stamp:
            self._stamp, self._names, self._current = stamp, {}, set()
            for name in os.listdir(self._folder) if stamp else ():
                if match := CASSETTE_NAME.fullmatch(name):
                    self._names.setdefault(match["stem"], set()).add(name)
        return self._names.setdefault(stem, set())

    def stems(self) -> list[str]:
        self.names("")
        return sorted(stem for stem, names in self._names.items() if names)

    def tape(self, stem: str, *, recheck: bool = False) -> TapeIndex:
        names = self.names(stem, recheck=recheck)
        if stem not in self._tapes:
            self._tapes[stem] = TapeIndex(self._folder, stem)
        if stem not in self._current:
            self._tapes[stem].refresh(names)
            self._current.add(stem)
        return self._tapes[stem]

    def changed(self, stem: str, name: str) -> None:
        """Take in our own write, made under the folder's lock just after a call of `tape`.

        That spares each recording a new look at the whole folder.
        """
        names = self._names.setdefault(stem, set())
        (names.add if (self._folder / name).exists() else names.discard)(name)
        self._tapes[stem].reread(name)
        self._stamp = self._read_stamp()

    def _read_stamp(self) -> object:
        try:
            status = os.stat(os.path.join(self._folder, ""))  # the slash insists on a folder
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns


folder_index = lru_cache(maxsize=256)(FolderIndex)

if hasattr(os, "register_at_fork"):  # another thread may hold a lock at that moment
    os.register_at_fork(after_in_child=folder_index.cache_clear)
