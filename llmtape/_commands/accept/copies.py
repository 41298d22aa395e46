"""A recorded cassette's answers, filed under another request."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette import answers, cassette_file, continued
from llmtape._cassette.folder.catalog import Progress
from llmtape._cassette.folder.editing import editing
from llmtape._cassette.folder.view import CassetteView
from llmtape._compare.split_request import turns_in
from llmtape._run.miss import Miss, Offer


class Copy(NamedTuple):
    miss: Miss
    offer: Offer
    programs: set[str]  # that have asked for it
    origin: Path | None = None  # another recorder's file, from which the source was imported

    def cassette(self, earlier: Miss | None) -> tuple[cassette_file.Cassette, dict[str, bytes]]:
        """With its side files."""
        miss, source = self.miss, CassetteView(self.offer.source)
        old, before = source.cassette, None
        if earlier and continued.extends(miss.request, earlier.request):
            before = earlier.fingerprint, earlier.request
        # The programs of its source may come to need it too.
        programs = self.programs | (old.programs or {""})
        cassette = replace(
            old,
            path=miss.path,
            request=continued.store(self.offer.section, miss.request, before),
            responses=[self._marked(entry, source) for entry in self.offer.entries],
            metadata=cassette_file.noting(
                old.metadata | {"function_name": miss.function}, programs
            ),
        )
        return cassette, cassette_file.read_side_files(old)

    def _marked(self, entry: dict[str, Any], source: CassetteView) -> dict[str, Any]:
        folder = self.miss.files.folder
        mark = answers.carried_over(self.origin or source.path, folder, source.answered_by(entry))
        metadata = entry.get("metadata", {}) | mark
        if inside := metadata.get("inside"):  # paths from the cassette's folder
            paths = (os.path.relpath(source.path.parent / path, folder) for path in inside)
            metadata["inside"] = [Path(path).as_posix() for path in paths]
        return entry | {"metadata": metadata}


def write(copies: Iterable[Copy], progress: Progress = iter) -> None:
    """Earlier turns first, so that a later one stores only what is new.

    Tools come before all: once a model's request has its copy, nothing shows a tool's rename.
    """
    in_order = sorted(copies, key=lambda c: (not c.miss.request.is_tool, turns_in(c.miss.request)))
    by_path = {copy.miss.path: copy for copy in in_order}
    written: dict[Path, Miss] = {}
    for path in progress(list(by_path)):
        miss = by_path[path].miss
        earlier = written.get(miss.files.path(miss.follows)) if miss.follows else None
        with editing(miss.files) as editor:
            if not path.exists():  # A recording may have come first.
                editor.write(*by_path[path].cassette(earlier))
                written[path] = miss
