"""The cassettes in a folder, and the names by which people choose them."""

import os
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from .._cassette.names import CASSETTE_NAME

# Wraps a long loop, to show how far it has come.
Progress = Callable[[Sequence[Path]], Iterable[Path]]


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

    def __contains__(self, path: Path) -> bool:
        return path in self._names

    def name(self, path: Path) -> str:
        """A cassette's path from the folder, less its suffix."""
        if path in self._names:
            return self._names[path]
        inside = path.relative_to(self.folder) if path.is_relative_to(self.folder) else path
        return inside.as_posix().removesuffix(".yaml")

    def named(self, text: str) -> list[Path]:
        """The cassettes with just this name, path, file name or hash."""
        name = Path(text).as_posix().removesuffix(".yaml")
        typed = real(Path(f"{name}.yaml").absolute())
        whole = [path for path, own in self._names.items() if own == name or path == typed]
        return whole or [p for p in self.paths if name in (p.stem, p.stem.rpartition("_")[2])]

    def select(self, pattern: str) -> list[Path]:
        """By name, else as a glob if it is one, else by any part of the name."""
        if named := self.named(pattern):
            return named
        if any(mark in pattern for mark in "*?["):
            return [
                path
                for path, name in self._names.items()
                if any(
                    fnmatchcase(n, pattern) for n in (name, f"{name}.yaml", path.stem, path.name)
                )
            ]
        return [
            path
            for path, name in self._names.items()
            if pattern in name or pattern in name.replace("/", ".")
        ]


def real(path: Path) -> Path:
    """One spelling for a file, whatever links lead to its folder."""
    return path.parent.resolve() / path.name
