"""Where a tape's cassettes lie."""

import os
from functools import lru_cache
from pathlib import Path

from llmtape._cassette.names import safe_name, safe_parts
from llmtape._cassette.shelf import Shelf
from llmtape._tape.origin import Origin


@lru_cache(maxsize=1024)
def own_shelf(cassette_dir: Path, name: str | None, origin: Origin) -> Shelf:
    if name is None:
        folder = safe_name(origin.module, case_matters=False)
        return Shelf(cassette_dir / folder, safe_name(origin.qualname))
    return _named(cassette_dir, name)


def other_shelves(
    entry: str | os.PathLike[str], own: Shelf, starts: tuple[Path, Path]
) -> list[Shelf]:
    """What an entry of `also` may mean: a name, or a path from the cassette folder or the root.

    A path is that of a cassette, of cassettes less their `_<digits>.yaml`, or of their folder.
    """
    text = os.fspath(entry)
    shelves = [_named(starts[0], text)] if text.strip("/") and not os.path.isabs(text) else []
    for start in starts:
        path = Path(os.path.normpath(start / os.path.expanduser(text)))
        is_file = path.suffix in (".yaml", ".yml")
        shelves.append(Shelf.of(path) if is_file else Shelf(path.parent, path.name))
        if path.is_dir():
            shelves.append(Shelf(path, own.stem))
    return [shelf for shelf in dict.fromkeys(shelves) if shelf != own]


def _named(cassette_dir: Path, name: str) -> Shelf:
    *folders, stem = safe_parts(name)
    return Shelf(cassette_dir.joinpath(*folders) if folders else cassette_dir, stem)
