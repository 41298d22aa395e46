"""The cassettes of one tape, and finding the one that answers a request."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from llmtape._cassette import cassette_file, disk
from llmtape._cassette.cassette_file import Cassette
from llmtape._cassette.continued import Section, exact_fingerprint
from llmtape._cassette.folder.index import FolderIndex, TapeIndex, folder_index, recorded_under
from llmtape._cassette.folder.names import CASSETTE_NAME, file_name
from llmtape._cassette.upgrade import Hints
from llmtape._http.messages import SentRequest
from llmtape._request.clock import Readings
from llmtape._request.redact import Redactor
from llmtape._request.request import StoredRequest, fingerprint, spelled
from llmtape._request.rules import Rules

_WORD = re.compile(r"[A-Za-z0-9]+")
_LABELS = ("fingerprint", "exact", "rules", "echoes")


class MatchKey:
    """A request, as today's rules see it."""

    def __init__(
        self,
        request: StoredRequest,
        rules: Rules,
        redactor: Redactor | None = None,
        sent: SentRequest | None = None,
    ) -> None:
        """`redactor` and `sent`, where they are known, help to find it in older files."""
        self.request, self.rules, self._redactor, self._sent = request, rules, redactor, sent
        self.fingerprint, self.after_rules, self.values = rules.apply(request)

    @cached_property
    def hints(self) -> Hints:
        return Hints.of(self.request, self._redactor or Redactor(), self._sent)

    @property
    def sent_words(self) -> set[str]:
        """Secrets included."""
        sent = self._sent
        text = unquote(sent.url) + " " + sent.content.decode(errors="replace") if sent else ""
        return set(_WORD.findall(text))

    @cached_property
    def exact(self) -> str:
        """The fingerprint before the rules."""
        return fingerprint(self.request) if self.rules else self.fingerprint

    def is_repeated_by(self, other: "MatchKey") -> bool:
        return self.fingerprint == other.fingerprint and self.exact == other.exact

    def section(self, old: Section, echoes: dict[str, str]) -> Section:
        """A cassette's fingerprint and rules, and whatever other keys `old` has."""
        section: Section = {"fingerprint": self.fingerprint}
        if self.rules:
            section |= {"exact": self.exact, "rules": self.rules.describe()}
        if echoes:
            section["echoes"] = echoes
        return section | {name: value for name, value in old.items() if name not in _LABELS}


class MatchingCassette(NamedTuple):
    cassette: Cassette
    answers: list[dict[str, Any]]  # those that hold for the request
    exact: str  # the fingerprint of its stored request, before any rule
    recorded_values: dict[str, str]  # the masked values that the answers may repeat
    current_values: dict[str, str]  # what this run has in their places
    counted_as: str  # The fingerprint whose used answers say which one is next.


class TapeFiles(NamedTuple):
    folder: Path
    stem: str

    @classmethod
    def of(cls, cassette: Path) -> "TapeFiles":
        match = CASSETTE_NAME.fullmatch(cassette.name)
        return cls(cassette.parent, match["stem"] if match else cassette.stem)

    def path(self, fingerprint: str) -> Path:
        # With `/`, pathlib would parse the folder's path again for every request.
        return _any_file_in(self.folder).with_name(file_name(self.stem, fingerprint))

    def paths(self) -> list[Path]:
        with self._folder_index() as index:
            return [self.folder / name for name in sorted(index.names(self.stem, recheck=True))]

    def is_empty(self) -> bool:
        with self._folder_index() as index:
            return not index.names(self.stem)

    def neighbours(self) -> list["TapeFiles"]:
        """The other tapes that have cassettes in this folder."""
        with self._folder_index() as index:
            return [TapeFiles(self.folder, stem) for stem in index.stems() if stem != self.stem]

    def handwritten(self) -> Path | None:
        files = (self.folder / f"{self.stem}{suffix}" for suffix in (".yaml", ".yml"))
        return next(filter(Path.is_file, files), None)

    @contextmanager
    def indexed(self, *, recheck: bool = False) -> Iterator[TapeIndex]:
        with self._folder_index() as index:
            yield index.tape(self.stem, recheck=recheck)

    def find(self, key: MatchKey, *, recheck: bool = False) -> list[MatchingCassette]:
        """The cassette that answers the request. Several are a tie, which is no answer.

        The one that is filed under today's rules wins, or else the one of that very request.
        """
        cassette = cassette_file.read_for_replay(self.path(key.fingerprint))
        direct = _by_its_labels(cassette, key) if cassette else None
        if direct and not _yields_to_exact(direct, key):
            return [direct]
        with self.indexed(recheck=recheck) as index:
            names = index.matching(key.fingerprint, key.rules, key.hints)
            found = [match for name in names if (match := self.match(name, key, index))]
        if direct and direct.cassette.path.name not in names:
            found.append(direct)
        own = [each for each in found if _is_filed_as(each.cassette, key)]
        if len(found) > 1 and not own and (of_secret := self._with_these_secrets(found, key)):
            return of_secret
        exact = [each for each in found if each.exact == key.exact]
        if len(found) == 1 or not exact or (own and not _yields_to_exact(own[0], key)):
            return own or found
        # A new rule has made them equal. Each goes on serving its own request, as under no rule.
        best = max(exact, key=lambda each: len(each.answers))
        return [best._replace(answers=holding(best.cassette, Rules()), counted_as=key.exact)]

    def _with_these_secrets(
        self, found: list[MatchingCassette], key: MatchKey
    ) -> list[MatchingCassette]:
        """Of files that were told apart by what is removed today, those that hold what was sent.

        If none does they are all returned, as a tie. It is empty if no secret tells them apart.
        """
        found = [each for each in found if each.exact == key.exact]
        with self.indexed() as index:
            stored = [index.as_stored(each.cassette.path.name) for each in found]
        kept = set(_WORD.findall(spelled(key.request)))
        removed = [
            frozenset(_WORD.findall(spelled(each) if each else "")) - kept for each in stored
        ]
        if len(set(removed)) < 2:
            return []
        differing, sent = (
            frozenset.union(*removed) - frozenset.intersection(*removed),
            key.sent_words,
        )
        fitting = [
            each for each, words in zip(found, removed, strict=True) if words & differing <= sent
        ]
        if not fitting:
            return found
        best = max(fitting, key=lambda each: len(each.answers))
        return [best._replace(counted_as=exact_fingerprint(best.cassette.request))]

    def once_distinct(self, key: MatchKey, first: Cassette) -> Iterator[MatchingCassette]:
        """Cassettes for this very request which an earlier release told apart from `first`."""
        with self.indexed() as index:
            names = index.matching(key.fingerprint, key.rules, key.hints)
            found = [self.match(name, key, index) for name in names]
        for each in filter(None, found):
            then = exact_fingerprint(each.cassette.request)
            if each.exact == key.exact and then != exact_fingerprint(first.request):
                yield each._replace(counted_as=then)

    def with_other_readings(self, key: MatchKey) -> Iterator[tuple[MatchKey, dict[str, str]]]:
        """Stored requests that differ from this one only in which clock readings are equal.

        Each comes with this request's masked values under its own placeholders.
        """
        if "datetime" not in key.rules.mask:
            return
        ours = Readings.of(key.after_rules, key.values)
        if len(ours.placeholders) < 2:
            return
        with self.indexed() as index:
            names = index.matching(ours.outline, key.rules, key.hints)
            requests = [index.intact_request(name, key.hints) for name in names]
        for stored in (MatchKey(r, key.rules, key.hints.redactor) for r in requests if r):
            theirs = Readings.of(stored.after_rules, stored.values)
            if stored.fingerprint != key.fingerprint and ours.agree_with(theirs):
                yield stored, ours.values_for(theirs)

    def with_gaps_for_dummies(self, key: MatchKey) -> Iterator[MatchKey]:
        """Stored requests that differ from this one only in having no dummy keys."""
        sent, redactor = spelled(key.after_rules), key.hints.redactor
        with self.indexed() as index:
            requests = [
                index.intact_request(name, key.hints) for name in index.with_gaps(key.hints)
            ]
        for request in filter(None, requests):
            matched = key.rules.apply_to_stored(request)
            if matched and redactor.has_dummies_in_gaps(sent, spelled(matched.request)):
                yield MatchKey(request, key.rules, redactor)

    def match(self, name: str, key: MatchKey, index: TapeIndex) -> MatchingCassette | None:
        """One cassette, if its stored request equals this one under today's rules."""
        index.reread(name)
        cassette = cassette_file.read_shared(self.folder / name)
        if cassette is None or name not in index.sections:
            return None
        if found := _by_its_labels(cassette, key):
            return found
        request = index.intact_request(name, key.hints)
        matched = request and key.rules.apply_to_stored(request)
        if not (request and matched and matched.fingerprint == key.fingerprint):
            return None
        answers, exact = holding(cassette, key.rules), fingerprint(request)
        return MatchingCassette(
            cassette, answers, exact, matched.values, key.values, key.fingerprint
        )

    @contextmanager
    def _folder_index(self) -> Iterator[FolderIndex]:
        index = folder_index(self.folder)
        with disk.holding_lock(), index.lock:
            yield index


@lru_cache(maxsize=256, typed=True)  # pyfakefs's paths must not stand in for real ones
def _any_file_in(folder: Path) -> Path:
    return folder / "file"


def _by_its_labels(cassette: Cassette, key: MatchKey) -> MatchingCassette | None:
    """A match that the stored fingerprints prove, with no need for the stored request."""
    stored, exact = cassette.request, exact_fingerprint(cassette.request)
    if stored["fingerprint"] == key.fingerprint and recorded_under(stored, key.rules):
        answers, values = cassette.responses, stored.get("echoes", {})
    elif exact == key.exact:
        answers, values = holding(cassette, key.rules), key.values
    else:
        return None
    return MatchingCassette(cassette, answers, exact, values, key.values, key.fingerprint)


def _yields_to_exact(found: MatchingCassette, key: MatchKey) -> bool:
    """A cassette that was recorded to settle a tie leaves the others their own requests."""
    return bool(found.cassette.request.get("settles_tie")) and found.exact != key.exact


def _is_filed_as(cassette: Cassette, key: MatchKey) -> bool:
    label = cassette.request["fingerprint"], cassette.request.get("rules", {})
    return label == (key.fingerprint, key.rules.describe())


def holding(cassette: Cassette, rules: Rules) -> list[dict[str, Any]]:
    """The answers that still hold.

    One marked `sent` was recorded for another request, which the rules made equal to the stored
    one. It holds only while none of those rules is dropped.
    """
    then, now = cassette.request.get("rules", {}), rules.describe()
    if then.get("normalize") in (None, now.get("normalize")) and all(
        rule in now.get(kind, ()) for kind in ("ignore", "mask") for rule in then.get(kind, ())
    ):
        return cassette.responses
    marked = (at for at, answer in enumerate(cassette.responses) if "sent" in answer)
    return cassette.responses[: next(marked, None)]
