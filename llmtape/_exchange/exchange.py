"""One request's way through a tape.

The caller asks for `answer`. If that is None, the call goes out, and ends in `save` or `cancel`.
For HTTP, `sending.py` takes these steps.
"""

import threading
import time
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from pathlib import Path

from llmtape._errors import CassetteError, CassetteNotFoundError, LLMTapeError
from llmtape._exchange import streams
from llmtape._exchange.recording import LiveCall, Recording
from llmtape._exchange.sources import Busy, Sources
from llmtape._http.messages import Answer, SentRequest
from llmtape._request.redact import Secrets
from llmtape._run.shell_hints import rerun_command
from llmtape._tape.session import Session
from llmtape._util import event_loops

_POLL = 0.01  # seconds between looks at another recorder's progress


class Exchange:
    def __init__(
        self, session: Session, sent: SentRequest, retried: "Exchange | None" = None
    ) -> None:
        """`retried` is the attempt before, if the client's own retry loop sends this one."""
        self._session, self._sent = session, sent
        self._sources: Sources = Sources(session, sent, retried._sources if retried else None)
        self.recording: LiveCall | None = None  # if the request goes out live

    @property
    def cassette(self) -> Path | None:
        """The one that answers, or that will be written."""
        return self._sources.cassette

    @property
    def sent(self) -> SentRequest:
        return self._sent

    @property
    def patience(self) -> float:
        return self._sent.patience

    @property
    def is_retry_futile(self) -> bool:
        """Whether a retry would only meet the same scripted error."""
        return self._sources.error_for_retries is not None

    def answer(self, *, waits_for_delay: bool = True) -> Answer | None:
        """An error of ours, or of a user's rule or reply, comes as the answer's `exception`."""
        try:
            while isinstance(decision := self._sources.decide(), Busy):
                if decision.lock and decision.lock.thread == threading.get_ident():
                    # Only this thread can finish its streams, or run a call on its event loop.
                    streams.finish_all(lambda stream: stream.thread == threading.get_ident())
                    if decision.lock.is_held:
                        self._sources.wait_until = 0
                streams.finish_all(lambda stream: stream.is_idle)
                time.sleep(_POLL)
            if isinstance(decision, LiveCall):
                self.recording = decision
                streams.finish_all(lambda stream: stream.is_left_unread)
                return None
            answer = decision if isinstance(decision, Answer) else wait_for(decision)
        except BaseException as error:
            return self._failed(error)
        if answer.delay and waits_for_delay:
            time.sleep(answer.delay)
        return answer

    async def answer_async(self) -> Answer | None:
        try:
            while isinstance(decision := self._sources.decide(), Busy):
                await streams.finish_all_async(lambda stream: stream.is_idle)
                await event_loops.sleep(_POLL)
            if isinstance(decision, LiveCall):
                self.recording = decision
                await streams.finish_all_async(lambda stream: stream.is_left_unread)
                return None
            answer = decision if isinstance(decision, Answer) else await decision
        except BaseException as error:
            return self._failed(error)
        if answer.delay:
            await event_loops.sleep(answer.delay)
        return answer

    def save(self, answer: Answer, inside: Iterable[Path] = ()) -> Answer | None:
        """For a whole response or a failure. Returns an answer that the app must get instead.

        `inside` are the cassettes that a tool used while it ran.
        """
        assert self.recording
        self._sources.note_redirect(answer)
        try:
            return self.recording.save(answer, inside)
        except Exception as error:
            return self._failed(error)

    def saved_failure(self) -> Answer | None:
        """After a live call has ended: the failure that it could not replace, if it was to."""
        try:
            return self._sources.saved_failure()
        except LLMTapeError as error:
            return self._failed(error)

    def as_replayed(self, answer: Answer) -> Answer:
        """What redaction would leave of an answer that is about to be saved."""
        assert isinstance(self.recording, Recording)
        return self.recording.as_replayed(answer)

    def fail(self, error: Exception) -> Exception:
        """End with an error that must fail the tape. Returns the error."""
        self.cancel()
        return self._reported(error)

    def cancel(self) -> None:
        """The live call was interrupted, or failed in a way that is not the network's."""
        if self.recording:
            self.recording.drop(Answer(failure="connection"))

    def report_read_too_far(self) -> Exception:
        command = rerun_command("record", self._session.settings)
        message = (
            f"No answer for {self._sent.path}: this stream has no end, and is now read further "
            f"than when it was recorded.\nTo record it again:\n  {command}"
        )
        return self._reported(CassetteNotFoundError(message))

    def _failed(self, error: BaseException) -> Answer:
        self.cancel()
        if not isinstance(error, Exception):
            raise error
        return Answer(exception=self._reported(error))

    def _reported(self, error: Exception) -> Exception:
        cassettes = self._session.nearest_cassettes
        if isinstance(error, LLMTapeError):
            secrets = cassettes.secrets if cassettes else Secrets()
            redactor = secrets.redactor(self._session.settings.redact, self._sent)
            error.args = (redactor.text(str(error)),)
        if cassettes and not self.recording:
            with suppress(CassetteError):
                cassettes.note_unanswered(cassettes.files.folder, 0, live=False)
        return self._session.report(error)


def wait_for(reply: Awaitable[Answer]) -> Answer:
    """Run an async reply for a sync call, in a thread, as this one may have a loop running."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, asyncio.wait_for(reply, None)).result()
