"""Why a request got no answer, and what mends it."""

import os
from pathlib import Path

from llmtape._cassette import disk
from llmtape._cassette.folder import version1
from llmtape._cassette.folder.names import CASSETTE_NAME
from llmtape._cassette.folder.tape_files import Shelf
from llmtape._cassette.folder.view import Stored, ancestors, latest, readable
from llmtape._cassette.python_values.spelling import tool_name
from llmtape._compare import answer_fits, diff
from llmtape._compare.split_request import dialogue
from llmtape._config import process
from llmtape._config.settings import Settings
from llmtape._exchange.lookup import Lookup
from llmtape._request.request import Request
from llmtape._run.journal import last_error
from llmtape._run.miss import Kind, Miss
from llmtape._run.shell_hints import (
    command_line,
    llmtape_command,
    rerun_command,
    running_test,
    this_program,
)
from llmtape._util.log import shown

_LISTED = 5
_TO_KEEP = "If the recorded answer still fits, keep it at no cost:"


class Diagnosis:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup, self._deck, self._query = lookup, lookup.deck, lookup.query
        self._notes: list[str] = []
        self._accept_if: str | None = None  # when the recorded answer is worth keeping
        self._suggested: Path | None = None  # the cassette, if `accept` must be told which

    def miss(self) -> Miss:
        deck, query, redacted = self._deck, self._query, self._lookup.redactor.text
        kind, headline, details = self._diagnose()
        name = deck.name or deck.origin.function_name
        if query.request.is_tool:
            name = f"the tool {tool_name(query.request.url)} in {name}"
        lines = [f"No answer for {name}: {headline}.", f"Request: {query.request.url}"]
        lines += details + self._notes[:_LISTED]
        if error := last_error(self._lookup.path):
            lines.append(
                f"When it was last recorded, the call ended in a temporary error ({error}), which "
                "was not saved. If the test expects that, give the tape record_errors=True."
            )
        elif kind in ("empty", "used up") and not query.request.is_tool:
            lines.append("If the test expects an error such as a 401, it needs record_errors=True.")
        accept = self._accept_if and self._accept_command()
        if accept:
            lines.append(f"{self._accept_if}\n  {accept}")
        if deck.settings.pinned:
            lines.append('This tape is pinned with mode="replay". Take that out to record.')
        mode = "record" if kind == "tied" else "record-missing"
        lines.append(f"To record it:\n  {rerun_command(mode, deck.settings)}")
        program = command_line(this_program(), None, deck.settings)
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
            str(self._suggested.resolve()) if self._suggested else None,
            "" if process.state.pytest_command else program,
        )

    def _accept_command(self) -> str:
        folder = self._deck.settings.cassette_dir
        is_usual = not process.state.has_folder_flag and folder == Settings({}).cassette_dir
        name = self._suggested.relative_to(folder).as_posix() if self._suggested else ""
        return llmtape_command("accept", not is_usual and shown(folder), name.removesuffix(".yaml"))

    def _diagnose(self) -> tuple[Kind, str, list[str]]:
        lookup = self._lookup
        if lookup.tied:
            paths = [found.cassette.path for found in lookup.tied]
            headline = f"{len(paths)} cassettes match under today's rules, and none exactly"
            return "tied", headline, [*_listed(paths), "Delete all but one, or narrow the rules."]
        if (used := lookup.used_up()) and used.found:
            details = [
                f"Cassette: {shown(used.found.cassette.path)}",
                f"This is identical request number {used.order.used + 1} in the tape. "
                "With repeat=True it gets the last answer again.",
            ]
            return "used up", f"all {len(used.found.answers)} answers used", details
        if disk.has_fake_files():
            add = f"fs.add_real_directory({str(self._deck.settings.cassette_dir)!r})"
            self._notes.append(f"pyfakefs hides the real cassettes. To show them:\n  {add}")
        if elsewhere := self._under_other_names():
            if len(latest([s for s in self._unused(elsewhere) if self._is_same(s)])) == 1:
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
        queries = self._query, self._lookup.as_version2()[0]
        digits = {each[7:19] for query in queries for each in (query.fingerprint, query.exact)}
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
                        if answer_fits.is_comparable(self._query.request, request):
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
        ruled = {path: rules.apply(r).request for path, r in stored.items()} if rules else stored
        said = dialogue(self._query.request, rules)
        same = self._unused(
            [p for p, request in stored.items() if dialogue(request, rules) == said]
        )
        best = latest(answer_fits.closest(sent, {each: ruled[each.path] for each in same}))
        candidates = {each.path: ruled[each.path] for each in best} or ruled
        (path, distance), *others = diff.nearest(sent, candidates.items())
        # An older file may hold what is redacted today, and a message must not quote that.
        before = rules.apply(self._lookup.redactor.upgraded(stored[path])).request
        lines, nearest = diff.explain(before, sent), readable(path)
        if not (nearest and nearest.is_intact):
            lines = lines or ["Its request was edited by hand, and no longer fits its fingerprint."]
        elif not lines:
            lines = ["It holds text that is redacted today. Record it again, and delete this one."]
        elif reason := answer_fits.why_unfit(nearest, self._query.request):
            lines.append(reason)
        elif len(best) == 1:
            self._accept_if = _TO_KEEP
        elif others and others[0][1] == distance and not best:  # Either may be another question's.
            lines.append(f"Just as near: {shown(others[0][0])}")
        elif self._may_suggest(path):
            self._accept_if, self._suggested = _TO_KEEP, path
        return [f"Nearest cassette: {shown(path)}", *lines]

    def _is_same(self, stored: Stored) -> bool:
        """A version 2 file may match only by its own rules, which a copy would not keep."""
        return self._query.rules.apply(stored.upgraded).fingerprint == self._query.fingerprint

    def _may_suggest(self, path: Path) -> bool:
        """To one request only, or `accept` could not tell which is meant."""
        if not (path.is_relative_to(self._deck.settings.cassette_dir) and self._unused([path])):
            return False
        fingerprint = self._query.fingerprint
        return self._deck.run.claim(fingerprint, "suggested", path)

    def _unused(self, paths: list[Path]) -> list[Stored]:
        """Those that `accept` may copy: no other request of the run has had their answers."""
        given = self._deck.run.journal.given
        intact = [stored for stored in map(readable, paths) if stored and stored.is_intact]
        taken = ancestors(stored for stored in intact if str(stored.path) in given)
        return [each for each in intact if str(each.path) not in given and each.path not in taken]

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
