"""Which unused cassettes a skipped test may need."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from .._cassette.names import safe_name
from .._cassette.shelf import Shelf
from .._errors import CassetteError, ConfigError
from .._tape import places
from .._tape.config import project
from .._tape.deck import Deck
from .._tape.settings import Settings
from .._upkeep.sources import Sources
from .._upkeep.stored import Stored
from . import marks, naming

_Notes = dict[str, list[Any]]


def note_tape(deck: Deck, notes: _Notes) -> None:
    notes["folders"].append(str(deck.settings.cassette_dir))
    if not deck.name:
        notes["own tapes"].append(_key(deck.shelf))


def note_skipped(item: pytest.Item, notes: _Notes) -> None:
    case = naming.origin_of(item)
    notes["skipped"].append(case.function_name)
    with suppress(ConfigError):  # A skipped test's markers may be wrong.
        options = marks.choose(item, {}).options
        settings = Settings(options)
        own = places.own_shelf(settings.cassette_dir, options.get("name"), case)
        starts = settings.cassette_dir, settings.root
        also = [s for entry in settings.also for s in places.other_shelves(entry, own, starts)]
        notes["spared tapes"] += map(_key, [own, *also])


def removable(unused: Iterable[Path], notes: _Notes) -> list[Path]:
    """After a skip, only the cassettes of tests: of those that ran, and of those that are gone."""
    paths = list(unused)
    ignored = tuple(f"{name}." for name in notes["ignored"])  # by a conftest.py
    if not (notes["skipped"] or any(f"{path.parent.name}.".startswith(ignored) for path in paths)):
        return paths
    own, spared, skipped = (set(notes[kind]) for kind in ("own tapes", "spared tapes", "skipped"))
    collected = {safe_name(name, case_matters=False) for name in notes["files"]}
    sources = Sources(project().root)

    def can_go(path: Path) -> bool:
        shelf = Shelf.of(path)
        if _key(shelf) in spared:
            return False
        if _key(shelf) in own:
            return True
        try:
            function = Stored(path).function
        except CassetteError:
            return False
        if function in skipped or not function.rpartition(".")[2].startswith("test"):
            return False
        return path.parent.name in collected or sources.is_gone(shelf, function)

    return list(filter(can_go, paths))


def _key(shelf: Shelf) -> str:
    return str(shelf.folder.resolve() / shelf.stem)
