"""Reading the cassettes of vcrpy, cassetter and pytest-mockllm."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from llmtape._cassette.format_error import MAX_BYTES, TOO_LARGE, FormatError
from llmtape._cassette.yaml import reader
from llmtape._config.endpoints import address_of
from llmtape._errors import CassetteError
from llmtape._http.compression import unpacked
from llmtape._http.messages import Answer, SentRequest

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".gz")
_UPLOAD_COMMAND = "x-goog-upload-command"
_Message = dict[str, Any]


class ForeignCall(NamedTuple):
    sent: SentRequest  # its provider is not known yet
    answer: Answer  # its content may be compressed still
    recorded_at: datetime | None


def files_at(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file once, and those in each folder."""
    seen = set()
    for path in paths:
        inside = (file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES)
        for file in sorted(inside) if path.is_dir() else [path]:
            if file.resolve() not in seen:
                seen.add(file.resolve())
                yield file


def _load(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise FormatError(f"the file {TOO_LARGE}")
        if (data := path.read_bytes()).startswith(b"\x1f\x8b"):
            data = unpacked(data, "gzip")
        data = re.sub(rb"\r\n?", b"\n", data.removeprefix(b"\xef\xbb\xbf"))
        if path.suffix.lower() == ".toml":
            return tomllib.loads(data.decode())
        if path.name.lower().endswith((".json", ".json.gz")):
            return json.loads(data)
        return reader.load_foreign(data)
    except FormatError as damage:
        raise damage.error(path) from None
    except (OSError, ValueError, RecursionError) as error:
        raise CassetteError(f"{path}: {error}") from None


def read_calls(path: Path) -> list[ForeignCall]:
    document = _load(path)
    interactions = document.get("interactions") if isinstance(document, dict) else None
    if not isinstance(interactions, list):
        raise CassetteError(
            f"{path} is no cassette of vcrpy, cassetter or pytest-mockllm: it has no list of "
            "`interactions`."
        )
    calls = []
    for number, interaction in enumerate(interactions, 1):
        try:
            calls.append(_foreign_call(interaction))
        except KeyError as error:
            raise CassetteError(f"{path}: interaction {number} has no {error}.") from None
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise CassetteError(f"{path}: interaction {number} is damaged: {error}.") from None
    _add_upload_digests(calls)
    return calls


def _add_upload_digests(calls: list[ForeignCall]) -> None:
    """A tape counts a Gemini upload's file in the request that starts it."""
    for at, (sent, answer, _) in enumerate(calls):
        if sent.headers.get(_UPLOAD_COMMAND) != "start":
            continue
        # The SDK may put its own host in the place of the one that it was given.
        target = urlsplit(answer.headers.get("x-goog-upload-url", ""))
        parts = {
            part.headers["x-goog-upload-offset"]: part.content  # A part may be sent twice.
            for part, _, _ in calls[at:]
            if "x-goog-upload-offset" in part.headers
            and (part.path, urlsplit(part.url).query) == (target.path, target.query)
        }
        if parts:
            digest = sha256(b"".join(parts.values())).hexdigest()
            sent.headers[_UPLOAD_COMMAND] = f"start sha256:{digest}"


def decompressed(answer: Answer) -> Answer:
    """Raises ValueError. Recorders often keep the header of a body that they have unpacked."""
    content, encoding = answer.content, answer.headers.get("content-encoding", "identity").lower()
    if encoding == "identity" or content.decode(errors="ignore").encode() == content:
        return answer
    return Answer(answer.status, answer.headers, unpacked(content, encoding), reason=answer.reason)


def _foreign_call(interaction: _Message) -> ForeignCall:
    request, response = interaction["request"], interaction["response"]
    if "url" in request:
        url, sent, received = request["url"], _json(request["body"]), _mockllm_body(response)
    elif isinstance(response.get("status"), int | str):
        url, sent, received = request["uri"], _cassetter_body(request), _cassetter_body(response)
    else:
        url, sent = request["uri"], _vcrpy_body(request["body"])
        # Before version 6, vcrpy had a second layout for httpx.
        body = {"string": response["content"]} if "status_code" in response else response["body"]
        received = b"" if body == {} else _vcrpy_body(body["string"])  # as for aiohttp's redirects
    status = response["status_code"] if "status_code" in response else response["status"]
    headers = _headers(response)
    answer = Answer(int(status["code"] if isinstance(status, dict) else status), headers, received)
    if isinstance(status, dict) and isinstance(status.get("message"), str):
        answer.reason = status["message"] or None
    for key in "method", "url" if "url" in request else "uri":
        if not isinstance(request[key], str):
            raise ValueError(f"`{key}` must be text")
    address_of(url.strip())  # refuses a port that is no number
    path = urlsplit(url.strip()).path
    outgoing = SentRequest(
        "", request["method"].upper(), url.strip(), path, _headers(request), sent
    )
    return ForeignCall(outgoing, answer, _time(interaction, headers))


def _mockllm_body(response: _Message) -> bytes:
    return _json(response["body"]) if response["encoding"] == "json" else _text(response["body"])


def _cassetter_body(message: _Message) -> bytes:
    if "body_type" in message:  # TOML, where JSON is held as text
        kind, content = message["body_type"], message.get("body_content")
    else:
        kind, content = message["body"]["type"], message["body"].get("content")
        if kind == "json":
            return _json(content)
    return bytes.fromhex(content or "") if kind == "binary" else _text(content)


def _vcrpy_body(body: Any) -> bytes:
    if isinstance(body, dict) and body.keys() == {"state"}:  # a BytesIO
        body = body["state"][0]
    if isinstance(body, bytes):
        return body
    # With aiohttp, what was passed as `json=` is stored as it was.
    return _json(body) if isinstance(body, dict | list) else _text(body)


def _json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def _text(text: str | None) -> bytes:
    return (text or "").encode(errors="backslashreplace")


def _headers(message: _Message) -> dict[str, str]:
    if (pairs := message.get("headers")) and isinstance(pairs, list):
        raise ValueError("its headers are a list, as for tornado's client, which can't be taped")
    return {
        name.lower(): ", ".join(map(_header, value if isinstance(value, list) else [value]))
        for name, value in (message.get("headers") or {}).items()
    }


def _header(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _time(interaction: _Message, headers: dict[str, str]) -> datetime | None:
    try:
        if "timestamp" in interaction:
            return datetime.fromtimestamp(interaction["timestamp"], timezone.utc)
        if "recorded_at" in interaction:
            time = datetime.fromisoformat(interaction["recorded_at"].replace("Z", "+00:00"))
        else:
            time = parsedate_to_datetime(headers["date"])
    except (KeyError, ValueError, OverflowError):
        return None
    return time.replace(tzinfo=time.tzinfo or timezone.utc)
