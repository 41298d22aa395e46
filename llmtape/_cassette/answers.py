"""An answer as one entry of a cassette's `responses`, and back."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from llmtape._cassette import jsontext, sidefiles, stream, stream_packer
from llmtape._cassette.damage import Damage, under
from llmtape._cassette.document import answer_error
from llmtape._http.framing import SSE
from llmtape._http.messages import Answer
from llmtape._request.credentials import is_credential_header

# The headers that change what an SDK does, or that it hands to the caller.
_KEPT_HEADERS = (
    "content-type",
    "content-disposition",
    "location",
    "openai-poll-after-ms",
    "request-id",
    "retry-after",
    "retry-after-ms",
    "x-goog-upload-status",
    "x-goog-upload-url",
    "x-request-id",
    "x-should-retry",
)
# botocore picks an error's class by the first, and makes fields of a result from the others.
_AWS_HEADERS = ("x-amzn-errortype", "x-amzn-requestid", "x-amzn-bedrock-*", "x-amz-bedrock-*")
_ABOUT_THE_WIRE = ("connection", "content-encoding", "content-length", "transfer-encoding")
_IMPLIED_TYPES = {"body": "application/json", "stream": "text/event-stream"}


def encode(
    answer: Answer, keep_headers: Sequence[str] = ()
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The entry for an answer, without its metadata, and the side files that it names."""
    ending: dict[str, Any] = {"cut": True} if answer.cut else {}
    if answer.left:
        ending["left"] = answer.left
    if answer.raised:
        ending["exception"] = dict(zip(("type", "message"), answer.raised, strict=True))
    if answer.failure:
        return {"error": answer.failure} | ending, {}
    patterns = (*_AWS_HEADERS, *keep_headers)
    names = [*_KEPT_HEADERS, *sorted(name for name in answer.headers if _is_kept(name, patterns))]
    headers = {name: answer.headers[name] for name in names if name in answer.headers}
    content_type = re.sub(r";\s*charset=utf-8$", "", headers.get("content-type", "").lower())
    kind, content, files = _encode_content(answer)
    if content_type == _IMPLIED_TYPES.get(kind):
        del headers["content-type"]

    entry: dict[str, Any] = {}
    if answer.status != 200:
        entry["status"] = answer.status
    if headers:
        entry["headers"] = headers
    entry[kind] = content
    if files and kind != "file":
        entry["files"] = list(files)
    return entry | ending, files


def _is_kept(name: str, patterns: Sequence[str]) -> bool:
    is_listed = any(fnmatchcase(name, pattern) for pattern in patterns)
    return is_listed and name not in _ABOUT_THE_WIRE and not is_credential_header(name)


def decode(entry: dict[str, Any], path: Path) -> Answer:
    """The answer that an entry read from the cassette at `path` stands for."""
    raised = (
        (entry["exception"]["type"], entry["exception"]["message"])
        if "exception" in entry
        else None
    )
    try:
        if "error" in entry:
            return Answer(failure=entry["error"], raised=raised)
        kind, content = _decode_content(entry, path)
    except Damage as damage:
        raise answer_error(damage, entry, path) from None
    headers = {"content-type": _IMPLIED_TYPES[kind]} if kind in _IMPLIED_TYPES else {}
    for name, value in entry.get("headers", {}).items():
        headers[name.lower()] = value if type(value) is str else str(value).lower()
    answer = Answer(entry.get("status", 200), headers, content, raised=raised)
    answer.cut, answer.left = entry.get("cut", False), entry.get("left")
    answer.is_file = (
        kind == "text" and answer.status == 200 and answer.media_type.endswith(("/json", "+json"))
    )
    return answer


def _encode_content(answer: Answer) -> tuple[str, Any, dict[str, bytes]]:
    content, media_type = answer.content, answer.media_type
    try:
        if answer.framing is SSE:
            slim, files = sidefiles.extract_base64(content)
            packed = stream_packer.pack(slim)
            stream.unpack(packed)  # refuses a stream that is over the limits
            return "stream", packed, files
        if media_type.endswith(("/json", "+json")) and not answer.is_file:
            slim, files = sidefiles.extract_base64(content)
            return "body", jsontext.parse(slim.decode()), files
    except (ValueError, Damage):
        pass  # kept byte for byte, below
    if not media_type.startswith(("audio/", "image/", "video/")) and b"\0" not in content:
        try:
            return "text", content.decode(), {}
        except UnicodeDecodeError:
            pass
    name = sidefiles.name_for(content)
    return "file", name, {name: content}


def _decode_content(entry: dict[str, Any], path: Path) -> tuple[str, bytes]:
    kind = "body" if "body" in entry else next(k for k in ("stream", "text", "file") if k in entry)
    with under(kind):
        if kind == "body":
            content = jsontext.render(entry[kind])
        elif kind == "stream":
            content = stream.unpack(entry[kind])
        elif kind == "text":
            content = entry[kind].encode(errors="backslashreplace")
        else:
            content = sidefiles.read(path, entry[kind])
    if "files" in entry:
        with under("files"):
            content = sidefiles.restore_base64(content, entry["files"], path)
    return kind, content
