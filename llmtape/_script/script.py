"""Which of a script's replies answers a call."""

import math
import os
import string
import threading
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from llmtape._errors import ScriptError, ScriptExhaustedError, ScriptUnusedError
from llmtape._http.messages import Answer
from llmtape._providers.call import Call, parsed
from llmtape._providers.parsed_call import ParsedCall
from llmtape._request.redact import redact_text
from llmtape._script.content import Content
from llmtape._script.render import AUTOMATIC, purpose, render
from llmtape._script.replies import Reply, ScriptedError, as_reply, reply

_SHOWN = 300  # characters of a message
_KEY_CHARACTERS = string.ascii_letters + string.digits + "-_.+/="


@dataclass(eq=False)
class _Entry:
    place: str
    reply: Reply
    left: float  # uses

    def __str__(self) -> str:
        return f"{self.place} ({self.reply})"


class Script:
    """One pass through some replies."""

    leaves_the_rest = False  # to the tape's cassettes, as the mocks of a recorded test do

    def __init__(self, replies: Sequence[tuple[str, Reply]]) -> None:
        """Each reply comes with the place where it was written."""
        self._entries = [
            _Entry(place, reply, reply.times or (math.inf if reply.when else 1))
            for place, reply in replies
        ]
        self._rules = [entry for entry in self._entries if entry.reply.when]
        self._in_order = [entry for entry in self._entries if not entry.reply.when]
        self.has_order = bool(self._in_order) or not replies  # Mocks have their own queues.
        self._answered = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        """A copy, as for a pool's worker, starts from the first reply."""
        return Script, ([(entry.place, entry.reply) for entry in self._entries],)

    @classmethod
    def load(cls, source: object, base: Path) -> "Script":
        """From a list, the path of a YAML file, one reply, or a function that answers each call."""
        if isinstance(source, str | os.PathLike):
            from llmtape._script.file import read

            return cls(read(source, base))
        if callable(source) and not isinstance(source, type):
            source = reply(source, when="")
        replies = []
        for number, entry in enumerate(source if isinstance(source, list | tuple) else [source], 1):
            try:
                replies.append((f"reply {number}", as_reply(entry)))
            except ScriptError as error:
                raise ScriptError(f"Reply {number} of the script: {error}") from None
        return cls(replies)

    def answer(self, call: Call, timeout: float | None) -> Answer | Awaitable[Answer] | None:
        """None if no reply applies. Awaitable only for an async reply function."""
        wanted = purpose(parsed(call))
        with self._lock:
            entry = self._choose(parsed(call), wanted)
            if entry is None and wanted == "generate":
                return None
            if entry:
                entry.left -= 1
                if not entry.left:
                    (self._rules if entry.reply.when else self._in_order).remove(entry)
            self._answered += 1
            number = self._answered
        return render(entry.reply if entry else AUTOMATIC, call, number, timeout)

    def finish(self) -> None:
        lines = [
            f"  {entry}"
            + (f": {entry.left} of {entry.reply.times} left" if entry.reply.times else "")
            for entry in self._in_order
        ]
        if lines:
            raise ScriptUnusedError(
                "\n".join(["The tape ended with replies that no call used:", *lines])
                + "\nRemove them, or give a reply `when` to make it optional."
            )

    def reasons(self, call: ParsedCall) -> list[str]:
        return [f"{entry}: {_objection(entry, call, purpose(call))}" for entry in self._entries]

    def _choose(self, call: ParsedCall, wanted: str) -> _Entry | None:
        for entry in self._rules:
            if not _objection(entry, call, wanted):
                return entry
        for place, entry in enumerate(self._in_order):
            # An embedding or a count must not reach past a text for a later call's error.
            too_early = place and wanted != "generate" and _is_failure(entry.reply)
            if not too_early and not _objection(entry, call, wanted):
                return entry
        return None


def exhausted(call: Call, scripts: Iterable[Script]) -> ScriptExhaustedError:
    request = parsed(call).transcript
    facts = {
        "model": call.model,
        "system": _excerpt(request.system),
        "tools": ", ".join(request.tools),
        "last message": _excerpt(request.last_text),
    }
    lines = [f"No scripted reply is left for this {call.provider} {call.endpoint} call."]
    lines += [f"  {name}: {value}" for name, value in facts.items() if value]
    for depth, script in enumerate(scripts):
        lines.append("The enclosing script:" if depth else "The script:")
        lines += [f"  {reason}" for reason in script.reasons(parsed(call)) or ["has no replies"]]
    lines.append("Add a reply for this call, or give one `times`.")
    return ScriptExhaustedError(redact_text("\n".join(lines)))


def _objection(entry: _Entry, call: ParsedCall, wanted: str) -> str | None:
    if not entry.left:
        return "already used"
    if not _serves(entry.reply, wanted):
        return "is for another kind of call"
    return entry.reply.when.objection(call) if entry.reply.when else None


def _serves(reply: Reply, wanted: str) -> bool:
    is_aimed = bool(reply.when and reply.when.model)
    if isinstance(reply.does, Content):
        if wanted == "rerank":
            return is_aimed and isinstance(reply.does.json, list)
        return wanted == ("embed" if reply.does.embedding else "generate")
    if _is_failure(reply) or wanted == "generate":
        return True
    # A function expects messages, unless it was aimed at the model that embeds or reranks.
    return wanted in ("embed", "rerank") and is_aimed


def _is_failure(reply: Reply) -> bool:
    return isinstance(reply.does, ScriptedError | BaseException)


def _excerpt(text: str) -> str:
    # Redacted before it is cut, which could leave half a key. Cut between words, for the same
    # reason: the client's own key is removed later, and only if it is whole.
    text = redact_text(text)
    if len(text) > _SHOWN:
        text = text[:_SHOWN].rstrip(_KEY_CHARACTERS) + "…"
    return repr(text) if text else ""
