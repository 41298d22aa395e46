"""The HTTP exchanges in a cassette of vcrpy, cassetter or pytest-mockllm."""

import base64
import json
import zlib
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from llmtape._cassette.faults import MAX_BYTES, TOO_LARGE
from llmtape._errors import CassetteError
from llmtape._http.messages import Answer
from llmtape._upkeep.importing import files
from llmtape._upkeep.importing.files import BINARY

_Message = dict[str, Any]
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Exchange(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    content: bytes
    answer: Answer  # its content may be compressed still
    recorded_at: datetime | None


def read(path: Path) -> list[Exchange]:
    document = files.load(path)
    interactions = document.get("interactions") if isinstance(document, dict) else None
    if not isinstance(interactions, list):
        raise CassetteError(
            f"{path} is no cassette of vcrpy, cassetter or pytest-mockllm: it has no list of "
            "`interactions`."
        )
    exchanges = []
    for number, interaction in enumerate(interactions, 1):
        try:
            exchanges.append(_exchange(interaction))
        except KeyError as error:
            raise CassetteError(f"{path}: interaction {number} has no {error}.") from None
        except (AttributeError, TypeError, ValueError) as error:
            raise CassetteError(f"{path}: interaction {number} is damaged: {error}.") from None
    return exchanges


def decompressed(answer: Answer) -> Answer:
    """Raises ValueError. Recorders often keep the header of a body that they have unpacked."""
    content, encoding = answer.content, answer.headers.get("content-encoding", "identity").lower()
    if encoding == "identity" or content.decode(errors="ignore").encode() == content:
        return answer
    try:
        if encoding in ("gzip", "deflate"):
            unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
            content = unpacker.decompress(content, MAX_BYTES)
            if not unpacker.eof:
                raise ValueError(f"it is cut short, or {TOO_LARGE}")
        elif encoding == "br":
            content = import_module("brotli").decompress(content)
        elif encoding == "zstd":
            content = import_module("zstandard").decompress(content, MAX_BYTES)
        else:
            raise ValueError("that encoding is unknown")
    except Exception as error:  # each library has a class of its own
        raise ValueError(f"can't unpack its {encoding} body: {error}") from None
    return Answer(answer.status, answer.headers, content)


def _exchange(interaction: _Message) -> Exchange:
    request, response = interaction["request"], interaction["response"]
    if "url" in request:
        url, sent, received = request["url"], _json(request["body"]), _mockllm_body(response)
    elif isinstance(response.get("status"), int | str):
        url, sent, received = request["uri"], _cassetter_body(request), _cassetter_body(response)
    else:
        url, sent = request["uri"], _vcrpy_body(request, "body")
        # Before version 6, vcrpy had a second layout for httpx.
        is_older = "status_code" in response
        received = _vcrpy_body(*(response, "content") if is_older else (response["body"], "string"))
    status = response["status_code"] if "status_code" in response else response["status"]
    headers = _headers(response)
    answer = Answer(int(status["code"] if isinstance(status, dict) else status), headers, received)
    for key in "method", "url" if "url" in request else "uri":
        if not isinstance(request[key], str):
            raise ValueError(f"`{key}` must be text")
    method = request["method"].upper()
    return Exchange(
        method, url.strip(), _headers(request), sent, answer, _time(interaction, headers)
    )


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


def _vcrpy_body(holder: _Message, key: str) -> bytes:
    if key + BINARY in holder:
        return base64.b64decode(holder[key + BINARY])
    # With aiohttp, what was passed as `json=` is stored as it was.
    return _json(holder[key]) if isinstance(holder[key], dict | list) else _text(holder[key])


def _json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def _text(text: str | None) -> bytes:
    return (text or "").encode(errors="backslashreplace")


def _headers(message: _Message) -> dict[str, str]:
    return {
        name.lower(): ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in (message.get("headers") or {}).items()
    }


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
