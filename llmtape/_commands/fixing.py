"""`check --fix`: rewriting cassettes in today's format, and without their secrets."""

import os
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from llmtape._cassette import answers, cassette_file, continued, disk, upgrade
from llmtape._cassette.cassette_file import Cassette
from llmtape._cassette.folder.catalog import Catalog, Progress
from llmtape._cassette.folder.cleaning import clean_answers, knowing_tape
from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._cassette.folder.view import CassetteView, readable
from llmtape._cassette.yaml import comments
from llmtape._errors import CassetteError
from llmtape._request import echo
from llmtape._request.normalize import redacted, rules_without_secrets
from llmtape._request.redact import Redactor
from llmtape._request.request import fingerprint
from llmtape._request.rules import Rules


def fix(catalog: Catalog, redactor: Redactor, progress: Progress = iter) -> int:
    """Returns how many cassettes were rewritten."""
    moved: dict[Path, Path] = {}
    for first in progress([paths[0] for paths in catalog.tapes.values()]):
        files = TapeFiles.of(first)
        with disk.writing_in(files.folder):
            moved |= _fix_tape(files, redactor)
    if any(old != new for old, new in moved.items()):
        for path in Catalog(catalog.folder).paths:
            _follow_moves(path, moved)
    return len(moved)


class _Fixed:
    def __init__(self, stored: CassetteView, redactor: Redactor) -> None:
        self.stored, section = stored, stored.cassette.request
        self.entries, self.side_files = clean_answers(stored, redactor)
        self.programs = stored.cassette.programs or {""}
        rules = Rules.from_description(section.get("rules", {}))
        request = redacted(stored.request, redactor.for_kind(stored.kind))
        self.key = MatchKey(request, rules_without_secrets(rules, redactor))
        self.is_renamed = upgrade.is_old(section) or request != stored.request
        self.is_renamed |= self.key.rules != rules
        self.is_changed = self.is_renamed or self.entries != stored.cassette.responses
        old = stored.cassette.commented
        self.commented = comments.changed(old, redactor.text)
        self.is_changed |= self.commented != old

    @property
    def fingerprint(self) -> str:
        own: str = self.stored.cassette.request["fingerprint"]
        return self.key.fingerprint if self.is_renamed else own

    def cassette(self, path: Path, earlier: "_Fixed | None") -> Cassette:
        key, old = self.key, self.stored.cassette
        section = old.request
        if self.is_renamed:
            said = (answers.decode(entry, old.path) for entry in old.responses)
            found = (echo.echoed(each, key.values, old.provider) for each in said)
            echoes = {k: v for each in found for k, v in each.items()}
            section = key.section(old.request, echoes)
            if function := old.request.get("rules", {}).get("normalize"):
                rules = key.rules.describe() | {"normalize": function}
                section |= {"exact": key.exact, "rules": rules}
        before = None
        if earlier and continued.extends(key.request, earlier.key.request):
            before = earlier.fingerprint, earlier.key.request
        section = continued.store(section, key.request, before)
        metadata = cassette_file.noting(old.metadata, self.programs)
        old = replace(old, commented=self.commented)
        return replace(old, path=path, request=section, responses=self.entries, metadata=metadata)


def _fix_tape(files: TapeFiles, redactor: Redactor) -> dict[Path, Path]:
    """Where each rewritten cassette now lies."""
    try:
        views = [CassetteView(path) for path in files.paths()]
        # A damaged one may continue any other, and could not be mended once that had moved.
        if not all(stored.is_intact for stored in views):
            return {}
        redactor = knowing_tape(views, redactor)
        fixed = [_Fixed(stored, redactor) for stored in views if not _must_stay(stored)]
    except CassetteError:
        return {}
    by_path: dict[Path, _Fixed] = {}
    now: dict[Path | None, _Fixed] = {}  # by the old path
    for each in sorted(fixed, key=lambda each: (each.is_renamed, _recorded_at(each))):
        rival = by_path.get(files.path(each.fingerprint))
        if rival and rival.key.exact != each.key.exact:  # Under no rule, any rule finds it.
            each.key = MatchKey(each.key.request, Rules())
            each.entries = list(takewhile(lambda entry: "sent" not in entry, each.entries))
        first = now[each.stored.path] = by_path.setdefault(files.path(each.fingerprint), each)
        if first is not each:  # They differed only in a secret, and are now one request.
            is_declared = _as_declared(first, redactor) == _as_declared(each, redactor)
            if not is_declared and _said(first.entries) != _said(each.entries):
                return {}  # One of the two would get the other's answer.
            first.entries += [entry for entry in each.entries if entry not in first.entries]
            first.side_files, first.is_changed = first.side_files | each.side_files, True
            first.programs |= each.programs
    renamed, written = {each.stored.path for each in fixed if each.is_renamed}, set()
    for path, each in by_path.items():
        earlier = now.get(each.stored.continues)
        if each.is_changed or each.stored.continues in renamed:
            cassette_file.write(each.cassette(path, earlier), each.side_files)
            written.add(path)
    moved = {each.stored.path: files.path(now[each.stored.path].fingerprint) for each in fixed}
    for path in moved.keys() - by_path.keys():
        cassette_file.remove(path)
    return {old: new for old, new in moved.items() if new in written}


def _as_declared(fixed: _Fixed, redactor: Redactor) -> str:
    """Equal for requests that differ only in what the user's `redact` says doesn't count."""
    stored = fixed.stored.as_stored or fixed.stored.request
    return fingerprint(redacted(stored, redactor.named_only()))


def _said(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{key: value for key, value in each.items() if key != "metadata"} for each in entries]


def _must_stay(stored: CassetteView) -> bool:
    cassette = stored.cassette
    return upgrade.needs_its_version(cassette.request, stored.request, cassette.provider)


def _recorded_at(fixed: _Fixed) -> list[str]:
    return [str(entry.get("metadata", {}).get("recorded_at")) for entry in fixed.entries]


def _follow_moves(path: Path, moved: dict[Path, Path]) -> None:
    """Prune reads which cassettes an answer came from, and which were used inside its tool."""

    def followed(name: Any) -> Any:
        if isinstance(name, list):
            return list(map(followed, name))
        new = moved.get(Path(os.path.normpath(path.parent / str(name))))
        return Path(os.path.relpath(new, path.parent)).as_posix() if new else name

    with disk.writing_in(path.parent):
        stored = readable(path)
        if not stored or upgrade.is_old(stored.cassette.request):
            return
        if any(moved.get(each, each) != each for each in stored.inside | stored.carried_from):
            for metadata in (entry.get("metadata", {}) for entry in stored.cassette.responses):
                links = metadata.keys() & {"inside", "carried_over"}
                metadata |= {key: followed(metadata[key]) for key in links}
            cassette_file.write(stored.cassette)
