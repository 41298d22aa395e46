"""The cassettes in a folder, and the names by which people choose them."""

import os
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from llmtape._cassette.folder.names import CASSETTE_NAME
from llmtape._cassette.folder.tape_files import TapeFiles

# Wraps a long loop, to show how far it has come.
Progress = Callable[[Sequence[Path]], Iterable[Path]]

_SHORTEST_HASH = 6  # digits


class Catalog:
    """Handwritten scripts have no hash in their names, so they are never in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._names: dict[Path, str] = {}
        for parent, folders, files in os.walk(self.folder):
            folders.sort()
            here = Path(parent)
            start = "".join(f"{part}/" for part in here.relative_to(self.folder).parts)
            for file in sorted(filter(CASSETTE_NAME.fullmatch, files)):
                self._names[here / file] = start + file.removesuffix(".yaml")
        self.paths: list[Path] = list(self._names)

    @cached_property
    def tapes(self) -> dict[TapeFiles, list[Path]]:
        tapes: dict[TapeFiles, list[Path]] = {}
        for path in self.paths:
            tapes.setdefault(TapeFiles.of(path), []).append(path)
        return tapes

    def name(self, path: Path) -> str:
        """A cassette's path from the folder, less its suffix."""
        if path in self._names:
            return self._names[path]
        inside = path.relative_to(self.folder) if path.is_relative_to(self.folder) else path
        return inside.as_posix().removesuffix(".yaml")

    def named(self, text: str) -> list[Path]:
        """The cassettes with just this name, path, file name or hash."""
        name = Path(text).as_posix().removesuffix(".yaml")
        typed = Path(name).parent.resolve() / f"{Path(name).name}.yaml"
        whole = [path for path, own in self._names.items() if own == name or path == typed]
        return whole or [p for p in self.paths if name in (p.stem, p.stem.rpartition("_")[2])]

    def select(self, pattern: str) -> list[Path]:
        """By the first reading of the pattern that matches: the narrowest come first."""
        if named := self.named(pattern):
            return named
        if any(mark in pattern for mark in "*?["):
            return self._glob(pattern) or self._under(pattern)
        return self._tape(pattern) or self._containing(pattern) or self._under(pattern)

    def _glob(self, pattern: str) -> list[Path]:
        return [
            path
            for path, name in self._names.items()
            if any(fnmatchcase(n, pattern) for n in (name, f"{name}.yaml", path.stem, path.name))
        ]

    def _tape(self, text: str) -> list[Path]:
        tapes = ((path, name.rpartition("_")[0]) for path, name in self._names.items())
        return [path for path, tape in tapes if text in (tape, tape.replace("/", "."))]

    def _containing(self, text: str) -> list[Path]:
        """In the name of one folder or tape, or at the start of the digits.

        A pattern that goes on past a folder means one tape, or none once that is deleted.
        """

        def holds(name: str) -> bool:
            tape, _, digits = name.rpartition("_")
            *folders, stem = tape.split("/")
            before, _, start = text.rpartition("_")
            # A short word, such as `add`, also occurs by chance among the digits.
            is_long = len(start) >= _SHORTEST_HASH
            is_hash = (
                before == stem
                or (before == tape and not start)
                or (is_long and before in ("", tape))
            )
            if is_hash and digits.startswith(start):
                return True
            is_in_folder = "/" in text and name.startswith(f"{text.rstrip('/')}/")
            return is_in_folder or any(text in part for part in (*folders, stem))

        return [path for path, name in self._names.items() if holds(name)]

    def _under(self, text: str) -> list[Path]:
        """By a folder's path or a glob of paths, from the working directory."""
        typed = Path(text).resolve()
        if typed.is_dir() and typed.is_relative_to(self.folder):
            return [path for path in self.paths if path.is_relative_to(typed)]
        is_inside = typed.parent.is_relative_to(self.folder)
        return self._glob(typed.relative_to(self.folder).as_posix()) if is_inside else []
