"""Why a request got no answer, and what mends it."""

import json
import os
from pathlib import Path

from llmtape._cassette import disk
from llmtape._cassette.folder.names import CASSETTE_NAME, file_name
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.folder.view import CassetteView, ancestors, latest, readable
from llmtape._cassette.python_values.spelling import tool_name
from llmtape._compare import answer_fits, diff
from llmtape._compare.split_request import dialogue
from llmtape._config import process
from llmtape._config.endpoints import address_of
from llmtape._config.settings import Settings
from llmtape._exchange.lookup import Lookup
from llmtape._http.kinds import MODEL_CALL
from llmtape._http.messages import SERVER_ARGUMENTS
from llmtape._request.normalize import redacted
from llmtape._request.redact import REDACTED
from llmtape._request.request import StoredRequest, spelled
from llmtape._routing.model_calls import may_be_for_the_app
from llmtape._run.journal import last_error
from llmtape._run.miss import Kind, Miss, mode_to_record
from llmtape._run.shell_hints import (
    command_line,
    llmtape_command,
    rerun_command,
    running_test,
    this_program,
)
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import tapes_named_by
from llmtape._util.log import shown

_LISTED = 5
_TO_KEEP = "If the recorded answer still fits, keep it at no cost:"


class MissExplainer:
    def __init__(self, lookup: Lookup, session: Session, why: str = "") -> None:
        """`why` is for a call that no mode would record."""
        self._session, self._why = session, why
        self._lookup, self._cassettes, self._key = lookup, lookup.cassettes, lookup.key
        self._notes: list[str] = []
        self._change = ""
        self._accept_if: str | None = None  # when the recorded answer is worth keeping
        self._suggested: Path | None = None  # the cassette, if `accept` must be told which

    def miss(self, diagnosis: tuple[Kind, str, list[str]] | None = None) -> Miss:
        cassettes, key, safe = self._cassettes, self._key, self._lookup.redactor.text
        kind, headline, details = diagnosis or self._diagnose()
        if bent := [str(used) for each in self._session.overrides for used in each.used()]:
            # The nearest cassette is the run that was bent, whose answer is not for this branch.
            kind, self._accept_if = "overridden", None
            details.append(f"The run has taken another way since {' and '.join(bent)}.")
        name = cassettes.name or cassettes.owner.function_name
        if key.request.is_tool:
            name = f"the tool {tool_name(key.request.url)} in {name}"
        lines = [f"No answer for {name}: {headline}.", f"Request: {key.request.url}"]
        lines += details + self._notes[:_LISTED]
        if error := last_error(self._lookup.path):
            lines.append(
                f"When it was last recorded, the call ended in a temporary error ({error}), which "
                "was not saved. If the test expects that, give the tape record_errors=True."
            )
        elif kind in ("empty", "used up") and self._lookup.sent.kind is MODEL_CALL:
            lines.append("If the test expects an error such as a 401, it needs record_errors=True.")
        accept = self._accept_if and self._accept_command()
        if accept:
            lines.append(f"{self._accept_if}\n  {accept}")
        sent = self._lookup.sent
        if sent.kind is MODEL_CALL and may_be_for_the_app(sent, cassettes.settings.endpoints):
            lines.append(
                "If that address is the app under test, let the call through with endpoints="
                f'["!{address_of(self._lookup.sent.url)}"]. Leave out a port that changes.'
            )
        if self._lookup.sent.kind is MODEL_CALL and (hosts := self._session.untaped_hosts):
            lines.append(
                "Earlier in this tape, HTTP went out untaped. If its answers are in this request, "
                f"record them too, with services={json.dumps(sorted(hosts)[:_LISTED])}."
            )
        if cassettes.settings.replay_only:
            lines.append('This tape is pinned with mode="replay". Take that out to record.')
        mode = mode_to_record(kind, key.request)
        if sent.method == "WEBSOCKET" and self._session.numbering:
            self._why = "A connection is recorded only in a tape with no override by number."
        lines.append(self._why or f"To record it:\n  {rerun_command(mode, cassettes.settings)}")
        program = command_line(this_program(), None, cassettes.settings)
        return Miss(
            kind,
            cassettes.owner.function_name,
            cassettes.tapes,
            key.request,
            key.fingerprint,
            key.rules.describe(),
            safe(running_test()),
            safe("\n".join(lines)),
            accept and safe(accept),
            cassettes.settings.replay_only,
            str(self._suggested.resolve()) if self._suggested else None,
            "" if process.state.pytest_command else safe(program),
            [rule for rule in cassettes.settings.redact if isinstance(rule, str)],
            safe(self._change),
        )

    def _accept_command(self) -> str:
        folder = self._cassettes.settings.cassette_dir
        is_usual = not process.state.has_folder_flag and folder == Settings({}).cassette_dir
        name = self._suggested.relative_to(folder).as_posix() if self._suggested else ""
        return llmtape_command("accept", not is_usual and shown(folder), name.removesuffix(".yaml"))

    def _diagnose(self) -> tuple[Kind, str, list[str]]:
        lookup = self._lookup
        if lookup.tied:
            paths = [found.cassette.path for found in lookup.tied]
            headline = f"{len(paths)} cassettes match under today's rules, and none exactly"
            return "tied", headline, [*_listed(paths), "Delete all but one, or narrow the rules."]
        if used := lookup.used_up:
            details = [
                f"Cassette: {shown(used.cassette.path)}",
                f"This is identical request number {lookup.used_of(used) + 1} in the tape. "
                "With repeat=True it gets the last answer again.",
            ]
            return "used up", f"all {len(used.answers)} answers used", details
        for entry in self._cassettes.settings.also:
            read = tapes_named_by(entry, self._cassettes.settings, self._cassettes.files)
            if all(files.is_empty() for files in read if files != self._cassettes.files):
                self._notes.append(f"`also` lists {os.fspath(entry)!r}, which has no cassettes.")
        if disk.has_fake_files():
            add = f"fs.add_real_directory({str(self._cassettes.settings.cassette_dir)!r})"
            self._notes.append(f"pyfakefs hides the real cassettes. To show them:\n  {add}")
        if elsewhere := self._under_other_names():
            if len(latest(self._unused(elsewhere))) == 1:
                self._accept_if = "If the function was renamed or moved, keep its answers:"
            hint = "To read another tape's cassettes, name it in also=[...]."
            return "renamed", "it was recorded under another name", [*_listed(elsewhere), hint]
        if details := self._compare_with_nearest():
            return "changed", "the request changed", details
        details = [
            f"Looked in: {shown(self._cassettes.files.folder / self._cassettes.files.stem)}_*.yaml",
            "In production, set LLMTAPE_MODE=off to call the provider directly.",
        ]
        return "empty", "nothing recorded" + (" that can serve it" if self._notes else ""), details

    def _under_other_names(self) -> list[Path]:
        key = self._key
        endings = file_name("", key.fingerprint), file_name("", key.exact)
        paths = (
            Path(folder, name)
            for folder, _, names in os.walk(self._cassettes.settings.cassette_dir)
            for name in names
            if name.endswith(endings) and CASSETTE_NAME.fullmatch(name)
        )
        found = sorted(path for path in paths if TapeFiles.of(path) not in self._cassettes.tapes)
        if not found and self._cassettes.is_empty():
            # A rule that was added after recording does not show in the file names.
            for files in self._cassettes.files.neighbours():
                with files.indexed() as index:
                    names = index.matching(key.fingerprint, key.rules, key.hints)
                found += [files.folder / name for name in names]
        return found

    def _stored_requests(self) -> dict[Path, StoredRequest]:
        stored = {}
        for files in self._cassettes.tapes:
            with files.indexed() as index:
                self._notes += [f"Unreadable: {error}" for error in index.unreadable.values()]
                for name, section in index.sections.items():
                    if request := index.whole_request(name, self._key.hints):
                        if self._is_comparable(request):
                            stored[files.folder / name] = request
                    elif not files.path(section["continues"]).exists():
                        self._notes.append(
                            f"A gap: {shown(files.folder / name)} continues "
                            f"{files.path(section['continues']).name}, which is missing."
                        )
        return stored

    def _is_comparable(self, stored: StoredRequest) -> bool:
        rules = self._key.rules
        is_alike = answer_fits.is_comparable(self._key.request, stored)
        return is_alike and not (rules.normalize and rules.apply_to_stored(stored) is None)

    def _compare_with_nearest(self) -> list[str]:
        rules, sent, stored = self._key.rules, self._key.after_rules, self._stored_requests()
        if not stored:
            return []
        ruled = {path: rules.apply(r).request for path, r in stored.items()} if rules else stored
        said = dialogue(self._key.request, rules)
        same = self._unused(
            [p for p, request in stored.items() if dialogue(request, rules) == said]
        )
        best = latest(answer_fits.closest(sent, {each: ruled[each.path] for each in same}))
        candidates = {each.path: ruled[each.path] for each in best} or ruled
        (path, distance), *others = diff.nearest(sent, candidates.items())
        # The file may hold what is redacted today, and a message must not quote that.
        before = rules.apply(redacted(stored[path], self._lookup.redactor)).request
        lines, nearest = diff.explain(before, sent), readable(path)
        if any(line.startswith(SERVER_ARGUMENTS) for line in lines):
            lines.append(
                "The MCP server is started with other options. If they don't matter, name the "
                'server with env={"LLMTAPE_SERVER": "shop"}, and record it.'
            )
        self._change = "\n".join(lines)
        if not (nearest and nearest.is_intact):
            lines = lines or ["Its request was edited by hand, and no longer fits its fingerprint."]
        elif not lines:
            lines = ["It holds text that is redacted today. To remove that: llmtape check --fix"]
        elif reason := answer_fits.why_unfit(nearest, self._key.request):
            lines.append(reason)
        elif len(best) == 1:
            self._accept_if = _TO_KEEP
        elif others and others[0][1] == distance and not best:  # Either may be another question's.
            lines.append(f"Just as near: {shown(others[0][0])}")
        elif self._may_suggest(path):
            self._accept_if, self._suggested = _TO_KEEP, path
        if spelled(before).count(REDACTED) > spelled(sent).count(REDACTED):
            lines.append(
                f"{REDACTED} was a secret when this was recorded. Give this run a dummy in its "
                "place, in the same variable or client."
            )
        return [f"Nearest cassette: {shown(path)}", *lines]

    def _may_suggest(self, path: Path) -> bool:
        """To one request only, or `accept` could not tell which is meant."""
        if not (
            path.is_relative_to(self._cassettes.settings.cassette_dir) and self._unused([path])
        ):
            return False
        fingerprint = self._key.fingerprint
        return self._cassettes.run.first(fingerprint, "suggested", path) == fingerprint

    def _unused(self, paths: list[Path]) -> list[CassetteView]:
        """Those that `accept` may copy: no other request of the run has had their answers."""
        given = self._cassettes.run.journal.given
        intact = [stored for stored in map(readable, paths) if stored and stored.is_intact]
        taken = ancestors(stored for stored in intact if str(stored.path) in given)
        return [each for each in intact if str(each.path) not in given and each.path not in taken]


def _listed(paths: list[Path]) -> list[str]:
    more = [f"  and {len(paths) - _LISTED} more"] if len(paths) > _LISTED else []
    return [f"  {shown(path)}" for path in paths[:_LISTED]] + more
