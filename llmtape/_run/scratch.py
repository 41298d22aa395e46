"""A trial run, as `llmtape review --live` starts: it records into a scratch folder."""

from pathlib import Path
from urllib.parse import quote, unquote

from llmtape._cassette.folder.tape_files import TapeFiles


def scratch_files(files: TapeFiles, scratch: str) -> TapeFiles:
    """Under its whole path, as tapes may lie anywhere."""
    real = files.folder.resolve()
    return TapeFiles(Path(scratch, quote(real.anchor, safe=""), *real.parts[1:]), files.stem)


def real_files(files: TapeFiles, scratch: Path) -> TapeFiles:
    anchor, *parts = files.folder.relative_to(scratch).parts
    return TapeFiles(Path(unquote(anchor), *parts), files.stem)
