"""Filing the LLM calls of other recorders' cassettes under one tape."""

import os
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from llmtape._cassette.filing import editing
from llmtape._cassette.saving import Draft, NewAnswer
from llmtape._cassette.shelf import Query, Shelf
from llmtape._errors import CassetteError
from llmtape._request.normalize import api_version, normalize
from llmtape._request.redact import REDACTED, Redactor, credentials
from llmtape._request.request import canonical
from llmtape._request.rules import Rules
from llmtape._tape.settings import Settings
from llmtape._upkeep.accept.parts import Parts
from llmtape._upkeep.catalog import Progress
from llmtape._upkeep.importing import files, formats
from llmtape._upkeep.importing.formats import Exchange
from llmtape._wire.apis import identify
from llmtape._wire.errors import error_in

_SDKS = {"openai": "OpenAI", "anthropic": "Anthropic", "gemini": "google-genai-sdk"}
_SIGNING_IN = re.compile(r"oauth|/token/?$")
_MOCKLLM_KEY = re.compile(rb"\[REDACTED_[A-Z]+_KEY\]")
_BLANKED = ("[FILTERED]", "Bearer [REDACTED]")
_TURNS_REMEMBERED = 128
_KEY_VARIABLE = re.compile(r"((AZURE_)?OPENAI|ANTHROPIC|GEMINI|GOOGLE)_API_KEY")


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
        for number, exchange in enumerate(formats.read(path), 1):
            try:
                call = self._call(exchange)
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

    def _call(self, exchange: Exchange) -> _Call | str:
        """The call, or why it is left out."""
        method, url, headers, content, answer, recorded_at = exchange
        provider = _provider(exchange)
        if provider is None:
            return "not an LLM call"
        answer = formats.decompressed(answer)
        error = error_in(answer, identify(method, urlsplit(url).path) is not None)
        if error and error.is_temporary and not self._settings.record_errors:
            return "a passing error, such as a rate limit"
        redactor = Redactor(self._settings.redact, [*credentials(url, headers), *self._own_keys])
        content = _MOCKLLM_KEY.sub(REDACTED.encode(), content)
        query = Query(normalize(method, url, headers, content, redactor), Rules())
        if self._shelf.path(query.fingerprint).exists() or self._shelf.find(query):
            return "the tape has that request already"
        metadata = {
            "recorded_at": recorded_at and recorded_at.isoformat(timespec="seconds"),
            "api_version": api_version(url, headers, content),
        }
        known = {key: value for key, value in metadata.items() if value}
        return _Call(query, NewAnswer(redactor.answer(answer), known, provider, ""))


def files_at(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file once, and those in each folder."""
    seen = set()
    for path in paths:
        inside = (file for file in path.rglob("*") if file.suffix.lower() in files.SUFFIXES)
        for file in sorted(inside) if path.is_dir() else [path]:
            if file.resolve() not in seen:
                seen.add(file.resolve())
                yield file


def _provider(exchange: Exchange) -> str | None:
    """An SDK's other routes, such as images and files, are known by its user agent."""
    path = urlsplit(exchange.url).path
    if api := identify(exchange.method, path):
        return api.provider
    if _SIGNING_IN.search(path):
        return None
    agent = exchange.headers.get("user-agent", "")
    return next((provider for provider, name in _SDKS.items() if name in agent), None)
