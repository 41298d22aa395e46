"""One cassette file: read it, write it, remove it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette import disk, schema, side_files, upgrade
from llmtape._cassette.format_error import MAX_BYTES, TOO_LARGE, FormatError
from llmtape._cassette.yaml import comments, fast_reader, reader, writer
from llmtape._errors import CassetteError

_RESPONSES = b"\nresponses:\n"
_NORMALIZED = b"\n  normalized:\n"
_LEAVES_SECTION = re.compile(rb"\n(?!    |  - |\n)")
_TAG_OR_ALIAS = re.compile(rb"[!&*](?:(?<=[-:,?\s\[{]\s.)|(?<=[:,\[{].))")
_WRITES_KEPT = 8


@dataclass(slots=True)
class Cassette:
    path: Path
    provider: str
    request: dict[str, Any]
    responses: list[dict[str, Any]]
    metadata: dict[str, Any]
    extra: dict[str, Any] = field(default_factory=dict)  # unknown top-level keys
    commented: bytes = field(default=b"", compare=False, repr=False)  # its file, if that has a #

    @property
    def programs(self) -> set[str]:
        """Those that recorded it. Empty if any of them is unknown."""
        noted = self.metadata.get("program") or []
        return set(map(str, noted if isinstance(noted, list) else [noted]))


def noting(metadata: dict[str, Any], programs: set[str]) -> dict[str, Any]:
    """A cassette's metadata with these programs. "" stands for one that is unknown."""
    rest, names = {key: metadata[key] for key in metadata if key != "program"}, sorted(programs)
    if not names or "" in names:
        return rest
    return rest | {"program": names if len(names) > 1 else names[0]}


class _Written(NamedTuple):
    data: bytes
    cassette: Cassette  # as reading `data` gives it
    answer_texts: list[bytes]


# The latest cassettes of several answers that this process wrote. Without these, recording one more
# answer would parse and spell all the earlier ones again.
_written: dict[str, _Written] = {}


def read(path: Path) -> Cassette | None:
    """The cassette at `path`, or None if there is no such file."""
    data = _read_bytes(path)
    return None if data is None else _parse(path, data)


def read_shared(path: Path) -> Cassette | None:
    """As `read`, but others may hold the same objects, so nothing in it may be changed in place."""
    data = _read_bytes(path)
    return None if data is None else _as_written(path, data) or _parse(path, data)


def read_for_replay(path: Path) -> Cassette | None:
    """As `read_shared`, but the request may lack `normalized`, which a hit doesn't need."""
    data = _read_bytes(path)
    if data is None:
        return None
    if cassette := _as_written(path, data):
        return cassette
    start, end = data.find(_NORMALIZED), data.find(_RESPONSES)
    if 0 < start < end and _can_skip(data[start + len(_NORMALIZED) - 1 : end]):
        with suppress(FormatError):  # the whole file gives the right line
            document = fast_reader.load(data[:start] + data[end:])
            return _cassette(path, document, needs_normalized=False)
    return _parse(path, data)


def read_request(path: Path) -> dict[str, Any] | None:
    """Only the `request` section, which spares the work of reading long answers."""
    data = _read_bytes(path)
    if data is None:
        return None
    with suppress(FormatError):  # the whole file gives the right line
        head: Any = fast_reader.load(data[: data.find(_RESPONSES) + 1])
        upgrade.document(head, is_whole=False)
        schema.check_request(head.get("request"), needs_normalized=True)
        return dict(head["request"])
    return _parse(path, data).request


def write(cassette: Cassette, files: Mapping[str, bytes] = {}) -> None:
    """Replace the cassette atomically. The caller holds its lock."""
    path = cassette.path
    try:
        written = _serialize(cassette)
        named = {name for entry in cassette.responses for name in side_files.named_by(entry)}
        files = {name: files[name] for name in named if name in files}
        if any(len(content) > MAX_BYTES for content in [written.data, *files.values()]):
            raise FormatError(f"it {TOO_LARGE}")
        _write_atomically(path, written.data, files, named)
    except FormatError as damage:
        raise CassetteError(f"Can't write {path}: {damage.cause}") from None
    except OSError as error:
        raise CassetteError(f"Can't write {path}: {error.strerror or error}") from error
    if len(cassette.responses) > 1:
        _written[str(path)] = written
        for oldest in list(_written)[:-_WRITES_KEPT]:
            _written.pop(oldest, None)


def remove(path: Path) -> None:
    """Remove the cassette and its side files, even if it is damaged."""
    draft, side_draft = _drafts(path)
    names = side_files.named_in(path) | side_files.named_in(draft)
    try:
        for file in [path, *(side_files.path_of(path, name) for name in names), side_draft, draft]:
            disk.patiently(file.unlink, True)
    except OSError as error:
        raise CassetteError(f"Can't remove {path}: {error.strerror or error}") from error


def read_side_files(cassette: Cassette) -> dict[str, bytes]:
    """The side files that the answers name, as `write` takes them."""
    files: dict[str, bytes] = {}
    for entry in cassette.responses:
        try:
            files |= {
                name: side_files.read(cassette.path, name) for name in side_files.named_by(entry)
            }
        except FormatError as damage:
            raise answer_error(damage, entry, cassette.path) from None
    return files


def answer_error(damage: FormatError, entry: dict[str, Any], path: Path) -> CassetteError:
    """The error for damage in one answer, at the line where the file has that answer."""
    try:
        data = _read_bytes(path) or b""
        cassette = _parse(path, data)
        number = list(map(repr, cassette.responses)).index(repr(entry))  # NaN != NaN
    except (CassetteError, ValueError):
        return CassetteError(f"{path}: {damage.cause}")
    keys = upgrade.answer_keys(cassette.request, number, *damage.keys)
    return damage.error(path, reader.line_of(data, keys))


def _read_bytes(path: Path) -> bytes | None:
    try:
        data = disk.read(path)
    except FormatError as damage:
        raise damage.error(path) from None
    if data is None:
        return None
    if data.startswith(disk.LFS_POINTER):
        raise FormatError(f"the file {disk.IS_LFS_POINTER}").error(path)
    data = data.removeprefix(b"\xef\xbb\xbf")
    return data.replace(b"\r\n", b"\n") if b"\r" in data else data


def _as_written(path: Path, data: bytes) -> Cassette | None:
    """The file's bytes decide, as its size and its time may hide a change."""
    written = _written.get(str(path))
    return written.cassette if written and written.data == data else None


def _can_skip(section: bytes) -> bool:
    """Whether a stored request surely holds no merge marker, tag, alias or other section."""
    if _LEAVES_SECTION.search(section):
        return False
    if (b"!" in section or b"&" in section or b"*" in section) and _TAG_OR_ALIAS.search(section):
        return False
    return fast_reader.is_safe_text(section)


def _parse(path: Path, data: bytes) -> Cassette:
    try:
        cassette = _cassette(path, reader.load(data), needs_normalized=True)
    except FormatError as damage:
        last_line = data.rstrip().count(b"\n") + 1
        if damage.cause == schema.CUT_SHORT or _ends_early(data, damage, last_line):
            raise FormatError(schema.CUT_SHORT).error(path, last_line) from None
        raise damage.error(path, damage.line or reader.line_of(data, damage.keys)) from None
    cassette.commented = data if b"#" in data else b""
    return cassette


def _ends_early(data: bytes, damage: FormatError, last_line: int) -> bool:
    """Whether a syntax error, or a file with hardly a line, is better explained by a cut."""
    if damage.line is None:
        return bool(data) and b"cassette_version: ".startswith(data)
    return (
        damage.cause.startswith(reader.INVALID)
        and damage.line >= last_line
        and not data.rstrip().endswith(b"}")
    )


def _cassette(path: Path, document: Any, needs_normalized: bool) -> Cassette:
    upgrade.document(document)
    schema.check_document(document, needs_normalized)
    _, provider, request, responses, metadata = map(document.pop, schema.DOCUMENT)
    return Cassette(path, provider, request, responses, metadata, document)


def _serialize(cassette: Cassette) -> _Written:
    """All is read back as a check, except the answers that come unchanged from the last write."""
    top = {
        "cassette_version": upgrade.VERSION,
        "provider": cassette.provider,
        **{key: value for key, value in cassette.extra.items() if key not in schema.DOCUMENT},
        "request": upgrade.for_writing(cassette.request),
    }
    head = _dump(top)
    # Its closing brace marks the end.
    tail = _dump({"metadata": writer.OneLine(cassette.metadata)})

    def file_with(answer_texts: list[bytes]) -> bytes:
        title = b"responses:\n" if answer_texts else b"responses: []\n"
        return b"".join([head, title, *answer_texts, tail])

    last = _written.get(str(cassette.path))
    old = zip(last.cassette.responses, last.answer_texts, strict=True) if last else ()
    texts = {id(entry): text for entry, text in old}
    new = {id(entry): entry for entry in cassette.responses if id(entry) not in texts}
    for key, entry in new.items():
        texts[key] = _dump({"responses": [entry]}).removeprefix(b"responses:\n")
    document = reader.load(file_with([texts[key] for key in new]))
    checked = _cassette(cassette.path, document, needs_normalized=True)
    read_back = dict(zip(new, checked.responses, strict=True))
    checked.responses = [read_back.get(id(entry), entry) for entry in cassette.responses]
    answer_texts = [texts[id(entry)] for entry in cassette.responses]
    bare = file_with(answer_texts)
    data = comments.carried(cassette.commented, bare)
    checked.commented = b"" if data == bare else data
    return _Written(data, checked, answer_texts)


def _dump(document: dict[str, Any]) -> bytes:
    try:
        return writer.dump(document).encode()
    except ValueError as error:  # an integer with more digits than Python converts
        raise FormatError(str(error)) from None


def _drafts(path: Path) -> tuple[Path, Path]:
    """The temp files of a cassette and its side files. The next write finds them by name."""
    return path.with_name(f".{path.stem}.tmp"), path.with_name(f".{path.stem}.part")


def _write_atomically(path: Path, data: bytes, files: Mapping[str, bytes], named: set[str]) -> None:
    draft, side_draft = _drafts(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The draft is written first, so that it lists the side files that a killed writer leaves.
    known = side_files.named_in(path) | side_files.named_in(draft) | set(files)
    try:
        disk.create(draft, data)
        for name, content in files.items():
            disk.create(side_draft, content)
            disk.replace(side_draft, side_files.path_of(path, name))
        disk.replace(draft, path)
    except BaseException:
        named = side_files.named_in(path)
        raise
    finally:
        unused = [side_files.path_of(path, name) for name in known - named]
        disk.discard(*unused, side_draft, draft)
