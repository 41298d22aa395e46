"""The adapter itself: one request from a connection, through a tape, and back."""

import json
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import closing, suppress
from urllib.parse import unquote, urlsplit
from weakref import WeakSet

from llmtape._adapters.server.connection import Connection, Refusal
from llmtape._adapters.server.upstreams import NETWORK_ERRORS, PROVIDERS, Upstreams, path_for
from llmtape._config.settings import default_mode
from llmtape._errors import LLMTapeError, TapeUnsupportedError
from llmtape._exchange import abandoned, sending
from llmtape._exchange.exchange import Exchange
from llmtape._exchange.responses import PassedOn, Playback, TapedResponse
from llmtape._exchange.sending import Escape
from llmtape._exchange.streams import LiveResponse
from llmtape._http.messages import Answer, SentRequest
from llmtape._providers.apis import identify
from llmtape._request.redact import redactor_for
from llmtape._routing import router, untaped
from llmtape._tape import scope
from llmtape._tape.session import Session
from llmtape._util import log

# Not the placeholder, which a client under llmtape refuses to send anywhere.
DUMMY_KEY = "llmtape-dummy-key-for-replay"
_HAS_DUMMY_KEY = (
    "The API key is missing: this client has the dummy key that the server gives out in replay. "
    "Nothing was sent. Set the mode before the server starts, as with "
    "`pytest --llm-record=record-missing` or LLMTAPE_MODE, and give the client a real key."
)
_NO_TAPE = (
    "No tape is open, so this request was refused. Send it inside `with llmtape.tape():`, or from "
    "a test that has @pytest.mark.llm_record or a mock. Tapes that are open side by side need a "
    "server each, started inside the tape."
)
_IN_PYTHON = "Make this call from Python, inside a tape or under llmtape run --tape."
_UPLOAD = f"The server can't tape Gemini's file uploads. {_IN_PYTHON}"
_REDIRECT = f"The provider answered with a redirect, which the server can't tape. {_IN_PYTHON}"


class Answering:
    def __init__(self) -> None:
        self.upstreams, self._home = Upstreams(), scope.active()
        # Open elsewhere before the server began, as in a generator that nobody has finished.
        self._strangers = WeakSet(scope.all_open())
        self._strangers -= set(self._home.chain() if self._home else ())
        self.closed = threading.Event()
        self._under_way: set[Exchange] = set()
        # The latest attempts that failed. A client's retry must meet a scripted error again.
        self._failures: deque[tuple[Session, bytes, Exchange]] = deque(maxlen=64)

    @property
    def is_recording(self) -> bool:
        return any(exchange.recording for exchange in list(self._under_way))

    def answer(self, client: Connection) -> None:
        found = self.upstreams.find(client.path)
        try:
            sent = _outgoing(client, found)
        except Refusal as refusal:
            return client.refuse(refusal, found[0] if found else None)
        session = scope.innermost_open(self._home, self._strangers)
        if session is None and default_mode() != "off":
            log.warn_once(_NO_TAPE, "%s", _NO_TAPE)
            return client.write_error(400, _NO_TAPE, sent.provider)
        if session is None or not session.intercepts:
            untaped.count_if_asked()
            return self._pass_on(client, sent)
        if sent.headers.get("upgrade", "").lower() == "websocket":
            return _refuse(client, sent, session, "A WebSocket session can't be taped.")
        with scope.InTape(session):
            if router.lets_out(session, sent.provider, sent.method, sent.url):
                return self._pass_on(client, sent)
            if "x-goog-upload-command" in sent.headers:  # The file itself would pass the server by.
                return _refuse(client, sent, session, _UPLOAD)
            exchange = Exchange(session, sent, self._retried(session, sent))
            self._under_way.add(exchange)
            try:
                self._through_tape(client, session, sent, exchange)
            finally:
                self._under_way.remove(exchange)
        return None

    def _retried(self, session: Session, sent: SentRequest) -> Exchange | None:
        """OpenAI's and Anthropic's clients say when they try again."""
        is_retry = sent.headers.get("x-stainless-retry-count", "0") != "0"
        failures = reversed(self._failures.copy()) if is_retry else ()
        return next((e for *key, e in failures if key == [session, sent.content]), None)

    def _through_tape(
        self, client: Connection, session: Session, sent: SentRequest, exchange: Exchange
    ) -> None:
        def send() -> LiveResponse:
            with router.recording(sent.url):
                return self.upstreams.send(sent)

        try:
            with abandoned.when(client.is_late):
                taped = sending.run(exchange, send, NETWORK_ERRORS)
        except Escape as escape:
            error = escape.error
            message = str(error) if isinstance(error, LLMTapeError) else repr(error)
            message = redactor_for((), sent.url, sent.headers).text(message)
            return client.write_error(400, message, sent.provider)
        except NETWORK_ERRORS.caught as error:
            self._failures.append((session, sent.content, exchange))
            if exchange.recording:
                log.logger.warning("The server got no answer from the provider: %s", error)
            if Answer.failed(error).failure == "timeout":  # The client's own would take minutes.
                return client.write_error(504, "The request timed out.", sent.provider)
            client.close_connection = True
            return None
        if 300 <= taped.head.status < 400 and "location" in taped.head.headers:
            return _refuse(client, sent, session, _REDIRECT)
        if taped.head.status >= 400:
            self._failures.append((session, sent.content, exchange))
        return self._write(client, taped)

    def _write(self, client: Connection, taped: TapedResponse) -> None:
        if taped.is_at_hand:
            return client.write(taped.head)
        if isinstance(taped, Playback):
            taped.closed = self.closed  # A feed that waits for more ends with the server.
        _write_chunks(client, taped.head, taped)
        if isinstance(taped, PassedOn):
            taped.close()  # The client may have hung up, but the call is paid for.
        return None

    def _pass_on(self, client: Connection, sent: SentRequest) -> None:
        if sent.lacks_key and not router.is_server(sent.url):
            return client.write_error(400, _HAS_DUMMY_KEY, sent.provider)
        try:
            with router.sending(sent.url), closing(self.upstreams.send(sent)) as live:
                _write_chunks(client, live.head, live.chunks)
        except NETWORK_ERRORS.caught:
            client.close_connection = True
        return None


def _refuse(client: Connection, sent: SentRequest, session: Session, message: str) -> None:
    session.report(TapeUnsupportedError(message))
    client.write_error(400, message, sent.provider)


def _write_chunks(client: Connection, head: Answer, chunks: Iterable[bytes]) -> None:
    was_closing, client.close_connection = client.close_connection, True
    with suppress(LLMTapeError, *NETWORK_ERRORS.caught):
        client.write_chunks(head, chunks)
        client.close_connection = was_closing


def _outgoing(client: Connection, found: tuple[str, str] | None) -> SentRequest:
    headers, content = client.read()
    is_clean = client.path.isascii() and client.path.isprintable()
    if not (found and is_clean) or ".." in (path := unquote(urlsplit(found[1]).path)).split("/"):
        starts = ", ".join(map(path_for, PROVIDERS))
        raise Refusal(404, f"There is no such route. A path must start with one of {starts}.")
    provider, url = found
    sent = SentRequest(provider, client.command, url, path, headers, content)
    is_form = headers.get("content-type", "").startswith("multipart/")
    is_json = "/json" in headers.get("content-type", "") and "x-goog-upload-offset" not in headers
    if (is_json and content) or (identify(client.command, path, provider) and not is_form):
        try:
            json.loads(sent.content)
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f"The body is not valid JSON: {error}.") from None
    sent.sdk_version = headers.get("user-agent", "")[:60]
    sent.lacks_key = any(DUMMY_KEY in text for text in (url, *headers.values()))
    sent.key_advice = _HAS_DUMMY_KEY
    return sent
