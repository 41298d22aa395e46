"""Binary data, kept in files beside the cassette and named by its digest."""

import binascii
import hashlib
import logging
import re
from functools import cache
from pathlib import Path
from typing import Any

from llmtape._cassette import disk
from llmtape._cassette.format_error import MAX_BYTES, TOO_LARGE, FormatError

NAME = re.compile(r"[0-9a-f]{12}\.[a-z][a-z0-9]{0,4}")
VECTORS = "vec"  # the extension
LARGE = 32 * 1024

# A whole JSON string or the end of a data URL. Google's JSON escapes the padding.
_BASE64 = rb'(?<=[",])[\w+/-]{%d,}(?:=|\\u003d){0,2}(?=")' % (LARGE - 2)
_MARKER = rb"\$base64(url)?:(%s)" % NAME.pattern.encode()
_TO_URL_SAFE = bytes.maketrans(b"+/", b"-_")
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_SIGNATURES = {
    "png": rb"\x89PNG",
    "jpg": rb"\xff\xd8\xff",
    "gif": rb"GIF8",
    "webp": rb"RIFF....WEBP",
    "wav": rb"RIFF....WAVE",
    "mp3": rb"ID3|\xff[\xf2\xf3\xfa\xfb]",
    "ogg": rb"OggS",
    "flac": rb"fLaC",
    "mp4": rb"....ftyp",
    "pdf": rb"%PDF",
    "zip": rb"PK\x03\x04",
}


def name_for(data: bytes, extension: str | None = None) -> str:
    kinds = (kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    return f"{hashlib.sha256(data).hexdigest()[:12]}.{extension or next(kinds, 'bin')}"


def holds_vectors(name: str) -> bool:
    return name.endswith(f".{VECTORS}")


def path_of(cassette: Path, name: str) -> Path:
    return cassette.with_name(f"{cassette.stem}.{name}")


def named_by(entry: dict[str, Any]) -> list[str]:
    return [entry["file"]] if "file" in entry else entry.get("files", [])


def named_in(path: Path) -> set[str]:
    """All that looks like a side file's name in a file, however damaged it is.

    Listing the folder instead would make recording many cassettes take quadratic time.
    """
    try:
        data = disk.read(path) or b""
    except FormatError:
        return set()
    ends = re.finditer(rb"\.(?<=[ '\"\[,][0-9a-f]{12}\.)[a-z][a-z0-9]{0,4}", data)
    return {data[end.start() - 12 : end.end()].decode() for end in ends}


def read(cassette: Path, name: str) -> bytes:
    path = path_of(cassette, name)
    data = disk.read(path)
    if data is None:
        raise FormatError(f"the side file {path.name} is missing; restore it, or record again")
    if not name.startswith(hashlib.sha256(data).hexdigest()[:12]):
        if not data:
            raise FormatError(f"the side file {path.name} is empty; restore it, or record again")
        if data.startswith(disk.LFS_POINTER):
            raise FormatError(f"the side file {path.name} {disk.IS_LFS_POINTER}")
        if holds_vectors(name):
            cause = "is damaged or cut short; restore it, or record again"
            raise FormatError(f"the side file {path.name} {cause}")
        _warn_of_change(path)
    return data


def has_changed(cassette: Path, name: str) -> bool:
    data = disk.read(path_of(cassette, name))
    return bool(data and not data.startswith(disk.LFS_POINTER) and name_for(data)[:12] != name[:12])


@cache
def _warn_of_change(path: Path) -> None:
    """Only a warning, since people may put in another picture or sound on purpose."""
    logging.getLogger("llmtape").warning("%s has changed since it was recorded.", path)


def extract_base64(content: bytes) -> tuple[bytes, dict[str, bytes]]:
    """Swap each large base64 string for a marker that names a side file."""
    files: dict[str, bytes] = {}

    def swap(match: re.Match[bytes]) -> bytes:
        text = match[0].replace(b"\\u003d", b"=")
        is_url_safe = b"-" in text or b"_" in text
        try:
            data = binascii.a2b_base64(text.translate(_FROM_URL_SAFE))
        except binascii.Error:
            return match[0]
        if _base64(data, is_url_safe) != text:
            return match[0]
        name = name_for(data)
        files[name] = data
        return f"$base64{'url' if is_url_safe else ''}:{name}".encode()

    if not LARGE <= len(content) <= MAX_BYTES or re.search(_MARKER, content):
        return content, files
    return re.sub(_BASE64, swap, content), files


def restore_base64(content: bytes, names: list[str], cassette: Path) -> bytes:
    size = len(content)

    def swap(match: re.Match[bytes]) -> bytes:
        nonlocal size
        if (name := match[2].decode()) not in names:
            return match[0]
        text = _base64(read(cassette, name), is_url_safe=bool(match[1]))
        size += len(text)
        if size > MAX_BYTES:
            raise FormatError(f"the answer {TOO_LARGE}")
        return text

    return re.sub(_MARKER, swap, content)


def _base64(data: bytes, is_url_safe: bool) -> bytes:
    text = binascii.b2a_base64(data, newline=False)
    return text.translate(_TO_URL_SAFE) if is_url_safe else text
