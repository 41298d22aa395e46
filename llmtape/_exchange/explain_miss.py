"""Why a request got no answer, and what mends it."""

import json
import os
from dataclasses import replace
from pathlib import Path

from llmtape._cassette import disk
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._cassette.python_values.spelling import tool_name
from llmtape._compare import diff
from llmtape._compare.pairing import Pair, pair
from llmtape._config import process
from llmtape._config.endpoints import address_of
from llmtape._errors import CassetteNotFoundError
from llmtape._exchange import borrowing
from llmtape._exchange.lookup import Lookup
from llmtape._http.kinds import MODEL_CALL
from llmtape._http.messages import SERVER_ARGUMENTS
from llmtape._request.redact import REDACTED
from llmtape._request.request import spelled
from llmtape._routing.model_calls import may_be_for_the_app
from llmtape._run.journal import last_error
from llmtape._run.miss import Kind, Miss, Offer, mode_to_record
from llmtape._run.shell_hints import (
    accept_command,
    command_line,
    rerun_command,
    this_program,
)
from llmtape._tape.session import Session
from llmtape._tape.session_cassettes import tapes_named_by
from llmtape._util.log import shown

_Diagnosis = tuple[Kind, str, list[str]]  # with a headline and its details
_LISTED = 5
_IF_IT_FITS = "If the recorded answer still fits, keep it at no cost:"
_IF_RENAMED = "If the function was renamed or moved, keep its answers:"


class MissExplainer:
    def __init__(self, lookup: Lookup, session: Session, why: str = "") -> None:
        """`why` is for a call that no mode would record."""
        self._session, self._why = session, why
        self._lookup, self._cassettes, self._key = lookup, lookup.cassettes, lookup.key
        self._notes: list[str] = []
        self._pairs: list[Pair] = []
        self._offers: list[Offer] = []
        self._bent = [str(used) for each in session.overrides for used in each.used()]

    def noted_error(self, diagnosis: _Diagnosis | None = None) -> CassetteNotFoundError:
        """The miss goes into the run's journal."""
        miss = self._miss(diagnosis)
        self._cassettes.run.journal.note("miss", miss=miss.to_json())
        return CassetteNotFoundError(miss.message)

    def _miss(self, diagnosis: _Diagnosis | None) -> Miss:
        cassettes, key, safe = self._cassettes, self._key, self._lookup.redactor.text
        kind, headline, details = diagnosis or self._diagnose()
        if self._bent and not self._offers:
            kind = "overridden"
            details.append(f"The run has taken another way since {' and '.join(self._bent)}.")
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
        if self._offers and not process.state.offline_for:
            when = _IF_RENAMED if kind == "renamed" else _IF_IT_FITS
            lines.append(f"{when}\n  {accept_command(cassettes.settings)}")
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
        return replace(
            borrowing.as_miss(self._lookup, kind, self._pairs, self._offers),
            message=safe("\n".join(lines)),
            is_replay_only=cassettes.settings.replay_only,
            child="" if process.state.pytest_command else safe(program),
        )

    def _diagnose(self) -> _Diagnosis:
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
        self._note_damage()
        self._pair(self._cassettes.tapes)
        if not (self._offers and not self._pairs[0].said) and (
            elsewhere := borrowing.under_other_names(lookup)
        ):
            self._pair(list(map(TapeFiles.of, elsewhere)))
            other = TapeFiles.of(elsewhere[0])
            name = os.path.relpath(other.folder / other.stem, self._cassettes.settings.cassette_dir)
            hint = f'To read that tape, give this one also=["{Path(name).as_posix()}"].'
            return "renamed", "it was recorded under another name", [*_listed(elsewhere), hint]
        if self._pairs:
            return "changed", "the request changed", self._compared()
        files = self._cassettes.files
        details = [f"Looked in: {shown(files.folder / files.stem)}_*.yaml"]
        if not self._cassettes.owner.is_test:  # there, this advice would only bring a bill
            details.append("In production, set LLMTAPE_MODE=off to call the provider directly.")
        return "empty", "nothing recorded" + (" that can serve it" if self._notes else ""), details

    def _note_damage(self) -> None:
        for files in self._cassettes.tapes:
            with files.indexed() as index:
                self._notes += [f"Unreadable: {error}" for error in index.unreadable.values()]
                for name, section in index.sections.items():
                    if not (index.as_stored(name) or files.path(section["continues"]).exists()):
                        self._notes.append(
                            f"A gap: {shown(files.folder / name)} continues "
                            f"{files.path(section['continues']).name}, which is missing. "
                            "Bring that file back, as from git."
                        )

    def _pair(self, tapes: list[TapeFiles]) -> None:
        """A new question is best shown beside its nearest cassette, even if that is taken."""
        free = self._pairs = borrowing.nearest_of_any_case(self._lookup, tapes)
        if not free or free[0].said:
            of_all = pair(self._key, tapes, {})
            if of_all and not (free and free[0].distance <= of_all[0].distance):
                self._pairs, free = of_all, []
        # The nearest cassette is the run that was bent, whose answer is not for this branch.
        fitting = [each for each in free if not (each.unfit or (self._bent and each.said))]
        self._offers = borrowing.offers(self._lookup, fitting)

    def _compared(self) -> list[str]:
        nearest, *others = self._pairs
        before, sent = nearest.before.after_rules, self._key.after_rules
        lines = nearest.renamed_tools + diff.explain(before, sent)
        if any(line.startswith(SERVER_ARGUMENTS) for line in lines):
            lines.append(
                "The MCP server is started with other options. If they don't matter, name the "
                'server with env={"LLMTAPE_SERVER": "shop"}, and record it.'
            )
        if not (lines or nearest.unfit):
            lines = ["It holds text that is redacted today. To remove that: llmtape check --fix"]
        lines += [nearest.unfit] if nearest.unfit else []
        lines += [f"Just as near: {shown(each.stored.path)}" for each in others[:1]]
        if spelled(before).count(REDACTED) > spelled(sent).count(REDACTED):
            lines.append(
                f"{REDACTED} was a secret when this was recorded. Give this run a dummy in its "
                "place, in the same variable or client."
            )
        return [f"Nearest cassette: {shown(nearest.stored.path)}", *lines]


def _listed(paths: list[Path]) -> list[str]:
    more = [f"  and {len(paths) - _LISTED} more"] if len(paths) > _LISTED else []
    return [f"  {shown(path)}" for path in paths[:_LISTED]] + more
