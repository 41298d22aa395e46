"""A request that got no answer: the record of it, why it happened, and what mends it."""

import os
import shlex
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from llmtape._cassette import version1
from llmtape._cassette.names import CASSETTE_NAME
from llmtape._cassette.shelf import Query, Shelf
from llmtape._request import diff
from llmtape._request.request import Request
from llmtape._request.rules import Rules
from llmtape._tape import process
from llmtape._tape.lookup import Lookup
from llmtape._tape.notices import shown
from llmtape._tape.settings import Settings

Kind = Literal["used up", "tied", "renamed", "changed", "empty"]
_LISTED = 5


@dataclass(eq=False)
class Miss:
    """The error, the journal, pytest's summary and `accept` all read this."""

    kind: Kind
    function: str
    shelves: list[Shelf]  # the tape's own, then those of `also`
    request: Request
    fingerprint: str
    described_rules: dict[str, Any]
    test: str  # pytest's id, if a test was running
    message: str
    accept_command: str | None  # if the recorded answer may be worth keeping
    is_pinned: bool

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Miss":
        """With one spelling for each folder, whatever links lead to it."""
        shelves = [Shelf(Path(folder).resolve(), stem) for folder, stem in fields["shelves"]]
        url, betas, body = fields["request"]
        return replace(cls(**fields), shelves=shelves, request=Request(url, tuple(betas), body))

    def to_json(self) -> dict[str, Any]:
        shelves = [(str(shelf.folder), shelf.stem) for shelf in self.shelves]
        request = self.request.url, self.request.betas, self.request.body
        return vars(self) | {"shelves": shelves, "request": request}

    @property
    def shelf(self) -> Shelf:
        return self.shelves[0]

    @cached_property
    def rules(self) -> Rules:
        """Without the tape's `normalize`, which only its own process can call."""
        return Rules.from_description(self.described_rules)

    @cached_property
    def query(self) -> Query:
        return Query(self.request, self.rules)


class Diagnosis:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._deck, self._query = lookup, lookup.deck, lookup.query
        self._notes: list[str] = []
        self._accept_if: str | None = None  # when the recorded answer is worth keeping

    def miss(self) -> Miss:
        deck, query, redacted = self._deck, self._query, self._lookup.redactor.text
        kind, headline, details = self._diagnose()
        name = deck.name or deck.origin.function_name
        lines = [f"No answer for {name}: {headline}.", f"Request: {query.request.url}"]
        lines += details + self._notes[:_LISTED]
        accept = self._accept_if and accept_command(deck.settings)
        if accept:
            lines.append(f"{self._accept_if}\n  {accept}")
        if deck.settings.pinned:
            lines.append('This tape is pinned with mode="replay". Take that out to record.')
        mode = "record" if kind == "tied" else "record-missing"
        lines.append(f"To record it:\n  {rerun_command(mode)}")
        return Miss(
            kind,
            deck.origin.function_name,
            deck.shelves,
            query.request,
            query.fingerprint,
            query.rules.describe(),
            redacted(running_test()),
            redacted("\n".join(lines)),
            accept and redacted(accept),
            deck.settings.pinned,
        )

    def _diagnose(self) -> tuple[Kind, str, list[str]]:
        lookup = self._lookup
        if lookup.tied:
            paths = [found.cassette.path for found in lookup.tied]
            headline = f"{len(paths)} cassettes match under today's rules, and none exactly"
            return "tied", headline, [*_listed(paths), "Delete all but one, or narrow the rules."]
        if lookup.found:
            details = [
                f"Cassette: {shown(lookup.found.cassette.path)}",
                f"This is identical request number {lookup.order.used + 1} in the tape. "
                "With repeat=True it gets the last answer again.",
            ]
            return "used up", f"all {len(lookup.found.answers)} answers used", details
        if elsewhere := self._under_other_names():
            self._accept_if = "If the function was renamed or moved, keep its answers:"
            hint = "To read another tape's cassettes, name it in also=[...]."
            return "renamed", "it was recorded under another name", [*_listed(elsewhere), hint]
        if details := self._compare_with_nearest() or self._compare_with_version1():
            return "changed", "the request changed", details
        details = [
            f"Looked in: {shown(self._deck.shelf.folder / self._deck.shelf.stem)}_*.yaml",
            "In production, set LLMTAPE_MODE=off to call the provider directly.",
        ]
        return "empty", "nothing recorded" + (" that can serve it" if self._notes else ""), details

    def _under_other_names(self) -> list[Path]:
        digits = {self._query.fingerprint[7:19], self._query.exact[7:19]}
        endings = tuple(f"_{each}.yaml" for each in digits)
        paths = (
            Path(folder, name)
            for folder, _, names in os.walk(self._deck.settings.cassette_dir)
            for name in names
            if name.endswith(endings) and CASSETTE_NAME.fullmatch(name)
        )
        found = sorted(path for path in paths if Shelf.of(path) not in self._deck.shelves)
        if not found and self._query.rules and self._deck.shelf.is_empty():
            # A rule that was added after recording does not show in the file names.
            for shelf in self._deck.shelf.neighbours():
                with shelf.indexed() as index:
                    names = index.matching(self._query.fingerprint, self._query.rules)
                found += [shelf.folder / name for name in names]
        return found

    def _stored_requests(self) -> dict[Path, Request]:
        stored = {}
        for shelf in self._deck.shelves:
            with shelf.indexed() as index:
                self._notes += [f"Unreadable: {error}" for error in index.unreadable.values()]
                for name, section in index.sections.items():
                    if request := index.whole_request(name):
                        stored[shelf.folder / name] = request
                    elif not shelf.path(section["continues"]).exists():
                        self._notes.append(
                            f"A gap: {shown(shelf.folder / name)} continues "
                            f"{shelf.path(section['continues']).name}, which is missing."
                        )
        return stored

    def _compare_with_nearest(self) -> list[str]:
        rules, sent, stored = self._query.rules, self._query.after_rules, self._stored_requests()
        if not stored:
            return []
        if rules:
            stored = {path: rules.apply(request).request for path, request in stored.items()}
        path = diff.nearest(sent, stored.items())[0][0]
        if lines := diff.explain(stored[path], sent):
            self._accept_if = "If the recorded answer still fits, keep it at no cost:"
        edited = "Its request was edited by hand, and no longer fits its fingerprint."
        return [f"Nearest cassette: {shown(path)}", *(lines or [edited])]

    def _compare_with_version1(self) -> list[str]:
        shelf, provider = self._deck.version1_shelf, self._lookup.sent.provider
        stored = version1.requests(shelf, self._query.request, provider, self._lookup.redactor)
        if not stored:
            if not shelf.is_empty():
                self._notes.append("Cassettes from llmtape 0.1 serve only whole chat calls.")
            return []
        sent = version1.stored_fields(self._query.request, provider)
        by_path = {cassette.path: request for cassette, request in stored}
        path = diff.nearest(sent, by_path.items())[0][0]
        described = diff.describe(diff.differences(by_path[path], sent))
        return [f"Nearest cassette: {shown(path)}", *described]


def _listed(paths: list[Path]) -> list[str]:
    more = [f"  and {len(paths) - _LISTED} more"] if len(paths) > _LISTED else []
    return [f"  {shown(path)}" for path in paths[:_LISTED]] + more


def running_test() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]


def rerun_command(mode: str) -> str:
    """This program again, in another mode."""
    if test := running_test():
        if process.state.pytest_command and (command := process.state.pytest_command(test, mode)):
            return command
        words = ["pytest", test]  # in a process that a test has started
    else:
        arguments = sys.orig_argv[1:]
        if not arguments or "-c" in arguments[:2] or "ipykernel" in sys.modules:
            arguments = ["your_program.py"]
        words = ["python", *arguments]
    return f"LLMTAPE_MODE={mode} {shlex.join(words)}"


def accept_command(settings: Settings) -> str:
    words = ["llmtape", "accept"]
    if process.state.has_folder_flag or settings.cassette_dir != Settings({}).cassette_dir:
        words += ["--cassette-dir", shown(settings.cassette_dir)]
    return shlex.join(words)
