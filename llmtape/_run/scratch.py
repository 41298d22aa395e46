"""A trial run, as `llmtape review --live` starts: it records into a scratch folder."""

from pathlib import Path
from urllib.parse import quote, unquote

from llmtape._cassette.folder.tape_files import Shelf


def scratch_shelf(shelf: Shelf, scratch: str) -> Shelf:
    """Under its whole path, as tapes may lie anywhere."""
    real = shelf.folder.resolve()
    return Shelf(Path(scratch, quote(real.anchor, safe=""), *real.parts[1:]), shelf.stem)


def real_shelf(shelf: Shelf, scratch: Path) -> Shelf:
    anchor, *parts = shelf.folder.relative_to(scratch).parts
    return Shelf(Path(unquote(anchor), *parts), shelf.stem)
