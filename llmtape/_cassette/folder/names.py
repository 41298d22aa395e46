"""File names that are safe on every system, and distinct for distinct tapes."""

import hashlib
import re
import unicodedata

CASSETTE_NAME = re.compile(r"(?P<stem>.+)_(?P<digits>[0-9a-f]{12})\.yaml")

_LONGEST = 64  # bytes; with a cassette's suffixes, well below Windows' limit on a path
# Most names, at a glance: words that need none of the care below.
_PLAIN = re.compile(r"(?!(?:com|lpt)\d$|.*_[0-9a-f]{12}$)[a-z0-9_]{4,64}")
_UNSAFE = re.compile(r"[^\w.+=@-]|^\.|\.$")
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)
_LIKE_A_CASSETTE = re.compile(r"_[0-9a-f]{12}$")


def file_name(stem: str, fingerprint: str) -> str:
    return f"{stem}_{fingerprint[7:19]}.yaml"


def safe_parts(name: str) -> list[str]:
    """The folders and, last, the stem for a `name=`."""
    return [safe_name(part) for part in name.split("/") if part]


def safe_name(name: str, *, case_matters: bool = True) -> str:
    """The name itself where it can be, else a readable part of it and a hash of the whole.

    A name with capitals gets the hash, as `Ask` and `ask` are one file on many disks. Capitals
    before the last dot don't count: they are class names.
    """
    if _PLAIN.fullmatch(name):
        return name
    name = unicodedata.normalize("NFC", name)
    safe = _UNSAFE.sub("_", name)
    if _RESERVED_ON_WINDOWS.match(safe):
        safe = f"_{safe}"
    safe = safe.encode()[:_LONGEST].decode(errors="ignore")
    last = name.rpartition(".")[2]
    has_capitals = case_matters and last != last.lower()
    if safe == name and not has_capitals and not _LIKE_A_CASSETTE.search(name):
        return name
    return f"{safe}-{hashlib.sha256(name.encode(errors='backslashreplace')).hexdigest()[:8]}"
