"""An answer as one entry of a cassette's `responses`, and back."""

import json
import os
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path
from typing import Any

from llmtape._cassette import json_text, model_text, side_files, transcripts, vectors
from llmtape._cassette.cassette_file import answer_error
from llmtape._cassette.format_error import FormatError, under
from llmtape._cassette.streams import pack, unpack
from llmtape._http.frames import RECEIVED, SENT, SWITCHED
from llmtape._http.framing import SSE, WHOLE
from llmtape._http.messages import Answer
from llmtape._request.credentials import is_credential_header
from llmtape._request.request import canonical

# The headers that change what an SDK does, or that it hands to the caller.
_KEPT_HEADERS = (
    "content-type",
    "content-disposition",
    "location",
    "openai-poll-after-ms",
    "request-id",
    "retry-after",
    "retry-after-ms",
    "sec-websocket-protocol",
    "x-goog-upload-status",
    "x-goog-upload-url",
    "x-request-id",
    "x-should-retry",
)
# botocore picks an error's class by the first, and makes fields of a result from the others.
_AWS_HEADERS = ("x-amzn-errortype", "x-amzn-requestid", "x-amzn-bedrock-*", "x-amz-bedrock-*")
_CONTENT_KEYS = ("headers", "body", "stream", "transcript", "text", "file", "files", "exception")
_ABOUT_THE_WIRE = ("connection", "content-encoding", "content-length", "transfer-encoding")
# Of a service's headers. A checksum would not fit a body that was respelled or redacted.
_NOISY = re.compile(
    r"date|age|server(?:-timing)?|via|keep-alive|alt-svc|nel|report-to|reporting-endpoints|cf-.*"
    r"|strict-transport-security|content-security-policy.*|trace(?:parent|state)|x-amzn-trace-id"
    r"|x-amz-(?:id-2|cf-.*)|x-(?:cache.*|served-by|timer|runtime|response-time|envoy-.*)"
    r"|content-md5|(?:content-|repr-)?digest|x-amz-(?:crc32|checksum-.*)|x-goog-hash"
)
_EXPIRES = re.compile(r";\s*expires=(\w+,[^;,]*)", re.IGNORECASE)


def encode(
    answer: Answer, keep_headers: Sequence[str] | None = ()
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The entry for an answer, without its metadata, and the side files that it names.

    With None for `keep_headers`, the caller has chosen the headers already.
    """
    ending: dict[str, Any] = {"cut": True} if answer.cut else {}
    if answer.left:
        ending["left"] = answer.left
    if answer.raised:
        ending["exception"] = dict(zip(("type", "message"), answer.raised, strict=True))
    if answer.failure:
        return {"error": answer.failure} | ending, {}
    given = answer.headers
    headers = dict(given) if keep_headers is None else kept_headers(given, keep_headers)
    content_type = headers.get("content-type", "").lower()
    kind, content, files = _encode_content(answer)
    if kind in ("body", "transcript"):  # Without its charset, requests reads a stream as Latin-1.
        content_type = re.sub(r";\s*charset=utf-8$", "", content_type)
    if content_type == _implied_type(kind, content):
        del headers["content-type"]

    entry: dict[str, Any] = {}
    if answer.status != 200:
        entry["status"] = answer.status
    if answer.has_own_reason:
        entry["reason_phrase"] = answer.reason
    if headers:
        entry["headers"] = headers
    entry[kind] = content
    if files and kind != "file":
        entry["files"] = list(files)
    model_text.mark(entry)
    return entry | ending, files


def with_digest(entry: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    """The entry as it is saved. The digest will show whether someone has edited it since."""
    return entry | {"metadata": metadata | {"digest": _digest(entry)}}


def rewritten(entry: dict[str, Any], answer: Answer) -> tuple[dict[str, Any], dict[str, bytes]]:
    """For llmtape's own change to a stored answer, which must not pass for an edit."""
    # It may now be stored in another way, such as a stream in place of a side file.
    new, files = encode(replace(answer, is_file=answer.is_file or "text" in entry), None)
    unread = tuple(f".{side}" for side in (SENT, RECEIVED) if side not in answer.audio)
    if audio := [name for name in entry.get("files", ()) if name.endswith(unread)]:
        new["files"] = [*new.get("files", ()), *audio]
    new |= {key: value for key, value in entry.items() if key not in _CONTENT_KEYS}
    metadata = entry.get("metadata", {})
    return with_digest(new, metadata) if metadata.get("digest") == _digest(entry) else new, files


def is_edited(entry: dict[str, Any], path: Path) -> bool:
    """False also where it can't be told, as the answer has no digest."""
    if (digest := entry.get("metadata", {}).get("digest")) is None:
        return False
    return digest != _digest(entry) or any(
        side_files.has_changed(path, name) for name in side_files.named_by(entry)
    )


def _digest(entry: dict[str, Any]) -> str:
    """Of the values, not of their layout. Its first letter keeps YAML from seeing a number."""
    said = {key: value for key, value in entry.items() if key not in ("metadata", "sent")}
    return "a" + sha256(canonical(said).encode()).hexdigest()[:8]


def carried_over(source: Path, folder: Path, model: str | None) -> dict[str, str]:
    """The metadata of an answer that is copied from the file `source` into `folder`.

    The model is noted now: some answers don't name it, and the source may be deleted.
    """
    marks = {"carried_over": Path(os.path.relpath(source, folder)).as_posix()}
    return marks | {"answered_by": model} if model else marks


def is_carried_over(entry: dict[str, Any]) -> bool:
    """Whether `accept` or `migrate` copied the answer from another request."""
    return bool(entry.get("metadata", {}).get("carried_over"))


def kept_headers(headers: dict[str, str], keep_headers: Sequence[str]) -> dict[str, str]:
    patterns = (*_AWS_HEADERS, *keep_headers)
    names = [*_KEPT_HEADERS, *sorted(name for name in headers if _is_kept(name, patterns))]
    return {name: headers[name] for name in names if name in headers}


def service_headers(answer: Answer, method: str, keep_headers: Sequence[str]) -> dict[str, str]:
    """Of an answer that is redacted."""
    kept = {
        name: re.sub(r"[\t\r\n]+", " ", value)
        for name, value in sorted(answer.headers.items())
        if _is_kept(name, keep_headers)
        or not (name in _ABOUT_THE_WIRE or _NOISY.fullmatch(name))
        or (name, method) == ("content-length", "HEAD")
    }
    if "set-cookie" in kept:
        kept["set-cookie"] = _EXPIRES.sub(_if_expired, kept["set-cookie"])
    return {name: value for name, value in kept.items() if value.isprintable()}


def _if_expired(expires: re.Match[str]) -> str:
    """A past date deletes a cookie. Any other would begin to do so in some later replay."""
    from email.utils import mktime_tz, parsedate_tz  # slow to import

    date = parsedate_tz(expires[1])
    return "" if date and mktime_tz(date) > time.time() else expires[0]


def _is_kept(name: str, patterns: Sequence[str]) -> bool:
    is_listed = any(fnmatchcase(name, pattern) for pattern in patterns)
    return is_listed and name not in _ABOUT_THE_WIRE and not is_credential_header(name)


def _implied_type(kind: str, content: Any) -> str | None:
    if kind == "stream":
        return unpack.layout_of(content).framing.content_type.partition(";")[0]
    return {"body": WHOLE.content_type, "transcript": "text/event-stream"}.get(kind)


def decode(entry: dict[str, Any], path: Path, with_audio: bool = True) -> Answer:
    """The answer that an entry read from the cassette at `path` stands for."""
    raised = (
        (entry["exception"]["type"], entry["exception"]["message"])
        if "exception" in entry
        else None
    )
    try:
        if "error" in entry:
            return Answer(failure=entry["error"], raised=raised)
        if "transcript" in entry:
            kind, (content, audio) = "transcript", transcripts.decode(entry, path, with_audio)
        else:
            (kind, content), audio = _decode_content(entry, path), {}
    except FormatError as damage:
        raise answer_error(damage, entry, path) from None
    implied = _implied_type(kind, entry[kind])
    headers = {"content-type": implied} if implied else {}
    for name, value in entry.get("headers", {}).items():
        headers[name.lower()] = value if type(value) is str else str(value).lower()
    answer = Answer(entry.get("status", 200), headers, content, raised=raised, audio=audio)
    answer.cut, answer.left = entry.get("cut", False), entry.get("left")
    answer.reason = entry.get("reason_phrase")
    answer.is_file = (
        kind == "text" and answer.status == 200 and answer.media_type.endswith(("/json", "+json"))
    )
    return answer


def _encode_content(answer: Answer) -> tuple[str, Any, dict[str, bytes]]:
    content, media_type = answer.content, answer.media_type
    if answer.status == SWITCHED and answer.framing is SSE:
        return "transcript", *transcripts.encode(answer)
    try:
        if answer.framing is SSE:
            slim, files = side_files.extract_base64(content)
            packed = pack.pack(slim)
            unpack.unpack(packed)  # refuses a stream that is over the limits
            return "stream", packed, files
        if answer.framing.is_stream:
            packed = pack.pack(content, answer.framing)
            if unpack.unpack(packed) == content:  # not so if a frame is damaged or cut short
                slim, files = side_files.extract_base64(json_text.render(packed))
                return "stream", json.loads(slim) if files else packed, files
        elif media_type.endswith(("/json", "+json")) and not answer.is_file:
            slim, of_vectors = vectors.extract(content)
            slim, files = side_files.extract_base64(slim)
            return "body", json_text.parse(slim.decode()), of_vectors | files
    except (ValueError, FormatError):
        pass  # kept byte for byte, below
    if not media_type.startswith(("audio/", "image/", "video/")) and b"\0" not in content:
        try:
            return "text", content.decode(), {}
        except UnicodeDecodeError:
            pass
    name = side_files.name_for(content)
    return "file", name, {name: content}


def _decode_content(entry: dict[str, Any], path: Path) -> tuple[str, bytes]:
    kind = "body" if "body" in entry else next(k for k in ("stream", "text", "file") if k in entry)
    if kind == "stream" and "files" in entry and "framing" in entry[kind]:
        # Before the events are made: a frame's length and checksum cover its base64.
        with under(kind):
            slim = json_text.render(entry[kind])
        with under("files"):
            entry = {kind: json.loads(side_files.restore_base64(slim, entry["files"], path))}
    with under(kind):
        if kind == "body":
            content = json_text.render(entry[kind])
        elif kind == "stream":
            content = unpack.unpack(entry[kind])
        elif kind == "text":
            content = entry[kind].encode(errors="backslashreplace")
        else:
            content = side_files.read(path, entry[kind])
    if "files" in entry:
        with under("files"):
            content = side_files.restore_base64(content, entry["files"], path)
            content = vectors.restore(content, entry["files"], path)
    return kind, content
