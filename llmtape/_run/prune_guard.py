"""The proof that a prune has seen every use of a project's cassettes."""

import os
from contextlib import suppress
from pathlib import Path

from llmtape._errors import CassetteError
from llmtape._util import cache_folder

SEAL = "whole"  # in the run's folder
SIGNPOST = ".llmtape-prune"  # in the project's root and its cassette folder
GUESTS = "guests"  # in the run's folder: the journals of processes that a signpost led there


class PruneGuard:
    """Lets a prune be sure that the journals hold every use of a project's cassettes.

    Signposts lead each process to the run's folder, whatever its environment. A process that can't
    write its journal removes a signpost or the seal, which takes no space.
    """

    def __init__(self, run_folder: Path, *places: Path) -> None:
        self._text, self._files = str(run_folder), [run_folder / SEAL]
        self._files += {place.resolve() / SIGNPOST for place in places if place.is_dir()}
        # As for `--llm-prune` inside `llmtape prune`, which still needs its own files.
        self._outer = [file for file in self._files if pointed_at(file) == self._text]
        with suppress(OSError, CassetteError):
            cache_folder.make_folder(run_folder / GUESTS)
            for file in self._files:
                if file not in self._outer:
                    file.write_bytes(os.fsencode(self._text))

    def end(self) -> bool:
        """Whether nothing went wrong."""
        ours = [file for file in self._files if pointed_at(file) == self._text]
        for file in set(ours).difference(self._outer):
            file.unlink(missing_ok=True)
        return ours == self._files


def pointed_at(file: Path) -> str | None:
    try:
        return os.fsdecode(file.read_bytes())
    except OSError:
        return None
