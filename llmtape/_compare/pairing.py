"""Which recorded request a new one is the changed form of. A miss and `accept` both ask here."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._cassette.folder.view import CassetteView, ancestors, latest, readable
from llmtape._compare import answer_fits, diff, renames
from llmtape._compare.free_text import FreeText
from llmtape._compare.split_request import gist, what_was_said
from llmtape._http.messages import SERVER_ARGUMENTS
from llmtape._providers.lenient_json import dig
from llmtape._request.normalize import redacted
from llmtape._request.request import StoredRequest
from llmtape._util.cache_folder import key_for

_LOOKED_AT = 20  # of the nearest cassettes


class Pair:
    def __init__(
        self,
        stored: CassetteView,
        old: StoredRequest,
        key: MatchKey,
        distance: float,
        renamed_tools: renames.Renames,
    ) -> None:
        self.stored, self._key, self.distance = stored, key, distance
        # The file may hold what is redacted today, and a message must not quote that.
        old = redacted(old, key.hints.redactor)
        self.renames = renamed_tools if old.is_tool else renames.between(old, key.request)
        self.before = MatchKey(renames.in_request(old, self.renames), key.rules)

    @property
    def renamed_tools(self) -> list[str]:
        return [f"tool: {old} -> {new}" for old, new in sorted(self.renames.items())]

    @cached_property
    def said(self) -> list[str]:
        """A digest of each change to a message, a tool result or another kind of input."""
        old, new = (what_was_said(each.request, each.rules) for each in (self.before, self._key))
        changes = ((each.path[:1], each.old, each.new) for each in diff.compare(old, new, ()))
        return [key_for(change) for change in changes]

    @cached_property
    def unfit(self) -> str | None:
        """Why the new request could never get the old answers."""
        if not self.stored.is_intact:
            return "Its request was edited by hand, and no longer fits its fingerprint."
        old, new = self.before.request, self._key.request
        return answer_fits.why_unfit(self.stored, old, new, self.renames)


def pair(
    key: MatchKey,
    tapes: Iterable[TapeFiles],
    renamed_tools: renames.Renames,
    may_have: Callable[[Path, float], bool] = lambda path, distance: True,
    order: Callable[[Path], Any] = str,
) -> list[Pair]:
    """The nearest cassette in which the same was said, or else the nearest of all.

    Several are a tie, and come in that `order`. `may_have` is also told how far a cassette is.
    """
    shelves = [_shelf(files, key) for files in tapes]
    asked = key.request
    if asked.is_tool:
        asked = renames.in_request(asked, {new: old for old, new in renamed_tools.items()})
    gists = {gist(request, key.rules) for request in (asked, key.request)}
    alike = {p: shelf.keys[p] for shelf in shelves for g in gists for p in shelf.paths.get(g, ())}

    def nearest(keys: dict[Path, MatchKey]) -> Iterable[list[Pair]]:
        candidates = [
            (path, old.after_rules)
            for path, old in keys.items()
            if answer_fits.is_comparable(asked, old.request) or old.request.url == key.request.url
        ]
        ranked = dict(diff.nearest(key.after_rules, candidates))
        free = [path for path, distance in ranked.items() if may_have(path, distance)]
        best = [path for path in free if ranked[path] == ranked[free[0]]]
        free[: len(best)] = sorted(best, key=order) if len(best) > 1 else best
        # An answer that is taken is so also where an older copy of it lies.
        taken = ancestors(read_all(set(list(ranked)[:_LOOKED_AT]).difference(free)))
        found = latest(read_all(path for path in free[:_LOOKED_AT] if path not in taken))
        for distance, equal in groupby(found, lambda stored: ranked[stored.path]):
            yield [Pair(s, keys[s.path].request, key, distance, renamed_tools) for s in equal]

    first: list[Pair] = []
    for pairs in nearest(alike):
        if fitting := [each for each in pairs if not (each.said or each.unfit)]:
            return fitting
        first = first or pairs
    everything = {} if first else {p: old for shelf in shelves for p, old in shelf.keys.items()}
    first = first or next(iter(nearest(everything)), [])
    return [each for each in first if not each.unfit] or first


def reworded(key: MatchKey, tapes: Iterable[TapeFiles], entries: Iterable[str]) -> list[MatchKey]:
    """The recorded calls of a tool that differ only in those fields' text, the nearest first."""
    new, free_text, tool = key.after_rules, FreeText(entries), renames.own_name(key.request)

    def fits(old: StoredRequest) -> bool:
        changes = diff.compare(dig(old.body, "arguments"), dig(new.body, "arguments"), (tool,))
        has_server = dig(old.body, SERVER_ARGUMENTS) == dig(new.body, SERVER_ARGUMENTS)
        return old.url == new.url and has_server and all(map(free_text.covers, changes))

    stored = (old for files in tapes for old in _shelf(files, key).keys.values())
    found = [(old, old.after_rules) for old in stored if fits(old.after_rules)]
    return [old for old, _ in diff.nearest(new, found)]


def read_all(paths: Iterable[Path]) -> list[CassetteView]:
    return list(filter(None, map(readable, paths)))


class _Shelf(NamedTuple):
    """A tape's requests under today's rules."""

    keys: dict[Path, MatchKey]
    paths: dict[Hashable, list[Path]]  # by the gist of what was said


def _shelf(files: TapeFiles, key: MatchKey) -> _Shelf:
    rules, hints = key.rules, key.hints
    with files.indexed() as index:
        made_for = rules, (index.has_old_files or hints.is_redacted) and hints.identity
        if index.memo.get("shelf is for") != made_for:
            shelf = _Shelf({}, defaultdict(list))
            for name in sorted(index.sections):
                request = index.whole_request(name, hints)
                if request and not (rules.normalize and rules.apply_to_stored(request) is None):
                    shelf.keys[files.folder / name] = MatchKey(request, rules)
                    shelf.paths[gist(request, rules)].append(files.folder / name)
            index.memo |= {"shelf is for": made_for, "shelf": shelf}
        found: _Shelf = index.memo["shelf"]
        return found
