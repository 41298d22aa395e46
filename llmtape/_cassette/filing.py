"""Changing a shelf so that no answer and no conversation is lost."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from llmtape._cassette import conversation, document, locks
from llmtape._cassette.conversation import exact_fingerprint
from llmtape._cassette.document import Cassette
from llmtape._cassette.index import TapeIndex, folder_index
from llmtape._cassette.shelf import Shelf
from llmtape._errors import CassetteError

_ROOM_NEEDED = 64 * 1024  # bytes


def check_writable(folder: Path) -> None:
    """Find out before a call is paid for, and without making the folder."""
    existing = next(parent for parent in (folder, *folder.parents) if os.path.exists(parent))
    if not existing.is_dir():
        problem = f"{existing} is not a folder"
    elif not os.access(existing, os.W_OK | os.X_OK):
        problem = f"{existing} is read-only"
    elif shutil.disk_usage(existing).free < _ROOM_NEEDED:
        problem = "the disk is full"
    else:
        return
    raise CassetteError(f"Can't record into {folder}: {problem}. Nothing was sent.")


@contextmanager
def editing(shelf: Shelf) -> Iterator["Editor"]:
    with locks.writing_in(shelf.folder), shelf.indexed() as index:
        yield Editor(shelf, index)


class Editor:
    """A shelf that nobody else is changing."""

    def __init__(self, shelf: Shelf, index: TapeIndex) -> None:
        self.shelf, self.index = shelf, index

    def write(self, cassette: Cassette, files: Mapping[str, bytes]) -> None:
        name = cassette.path.name
        self.index.reread(name)
        old = self.index.sections.get(name)
        if old and exact_fingerprint(old) != exact_fingerprint(cassette.request):
            self._release_later_turns(name)
        document.write(cassette, files)
        self._changed(name)

    def remove(self, path: Path) -> None:
        self._release_later_turns(path.name)
        document.remove(path)
        self._changed(path.name)

    def move_aside(self, path: Path) -> None:
        """Free a file name that a dropped rule gave to what is now another request.

        The cassette is filed under no rule, where any rule will find it.
        """
        request, cassette = self.index.intact_request(path.name), document.read(path)
        if not (request and cassette):
            return
        exact = exact_fingerprint(cassette.request)
        own = [answer for answer in cassette.responses if "sent" not in answer]
        if own and not self.shelf.path(exact).exists():
            section = conversation.store({"fingerprint": exact}, request, None)
            moved = replace(cassette, path=self.shelf.path(exact), request=section, responses=own)
            self.write(moved, document.side_files(cassette))

    def _release_later_turns(self, name: str) -> None:
        """Write a request into those that continue it."""
        for later in self.index.continuing(name):
            request = self.index.whole_request(later)
            try:
                cassette = document.read(self.shelf.folder / later)
            except CassetteError:
                continue  # It is broken already, and must stay as it is.
            if request and cassette:
                whole = conversation.store(cassette.request, request, None)
                document.write(replace(cassette, request=whole))
                self._changed(later)

    def _changed(self, name: str) -> None:
        folder_index(self.shelf.folder).changed(self.shelf.stem, name)
