"""Turning the cassettes of vcrpy, cassetter and pytest-mockllm into one tape's."""

import base64
import json
import os
import re
import sys
import zlib
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from email.utils import parsedate_to_datetime
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from llmtape._cassette import yaml_reader
from llmtape._cassette.damage import MAX_BYTES, TOO_LARGE, Damage
from llmtape._cassette.editing import Draft, NewAnswer, editing
from llmtape._cassette.shelf import Query, Shelf
from llmtape._errors import CassetteError
from llmtape._http.messages import Answer, Outgoing
from llmtape._request import credentials
from llmtape._request.normalize import normalize
from llmtape._request.redact import REDACTED, Redactor
from llmtape._request.request import canonical
from llmtape._request.rules import Rules
from llmtape._tape.endpoints import address_of
from llmtape._tape.parts import Parts
from llmtape._tape.settings import Settings
from llmtape._upkeep.catalog import Progress
from llmtape._wire.apis import identify
from llmtape._wire.errors import error_in

_SDKS = {"openai": "OpenAI", "anthropic": "Anthropic", "gemini": "google-genai-sdk"}
_SIGNING_IN = re.compile(r"oauth|/token/?$")
_MOCKLLM_KEY = re.compile(rb"\[REDACTED_[A-Z]+_KEY\]")
_BLANKED = ("[FILTERED]", "Bearer [REDACTED]")
_TURNS_REMEMBERED = 128
_KEY_VARIABLE = re.compile(
    r"((AZURE_)?OPENAI|ANTHROPIC|GEMINI|GOOGLE|CO|COHERE|VOYAGE|OLLAMA)_API_KEY"
    r"|AWS_(BEARER_TOKEN_BEDROCK|SESSION_TOKEN)"
)
_SUFFIXES = (".yaml", ".yml", ".json", ".toml")
_BINARY = "_base64"
# Our reader takes no tags, so vcrpy's one tag becomes an ending of its key.
_BINARY_TAG = re.compile(rb"(?m)^([ -]*(?:string|body|content)): +!!binary(?=\s)")
# boto3's headers are bytes, which vcrpy tags too.
_BINARY_ITEM = re.compile(rb"(?m)^( *)- !!binary \|\n((?:\1 +[\w+/=]+\n)+)")
_Message = dict[str, Any]
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class ForeignCall(NamedTuple):
    sent: Outgoing  # its provider is not known yet
    answer: Answer  # its content may be compressed still
    recorded_at: datetime | None


class _Call(NamedTuple):
    query: Query
    answer: NewAnswer


class Import:
    """Every file is read before anything is written, and no cassette is replaced."""

    def __init__(self, shelf: Shelf, settings: Settings) -> None:
        self._shelf, self._settings = shelf, settings
        # A recorder that drops the key's header leaves the key wherever a body repeats it.
        self._own_keys = [key for name, key in os.environ.items() if _KEY_VARIABLE.fullmatch(name)]
        self.calls: dict[Path, list[_Call]] = {}  # by the cassette that they go into
        self.skipped: Counter[str] = Counter()
        self.warnings: list[str] = []

    def read(self, path: Path) -> None:
        for number, foreign in enumerate(_read_calls(path), 1):
            try:
                call = self._converted(foreign)
            except ValueError as error:
                raise CassetteError(f"{path}: interaction {number}: {error}.") from None
            if isinstance(call, str):
                self.skipped[call] += 1
                continue
            self.calls.setdefault(self._shelf.path(call.query.fingerprint), []).append(call)
            if any(mark in canonical([call.query.request.body]) for mark in _BLANKED):
                self.warnings.append(
                    f"{path}: interaction {number} had a part of its request blanked out. "
                    "It will match only if `redact` or `ignore` names that field."
                )

    def write(self, progress: Progress = iter) -> None:
        # cassetter sorts its file, so a conversation may be out of order.
        paths = sorted(
            self.calls, key=lambda path: self._place_in_conversation(self.calls[path][0])
        )
        earlier: deque[Query] = deque(maxlen=_TURNS_REMEMBERED)
        for path in progress(paths):
            for query, answer in self.calls[path]:
                with editing(self._shelf) as editor:
                    draft = Draft(editor, query, None, mend=False)
                    draft.save(answer, len(draft.entries), len(draft.entries), earlier)
            earlier.appendleft(query)

    @staticmethod
    def _place_in_conversation(call: _Call) -> tuple[str, int]:
        parts = Parts.of(call.query.request)
        opening = [value[:1] for value in parts.said.values() if isinstance(value, list)]
        return canonical(opening), parts.turns

    def _converted(self, foreign: ForeignCall) -> _Call | str:
        """The call, or why it is left out."""
        sent, package = foreign.sent, _package_of(foreign.sent)
        api = identify(sent.method, sent.path, package)
        sent.provider = package or (api.provider if api else _provider_by_agent(sent))
        if not sent.provider:
            return "not an LLM call"
        answer = _decompressed(foreign.answer)
        error = error_in(answer, api is not None)
        if error and error.is_temporary and not self._settings.record_errors:
            return "a passing error, such as a rate limit"
        secrets = [
            *credentials.sent_in(sent.url, credentials.headers_with_any(sent.headers)),
            *self._own_keys,
        ]
        sent.content, settings = _MOCKLLM_KEY.sub(REDACTED.encode(), sent.content), self._settings
        request, redactor = normalize(sent, Redactor(settings.redact, secrets), settings.match)
        forms = [query := Query(request, Rules())]
        if not settings.match:
            forms.append(Query(normalize(sent, Redactor(settings.redact, secrets, 2))[0], Rules()))
        if self._shelf.path(query.fingerprint).exists() or any(map(self._shelf.find, forms)):
            return "the tape has that request already"
        answer, kept = redactor.answer(answer), settings.keep_headers
        return _Call(query, NewAnswer.of(sent, answer, "", kept, foreign.recorded_at))


def files_at(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file once, and those in each folder."""
    seen = set()
    for path in paths:
        inside = (file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES)
        for file in sorted(inside) if path.is_dir() else [path]:
            if file.resolve() not in seen:
                seen.add(file.resolve())
                yield file


def _package_of(sent: Outgoing) -> str | None:
    """By the host as well as the agent, since boto3 also calls S3, and these paths are common."""
    agent, owner = sent.headers.get("user-agent", ""), address_of(sent.url).provider
    if owner == "bedrock":
        return owner if "botocore" in agent.lower() else None
    if agent.startswith("ollama-python") or (owner == "ollama" and sent.path.startswith("/api/")):
        return "ollama"
    return owner if owner in ("cohere", "voyage") and "OpenAI" not in agent else None


def _provider_by_agent(sent: Outgoing) -> str:
    """For an SDK's other routes, such as images and files."""
    agent = "" if _SIGNING_IN.search(sent.path) else sent.headers.get("user-agent", "")
    return next((provider for provider, name in _SDKS.items() if name in agent), "")


if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def _load(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Damage(f"the file {TOO_LARGE}")
        data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        data = re.sub(rb"\r\n?", b"\n", data)
        if path.suffix.lower() == ".toml":
            return tomllib.loads(data.decode())
        if path.suffix.lower() == ".json":
            return json.loads(data)
        data = _BINARY_ITEM.sub(_as_text_item, data)
        return yaml_reader.load_general(_BINARY_TAG.sub(rb"\1%b:" % _BINARY.encode(), data))
    except Damage as damage:
        raise damage.error(path) from None
    except (OSError, ValueError, RecursionError) as error:
        raise CassetteError(f"{path}: {error}") from None


def _as_text_item(item: re.Match[bytes]) -> bytes:
    """On as many lines, so that an error names the right one."""
    text = json.dumps(base64.b64decode(item[2]).decode("latin-1"))
    return b"%b- %b%b" % (item[1], text.encode(), b"\n" * item[0].count(b"\n"))


def _read_calls(path: Path) -> list[ForeignCall]:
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
        except (AttributeError, TypeError, ValueError) as error:
            raise CassetteError(f"{path}: interaction {number} is damaged: {error}.") from None
    return calls


def _decompressed(answer: Answer) -> Answer:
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


def _foreign_call(interaction: _Message) -> ForeignCall:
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
    path = urlsplit(url.strip()).path
    outgoing = Outgoing("", request["method"].upper(), url.strip(), path, _headers(request), sent)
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


def _vcrpy_body(holder: _Message, key: str) -> bytes:
    if key + _BINARY in holder:
        return base64.b64decode(holder[key + _BINARY])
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
