"""The adapter itself: one request from a connection, through a tape, and back."""

import json
import threading
from collections import deque
from contextlib import closing, suppress
from dataclasses import replace
from urllib.parse import unquote, urlsplit
from weakref import WeakSet

from llmtape._adapters.server.connection import Connection, Refusal
from llmtape._adapters.server.upstreams import NETWORK_ERRORS, PROVIDERS, Upstreams, path_for
from llmtape._config.settings import default_mode
from llmtape._errors import LLMTapeError, TapeUnsupportedError
from llmtape._exchange import streams
from llmtape._exchange.exchange import Exchange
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
        self._upstreams, self._home = Upstreams(), scope.active()
        # Open elsewhere before the server began, as in a generator that nobody has finished.
        self._strangers = WeakSet(scope.all_open())
        self._strangers -= set(self._home.chain() if self._home else ())
        self.closed = threading.Event()
        self.recording: set[Exchange] = set()
        # The latest attempts that failed. A client's retry must meet a scripted error again.
        self._failures: deque[tuple[Session, bytes, Exchange]] = deque(maxlen=64)

    def answer(self, client: Connection) -> None:
        found = self._upstreams.find(client.path)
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
            if router.lets_out(session, sent.url):
                return self._pass_on(client, sent)
            if "x-goog-upload-command" in sent.headers:  # The file itself would pass the server by.
                return _refuse(client, sent, session, _UPLOAD)
            exchange = Exchange(session, sent, self._retried(session, sent))
            if answer := exchange.answer() or self._record(client, sent, exchange):
                if 300 <= answer.status < 400 and "location" in answer.headers:
                    return _refuse(client, sent, session, _REDIRECT)
                if answer.failure or answer.status >= 400:
                    self._failures.append((session, sent.content, exchange))
                self._respond(client, sent, answer, exchange)
        return None

    def _retried(self, session: Session, sent: SentRequest) -> Exchange | None:
        """OpenAI's and Anthropic's clients say when they try again."""
        is_retry = sent.headers.get("x-stainless-retry-count", "0") != "0"
        failures = reversed(self._failures.copy()) if is_retry else ()
        return next((e for *key, e in failures if key == [session, sent.content]), None)

    def _record(self, client: Connection, sent: SentRequest, exchange: Exchange) -> Answer | None:
        """None if the answer has been passed on already."""
        self.recording.add(exchange)
        try:
            return self._send_and_save(client, sent, exchange)
        finally:
            self.recording.remove(exchange)

    def _send_and_save(
        self, client: Connection, sent: SentRequest, exchange: Exchange
    ) -> Answer | None:
        try:
            with router.recording(sent.url):
                live = self._upstreams.send(sent)
            if live.head.is_passed_on:
                body = streams.LiveResponse(
                    live.head, live.chunks(), live.close, self, ConnectionError
                )
                _relay(client, live.head, exchange.tee(body))
                return None
            with closing(live):
                answer = replace(live.head, content=b"".join(live.chunks()))
        except NETWORK_ERRORS as error:
            answer = _failure(error)
        except BaseException:
            exchange.cancel()
            raise
        return exchange.save(answer) or answer

    def _pass_on(self, client: Connection, sent: SentRequest) -> None:
        if sent.lacks_key and not router.is_server(sent.url):
            return client.write_error(400, _HAS_DUMMY_KEY, sent.provider)
        was_closing, client.close_connection = client.close_connection, True
        with suppress(*NETWORK_ERRORS), router.sending(sent.url):
            with closing(self._upstreams.send(sent)) as live:
                client.write_chunks(live.head, live.chunks())
            client.close_connection = was_closing
        return None

    def _respond(
        self, client: Connection, sent: SentRequest, answer: Answer, exchange: Exchange
    ) -> None:
        if (error := answer.exception) is not None:
            message = str(error) if isinstance(error, LLMTapeError) else repr(error)
            message = redactor_for((), sent.url, sent.headers).text(message)
            client.write_error(400, message, sent.provider)
        elif answer.failure == "timeout":  # The client's own would take minutes.
            client.write_error(504, "The request timed out.", sent.provider)
        elif answer.failure:
            client.close_connection = True
        elif answer.is_played:
            try:
                client.write_chunks(answer, exchange.play(answer, ConnectionError(), self.closed))
            except (OSError, LLMTapeError):
                client.close_connection = True
        else:
            client.write(answer)


def _refuse(client: Connection, sent: SentRequest, session: Session, message: str) -> None:
    session.report(TapeUnsupportedError(message))
    client.write_error(400, message, sent.provider)


def _relay(client: Connection, head: Answer, stream: streams.SyncStream) -> None:
    try:
        client.write_chunks(head, stream)
    except (OSError, LLMTapeError):
        client.close_connection = True
    stream.finish()  # The client may have hung up, but the call is paid for.


def _outgoing(client: Connection, found: tuple[str, str] | None) -> SentRequest:
    headers, content = client.read()
    is_clean = client.path.isascii() and client.path.isprintable()
    if not (found and is_clean) or ".." in (path := unquote(urlsplit(found[1]).path)).split("/"):
        starts = ", ".join(map(path_for, PROVIDERS))
        raise Refusal(404, f"There is no such route. A path must start with one of {starts}.")
    provider, url = found
    is_form = headers.get("content-type", "").startswith("multipart/")
    is_json = "/json" in headers.get("content-type", "") and "x-goog-upload-offset" not in headers
    if (is_json and content) or (identify(client.command, path, provider) and not is_form):
        try:
            json.loads(content)
        except (ValueError, RecursionError) as error:
            raise Refusal(400, f"The body is not valid JSON: {error}.") from None
    sent = SentRequest(provider, client.command, url, path, headers, content)
    sent.sdk_version = headers.get("user-agent", "")[:60]
    sent.lacks_key = any(DUMMY_KEY in text for text in (url, *headers.values()))
    sent.key_advice = _HAS_DUMMY_KEY
    return sent


def _failure(error: Exception) -> Answer:
    cause = getattr(error, "reason", None) or error.__cause__ or error
    log.logger.warning("The server got no answer from the provider: %s", cause)
    return Answer.failed(cause, is_timeout=isinstance(cause, TimeoutError))
