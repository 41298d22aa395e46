"""Changing a tape's files so that no answer and no conversation is lost."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette import answers, cassette_file, continued, disk, json_text, upgrade
from llmtape._cassette.cassette_file import Cassette
from llmtape._cassette.continued import exact_fingerprint
from llmtape._cassette.folder.index import TapeIndex, folder_index
from llmtape._cassette.folder.tape_files import MatchingCassette, MatchKey, TapeFiles
from llmtape._errors import CassetteError
from llmtape._http.messages import Answer, SentRequest
from llmtape._http.rewrite import MAX_DEPTH, TOO_DEEP
from llmtape._request import echo
from llmtape._request.normalize import api_version
from llmtape._request.request import StoredRequest, fingerprint
from llmtape._request.rules import Rules

_ROOM_NEEDED = 64 * 1024  # bytes
_Entry = dict[str, Any]


def check_depth(body: object) -> None:
    """Find out before a call is paid for. The cassette around a request takes a few levels."""
    level: list[Any] = [[body]]
    for _ in range(MAX_DEPTH - 1):
        inner = [item for items in level for item in items if isinstance(item, dict | list)]
        if not inner:
            return
        level = [item.values() if isinstance(item, dict) else item for item in inner]
    raise CassetteError(f"Can't record this request: its {TOO_DEEP}. Nothing was sent.")


def check_writable(folder: Path) -> None:
    """Find out before a call is paid for, and without making the folder."""
    existing = next((p for p in (folder, *folder.parents) if os.path.exists(p)), folder)
    if disk.has_fake_files():
        problem = "pyfakefs would lose the answer, so record with pyfakefs paused or left out"
    elif not existing.is_dir():
        problem = f"{existing} is not a folder"
    elif not os.access(existing, os.W_OK | os.X_OK):
        problem = f"{existing} is read-only"
    elif shutil.disk_usage(existing).free < _ROOM_NEEDED:
        problem = "the disk is full"
    else:
        return
    raise CassetteError(f"Can't record into {folder}: {problem}. Nothing was sent.")


@contextmanager
def editing(files: TapeFiles) -> Iterator["Editor"]:
    with disk.writing_in(files.folder), files.indexed() as index:
        yield Editor(files, index)


class Editor:
    """The files of a tape that nobody else is changing."""

    def __init__(self, files: TapeFiles, index: TapeIndex) -> None:
        self.files, self.index = files, index

    def write(self, cassette: Cassette, side_files: Mapping[str, bytes]) -> None:
        name = cassette.path.name
        self.index.reread(name)
        old = self.index.sections.get(name)
        if old and exact_fingerprint(old) != exact_fingerprint(cassette.request):
            self._release_later_turns(name)
        cassette_file.write(cassette, side_files)
        self._changed(name)

    def remove(self, path: Path) -> None:
        self._release_later_turns(path.name)
        cassette_file.remove(path)
        self._changed(path.name)

    def move_aside(self, path: Path) -> None:
        """Free a file name that a dropped rule gave to what is now another request.

        The cassette is filed under no rule, where any rule will find it.
        """
        request, cassette = self.index.intact_request(path.name), cassette_file.read(path)
        if not (request and cassette):
            return
        exact = fingerprint(request)
        own = [answer for answer in cassette.responses if "sent" not in answer]
        if own and not self.files.path(exact).exists():
            section = continued.store({"fingerprint": exact}, request, None)
            moved = replace(cassette, path=self.files.path(exact), request=section, responses=own)
            self.write(moved, cassette_file.read_side_files(cassette))

    def _release_later_turns(self, name: str) -> None:
        """Write a request into those that continue it."""
        names = self.index.continuing(name)
        for each in names:  # It grows: an old file may get a new name, which its later turns lack.
            if upgrade.is_old(self.index.sections[each]):
                names += [later for later in self.index.continuing(each) if later not in names]
        for each in reversed(names):
            self._write_whole(each)

    def _write_whole(self, name: str) -> None:
        request, path = self.index.whole_request(name), self.files.folder / name
        try:
            cassette = cassette_file.read(path)
        except CassetteError:
            return  # It is broken already, and must stay as it is.
        if not (request and cassette):
            return
        section, side_files = continued.store(cassette.request, request, None), {}
        if upgrade.is_old(section) and self.index.intact_request(name):
            key = MatchKey(request, Rules.from_description(section.get("rules", {})))
            section |= {"fingerprint": key.fingerprint}
            section |= {"exact": key.exact} if "exact" in section else {}
            if not self.files.path(key.fingerprint).exists():
                path = self.files.path(key.fingerprint)
                side_files = cassette_file.read_side_files(cassette)
        cassette_file.write(replace(cassette, path=path, request=section), side_files)
        self._changed(path.name)
        if path != cassette.path:
            cassette_file.remove(cassette.path)
            self._changed(name)

    def _changed(self, name: str) -> None:
        folder_index(self.files.folder).changed(self.files.stem, name)


class NewAnswer(NamedTuple):
    answer: Answer  # redacted
    metadata: dict[str, Any]
    provider: str
    function_name: str
    keep_headers: Sequence[str] | None
    program: str = ""

    @classmethod
    def of(
        cls,
        sent: SentRequest,
        answer: Answer,
        function: str,
        keep_headers: Sequence[str],
        at: datetime | None,
        **times: int | None,
    ) -> "NewAnswer":
        metadata = {
            "recorded_at": at and at.isoformat(timespec="seconds"),
            "sdk_version": sent.sdk_version or None,
            "api_version": None
            if sent.kind.is_apps_own
            else api_version(sent.url, sent.headers, sent.content),
        }
        known = {key: value for key, value in (metadata | times).items() if value is not None}
        if sent.kind.is_plain_http:
            headers = answers.service_headers(answer, sent.method, keep_headers)
            # A tool may hand the raw text to the model, so its spacing must come back too.
            is_respelled = not answer.framing.is_stream and json_text.is_respelled(answer.content)
            answer = replace(answer, headers=headers, is_file=answer.is_file or is_respelled)
            return cls(answer, known, sent.provider, function, None)
        return cls(answer, known, sent.provider, function, keep_headers)


class CassetteUpdate:
    """A cassette for a request, with the answers it has so far, about to take one more."""

    def __init__(
        self, editor: Editor, key: MatchKey, elsewhere: MatchingCassette | None, mend: bool
    ) -> None:
        """`elsewhere` lends the earlier answers. `mend` may replace an unreadable file."""
        self._editor, self._key = editor, key
        self.path: Path = editor.files.path(key.fingerprint)
        try:
            own = editor.files.match(self.path.name, key, editor.index)
            self._is_taken = own is None and self.path.exists()
        except CassetteError:
            if not mend:
                raise
            own, self._is_taken = None, False
        self.base = own or elsewhere
        # `record` starts afresh: from then on this cassette serves all that the rules make equal.
        self.settles_tie = bool(own and not mend and own.cassette.request.get("settles_tie"))
        self.entries: list[_Entry] = list(self.base.answers) if self.base else []

    def decode(self, at: int, with_audio: bool = True) -> Answer:
        """An answer so far, with this run's masked values."""
        base = self.base
        assert base
        path, provider = base.cassette.path, base.cassette.provider
        answer = answers.decode(self.entries[at], path, with_audio)
        return echo.swap(answer, base.recorded_values, base.current_values, provider=provider)

    def save(self, new: NewAnswer, at: int, replaced: int, earlier: Iterable[MatchKey]) -> None:
        """Insert the answer `at` a place, and drop the old one at `replaced`, if there is one."""
        key, base = self._key, self.base
        del self.entries[replaced : replaced + 1]
        side_files: dict[str, bytes] = {}
        echoes = echo.echoed(new.answer, key.values, new.provider)
        if base and self.entries:
            if base.cassette.path != self.path:
                side_files |= cassette_file.read_side_files(base.cassette)
            if key.values:
                self._update_echoes(base, side_files, echoes)
            self._mark_sent(base.exact)
        entry, new_files = answers.encode(new.answer, new.keep_headers)
        self.entries.insert(at, answers.with_digest(entry, new.metadata))

        old = cassette_file.read_shared(base.cassette.path) if base else None
        section = key.section(old.request if old else {}, echoes)
        section.pop("settles_tie", None)
        section |= {"settles_tie": True} if self.settles_tie else {}
        metadata = (old.metadata if old else {}) | {"function_name": new.function_name}
        programs = {new.program}
        if old and TapeFiles.of(old.path) == self._editor.files:
            # Whoever recorded it before may still use it.
            programs |= old.programs or ({""} if len(self.entries) > 1 else set())
        cassette = Cassette(
            self.path,
            new.provider,
            continued.store(section, key.request, self._continued(earlier)),
            self.entries,
            cassette_file.noting(metadata, programs),
            old.extra if old else {},
            old.commented if old else b"",
        )
        if self._is_taken:
            self._editor.move_aside(self.path)
        self._editor.write(cassette, side_files | new_files)
        if base and self._is_upgrade_of(base):
            self._editor.remove(base.cassette.path)

    def _is_upgrade_of(self, base: MatchingCassette) -> bool:
        """Whether it is this very cassette, under the name that an older format gave it."""
        old = base.cassette
        is_renamed = old.path != self.path and TapeFiles.of(old.path) == self._editor.files
        is_whole = base.exact == self._key.exact and len(base.answers) == len(old.responses)
        return upgrade.is_old(old.request) and is_renamed and is_whole

    def _update_echoes(
        self, base: MatchingCassette, side_files: dict[str, bytes], echoes: dict[str, str]
    ) -> None:
        """This run's request will be stored, so each kept answer must echo its values."""
        for at, entry in enumerate(self.entries):
            answer = self.decode(at)
            echoes |= echo.echoed(answer, self._key.values, base.cassette.provider)
            if base.recorded_values != base.current_values:
                self.entries[at], new_files = answers.rewritten(entry, answer)
                side_files |= new_files

    def _mark_sent(self, stored: str) -> None:
        """A kept answer names the request that it was recorded for, if that is not this one."""
        for at, entry in enumerate(self.entries):
            sent = entry.get("sent", stored)
            if sent != self._key.exact and "sent" not in entry:
                self.entries[at] = entry | {"sent": sent}
            elif sent == self._key.exact and "sent" in entry:
                self.entries[at] = {name: item for name, item in entry.items() if name != "sent"}

    def _continued(self, earlier: Iterable[MatchKey]) -> tuple[str, StoredRequest] | None:
        """The latest request that this one extends, if it is stored just as it was sent."""
        index = self._editor.index
        for key in earlier:
            if continued.extends(self._key.request, key.request):
                name = self._editor.files.path(key.fingerprint).name
                index.reread(name)
                stored = index.intact_request(name) and exact_fingerprint(index.sections[name])
                if stored == key.exact and name != self.path.name:
                    return key.fingerprint, key.request
        return None
