"""Why a request has no answer, and what to do about it."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmtape._cassette import version1
from llmtape._cassette.names import CASSETTE_NAME
from llmtape._cassette.shelf import Shelf
from llmtape._errors import CassetteNotFoundError
from llmtape._request import diff
from llmtape._request.request import Request
from llmtape._tape import command
from llmtape._tape.command import shown

if TYPE_CHECKING:
    from llmtape._tape.decide import Lookup

_LISTED = 5


class Miss:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._deck, self._query = lookup, lookup.deck, lookup.query
        self._stored: list[tuple[Path, Request]] = []
        self._notes: list[str] = []
        self._accept: str | None = None  # when the recorded answer is worth keeping
        self._kind, self._headline, self._details = self._diagnose()

    def error(self) -> CassetteNotFoundError:
        request, deck = self._query.request, self._deck
        name = deck.name or deck.origin.function_name
        lines = [
            f"No answer for {name}: {self._headline}.",
            f"Request: {request.url}",
            *self._details,
            *self._notes[:_LISTED],
            *self._advice(),
        ]
        message = self._lookup.redactor.text("\n".join(lines))
        deck.run.journal.note("missed", **self.for_journal(message))
        return CassetteNotFoundError(message)

    def for_journal(self, message: str) -> dict[str, Any]:
        deck, request = self._deck, self._query.request
        return {
            "kind": self._kind,  # used up, tied, renamed, changed or empty
            "folder": str(deck.shelf.folder),
            "stem": deck.shelf.stem,
            "also": [[str(shelf.folder), shelf.stem] for shelf in deck.also],
            "function": deck.origin.function_name,
            "provider": self._lookup.sent.provider,
            "fingerprint": self._query.fingerprint,
            "rules": self._query.rules.describe(),
            "request": {"url": request.url, "betas": request.betas, "body": request.body},
            "test": self._lookup.redactor.text(os.environ.get("PYTEST_CURRENT_TEST", "")),
            "message": message,
        }

    def _diagnose(self) -> tuple[str, str, list[str]]:
        lookup = self._lookup
        if lookup.tied:
            paths = [found.cassette.path for found in lookup.tied]
            headline = f"{len(paths)} cassettes match under today's rules, and none exactly"
            return "tied", headline, [*_listed(paths), "Delete all but one, or narrow the rules."]
        if lookup.found:
            count = len(lookup.found.answers)
            return (
                "used up",
                f"all {count} answers used",
                [
                    f"Cassette: {shown(lookup.found.cassette.path)}",
                    f"This is identical request number {lookup.position.used + 1} in the tape. "
                    "With repeat=True it gets the last answer again.",
                ],
            )
        if elsewhere := self._under_other_names():
            self._accept = "If the function was renamed or moved, keep its answers:"
            hint = "To read another tape's cassettes, name it in also=[...]."
            return "renamed", "it was recorded under another name", [*_listed(elsewhere), hint]
        self._read_stored_requests()
        if self._stored:
            return "changed", "the request changed", self._compare_with_nearest()
        if details := self._compare_with_version1():
            return "changed", "the request changed", details
        return (
            "empty",
            "nothing recorded" + (" that can serve it" if self._notes else ""),
            [
                f"Looked in: {shown(self._deck.shelf.folder / self._deck.shelf.stem)}_*.yaml",
                "In production, set LLMTAPE_MODE=off to call the provider directly.",
            ],
        )

    def _under_other_names(self) -> list[Path]:
        digits = {self._query.fingerprint[7:19], self._query.exact[7:19]}
        endings = tuple(f"_{each}.yaml" for each in digits)
        own = {self._deck.shelf, *self._deck.also}
        paths = (
            Path(folder, name)
            for folder, _, names in os.walk(self._deck.settings.cassette_dir)
            for name in names
            if name.endswith(endings) and CASSETTE_NAME.fullmatch(name)
        )
        found = sorted(path for path in paths if Shelf.of(path) not in own)
        if not found and self._query.rules and self._deck.shelf.is_empty():
            # A rule that was added after recording does not show in the file names.
            for shelf in self._deck.shelf.neighbours():
                with shelf.indexed() as index:
                    names = index.matching(self._query.fingerprint, self._query.rules)
                found += [shelf.folder / name for name in names]
        return found

    def _read_stored_requests(self) -> None:
        for shelf in (self._deck.shelf, *self._deck.also):
            with shelf.indexed() as index:
                self._notes += [f"Unreadable: {error}" for error in index.unreadable.values()]
                for name, section in index.sections.items():
                    if request := index.whole_request(name):
                        self._stored.append((shelf.folder / name, request))
                    elif not shelf.path(section["continues"]).exists():
                        self._notes.append(
                            f"A gap: {shown(shelf.folder / name)} continues "
                            f"{shelf.path(section['continues']).name}, which is missing."
                        )

    def _compare_with_nearest(self) -> list[str]:
        rules, sent = self._query.rules, self._query.after_rules
        stored = self._stored
        if rules:
            stored = [(path, rules.apply(request).request) for path, request in stored]
        path = diff.nearest(sent, stored)[0][0]
        return [f"Nearest cassette: {shown(path)}", *self._describe(dict(stored)[path], sent)]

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

    def _describe(self, old: Request, new: Request) -> list[str]:
        lines = diff.explain(old, new)
        if not lines:
            return ["Its request was edited by hand, and no longer fits its fingerprint."]
        self._accept = "If the recorded answer still fits, keep it at no cost:"
        return lines

    def _advice(self) -> list[str]:
        settings = self._deck.settings
        lines = []
        if self._accept:
            lines += [self._accept, f"  {command.llmtape('accept', settings)}"]
        if settings.pinned:
            lines.append('This tape is pinned with mode="replay". Take that out to record.')
        mode = "record" if self._kind == "tied" else "record-missing"
        return [*lines, "To record it:", f"  {command.rerun(mode)}"]


def _listed(paths: list[Path]) -> list[str]:
    more = [f"  and {len(paths) - _LISTED} more"] if len(paths) > _LISTED else []
    return [f"  {shown(path)}" for path in paths[:_LISTED]] + more
