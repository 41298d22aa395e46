"""Turning another recorder's calls into a tape's cassettes."""

import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from llmtape._cassette.folder.catalog import Progress
from llmtape._cassette.folder.editing import CassetteUpdate, NewAnswer, editing
from llmtape._cassette.folder.names import safe_name
from llmtape._cassette.folder.tape_files import MatchKey, TapeFiles
from llmtape._commands.other_recorders import ForeignCall, decompressed, read_calls
from llmtape._compare.split_request import said_in, turns_in
from llmtape._config.endpoints import address_of
from llmtape._config.settings import Settings
from llmtape._errors import CassetteError
from llmtape._http.messages import SentRequest
from llmtape._providers.apis import identify
from llmtape._providers.errors import error_in
from llmtape._request.normalize import normalize
from llmtape._request.redact import REDACTED, Secrets
from llmtape._request.request import canonical
from llmtape._request.rules import Rules
from llmtape._routing import model_calls
from llmtape._tape.session_cassettes import TURNS_REMEMBERED, named_files

_SDKS = {"openai": "OpenAI", "anthropic": "Anthropic", "gemini": "google-genai-sdk"}
_OTHER_ROUTE = re.compile(r"/v1\w*/(?:models|files|batches|uploads)\b")
_MOCKLLM_KEY = re.compile(rb"\[REDACTED_[A-Z]+_KEY\]")
_BLANKED = ("[FILTERED]", "Bearer [REDACTED]")
_PARAMETRIZED_TEST = re.compile(r"(?P<module>[^/\[]+)/(?P<test>[^/\[]+\[.*\])", re.DOTALL)


class NewCall(NamedTuple):
    """Normalized and redacted, and not yet in a cassette."""

    key: MatchKey
    answer: NewAnswer

    @classmethod
    def of(
        cls, foreign: ForeignCall, provider: str, settings: Settings, secrets: Secrets
    ) -> "NewCall":
        """Raises ValueError if the answer can't be unpacked."""
        sent = _as_sent(foreign, provider)
        redactor = secrets.redactor(settings.redact, sent)
        request, redactor = normalize(sent, redactor, settings.match)
        redactor, given = redactor.answering(request.body), decompressed(foreign.answer)
        secrets.add(redactor.lasting | redactor.secrets_of(given))
        answer, kept = redactor.answer(given), settings.keep_headers
        return cls(
            MatchKey(request, Rules(), redactor),
            NewAnswer.of(sent, answer, "", kept, foreign.recorded_at),
        )


class _Read(NamedTuple):
    file: Path
    call: NewCall
    is_temporary_error: bool


class Import:
    """Every file is read before anything is written, and no cassette is replaced."""

    def __init__(self, files: TapeFiles, settings: Settings, sources: Iterable[Path]) -> None:
        self._files, self._settings = files, settings
        self.skipped: Counter[str] = Counter()
        self.warnings: list[str] = []
        self._read: dict[str, list[_Read]] = defaultdict(list)  # by fingerprint
        for file in sources:
            secrets = Secrets()  # A file holds the calls of one test.
            for number, foreign in enumerate(read_calls(file), 1):
                self._take(foreign, file, number, secrets)
        self.calls = [call for same in self._read.values() for call in self._kept(same)]
        self.cassettes = list(map(files.path, self._read))

    def _take(self, foreign: ForeignCall, file: Path, number: int, secrets: Secrets) -> None:
        if not (provider := provider_of(foreign.sent, self._settings)):
            self.skipped["not an LLM call"] += 1
            return
        try:
            call = NewCall.of(foreign, provider, self._settings, secrets)
        except ValueError as error:
            raise CassetteError(f"{file}: interaction {number}: {error}.") from None
        if self._files.path(call.key.fingerprint).exists() or self._files.find(call.key):
            self.skipped["the tape has that request already"] += 1
            return
        api = identify(foreign.sent.method, foreign.sent.path, provider)
        failure = error_in(call.answer.answer, api)
        read = _Read(file, call, bool(failure and failure.is_temporary))
        self._read[call.key.fingerprint].append(read)
        if any(mark in canonical([call.key.request.body]) for mark in _BLANKED):
            self.warnings.append(
                f"{file}: interaction {number} had a part of its request blanked out. "
                "It will match only if `redact` or `ignore` names that field."
            )

    def _kept(self, same: list[_Read]) -> list[NewCall]:
        """Of one request's calls. An error that no better answer follows is what a test expects."""
        first_answers = {read.file: read.call.answer.answer for read in reversed(same)}
        if len({(answer.status, answer.content) for answer in first_answers.values()}) > 1:
            files = ", ".join(map(str, dict.fromkeys(read.file for read in same)))
            self.warnings.append(
                f"These files have different answers to the same request: {files}. In one tape, "
                "each test gets the first. To keep them apart, use `llmtape migrate`, or import "
                "each file under its own name."
            )
        kept = [read for read in same if not read.is_temporary_error]
        if not kept or len(kept) == len(same) or self._settings.record_errors:
            return [read.call for read in same]
        self.skipped["a passing error, such as a rate limit"] += len(same) - len(kept)
        return [read.call for read in kept]


def files_named(name: str, folder: Path, root: Path) -> TapeFiles:
    """A slash divides folders, except in the parameters of a test, as in `test_a[org/model]`."""
    found = _PARAMETRIZED_TEST.fullmatch(name)
    if found and os.path.isfile(root / f"{found['module'].replace('.', '/')}.py"):
        module = safe_name(found["module"], case_matters=False)
        return TapeFiles(folder / module, safe_name(found["test"]))
    return named_files(folder, name)


def write(files: TapeFiles, calls: Iterable[NewCall], progress: Progress = iter) -> None:
    """Identical requests keep the order of their answers."""
    by_path: dict[Path, list[NewCall]] = defaultdict(list)
    for call in calls:
        by_path[files.path(call.key.fingerprint)].append(call)
    # cassetter sorts its file, so a conversation may be out of order.
    paths = sorted(by_path, key=lambda path: _place_in_conversation(by_path[path][0]))
    earlier: deque[MatchKey] = deque(maxlen=TURNS_REMEMBERED)
    for path in progress(paths):
        for key, answer in by_path[path]:
            with editing(files) as editor:
                draft = CassetteUpdate(editor, key, None, mend=False)
                draft.save(answer, len(draft.entries), len(draft.entries), earlier)
        earlier.appendleft(key)


def _place_in_conversation(call: NewCall) -> tuple[str, int]:
    said = said_in(call.key.request)
    opening = [value[:1] for value in said.values() if isinstance(value, list)]
    return canonical(opening), turns_in(call.key.request)


def _as_sent(foreign: ForeignCall, provider: str) -> SentRequest:
    content = _MOCKLLM_KEY.sub(REDACTED.encode(), foreign.sent.content)
    return replace(foreign.sent, provider=provider, content=content)


def provider_of(sent: SentRequest, settings: Settings) -> str | None:
    """None if it is no LLM call, and `endpoints` does not list it either."""
    address, package = address_of(sent.url), _package_of(sent)
    provider = model_calls.provider_of(sent.method, address, settings.endpoints, package)
    return provider or (None if model_calls.SIGNING_IN.search(sent.path) else _sdk_of(sent))


def sender_of(sent: SentRequest) -> str | None:
    """The provider whose package sent it, if one did."""
    return _package_of(sent) or _sdk_of(sent)


def _package_of(sent: SentRequest) -> str | None:
    """By the host as well as the agent, since boto3 also calls S3, and these paths are common."""
    agent, owner = sent.headers.get("user-agent", ""), address_of(sent.url).provider
    if owner == "bedrock":
        return None if any(name in agent for name in _SDKS.values()) else owner
    if agent.startswith("ollama-python") or (owner == "ollama" and sent.path.startswith("/api/")):
        return "ollama"
    return owner if owner in ("cohere", "voyage") and "OpenAI" not in agent else None


def _sdk_of(sent: SentRequest) -> str | None:
    """For an SDK's other routes, such as images and files. A filter may have dropped the agent."""
    headers = sent.headers
    names = headers.get("user-agent", "") + headers.get("x-goog-api-client", "")
    if provider := next((provider for provider, name in _SDKS.items() if name in names), None):
        return provider
    if "anthropic-version" in headers:
        return "anthropic"
    is_likely = "user-agent" not in headers and _OTHER_ROUTE.search(sent.path)
    return (address_of(sent.url).provider or "openai") if is_likely else None
