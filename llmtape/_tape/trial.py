"""One run of a sweep: the calls that it makes, and the one that gets the fault."""

import os
import re
import sys
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from traceback import walk_stack
from typing import Any

from llmtape._config.settings import Settings
from llmtape._http.kinds import TOOL
from llmtape._providers.call import Call, ServiceCall
from llmtape._request.masks import Masker, mask_source
from llmtape._request.redact import Rule, Secrets, redactor_for
from llmtape._util.tracebacks import place_in_app
from llmtape._util.watchdog import Watchdog

MOST_ATTEMPTS = 50  # of one call. An app that makes more is taken never to stop.
_PATIENCE = 5.0  # seconds without a call, beside ten times what the whole plain run took
_ONLY_READ = ("GET", "HEAD", "OPTIONS")
MODEL = "MODEL"  # as the method of a model call


@dataclass(eq=False)
class Step:
    """One call."""

    method: str  # TOOL, MODEL or a service's
    key: str  # what an override calls it: a tool's name or "GET /path". Empty for a model call.
    name: str  # the same for equal requests
    occurrence: int = 0  # among those with its name, from 1
    number: int = 0  # among those with its key
    logged: Call | ServiceCall | None = None
    place: str = ""  # the app's line that made it


class Trial:
    """With no `listing`, it is the plain run that lists the calls."""

    def __init__(
        self, listing: "Trial | None" = None, target: Step | None = None, fault: str = ""
    ) -> None:
        self.listing, self.target, self.fault = listing or self, target, fault
        self.steps: list[Step] = []  # of the plain run
        self.counts: Counter[str] = Counter()  # by name, without the attempts that got the fault
        self.struck: list[Step] = []  # those attempts
        self.repeated: Step | None = None  # the first call with a side effect that came again
        self.has_repeats = self.is_endless = False
        self.errors: list[Exception] = []  # that tapes have reported
        self.new: Step | None = None  # the first call after the fault that the plain run lacks
        self.is_guessed = False  # a script's order has answered such a call
        self.scripts: dict[str, object] = {}  # that were last asked for each name
        self.owes_retry = False
        self.result: object = None
        self.error: BaseException | None = None
        self.seconds = 0.0
        self.refused_hosts: list[str] = []
        self.watchdog = Watchdog(_PATIENCE + 10 * self.listing.seconds)
        # What all tapes of the sweep hide. The report is made after they have ended.
        self.secrets: Secrets = listing.secrets if listing else Secrets()
        self._rules: dict[Rule, None] = listing._rules if listing else {}
        self._masks: tuple[str, ...] = ()
        self._numbers: Counter[str] = Counter()
        self._changing: set[str] = set()  # keys whose calls hold a time or the like
        self._attempts: Counter[str | None] = Counter()
        self._lock, self._process = threading.Lock(), os.getpid()

    def follow(self, settings: Settings) -> None:
        self._rules.update(dict.fromkeys(settings.redact))
        self._masks = tuple(dict.fromkeys([*self._masks, *map(mask_source, settings.mask)]))

    def redacted(self, text: str) -> str:
        return redactor_for(self._rules).with_values([*self.secrets.known]).text(text)

    def steady(self, text: str, gap: str) -> str:
        """With `gap` for each secret and masked value."""
        masked = Masker(self._masks).body(self.redacted(text))
        return re.sub(r"«\d+:.*?»|\[REDACTED]", gap, masked).replace("««", "«")

    def meet(self, step: Step) -> bool:
        """Whether this call gets the fault."""
        if self._process != os.getpid():  # A forked worker's calls are not listed.
            return False
        with self._lock:
            self._numbers[step.key] += 1
            step.occurrence, step.number = self.counts[step.name] + 1, self._numbers[step.key]
            if self.struck:
                self._check_for_end(step)
            if is_struck := self._is_struck(step):
                self.owes_retry = True
                self.struck.append(step)
                self.watchdog.wait_anew()
                self.watchdog.skip_next_pause()
            else:
                self._count(step)
            return is_struck

    def meet_tool(self, name: str, arguments: dict[str, Any], settings: Settings) -> None:
        self.follow(settings)
        shown = redactor_for(self._rules).value({k: repr(v) for k, v in arguments.items()})
        words = ", ".join(f"{key}={value}" for key, value in shown.items())
        if self.meet(Step(TOOL, name, masked(f"{name}({words})", settings.mask))):
            raise TimeoutError

    def has_same_result(self, other: "Trial") -> bool:
        with suppress(ValueError):  # as for arrays
            return bool(self.result == other.result)
        return False

    def note_error(self, error: Exception) -> None:
        self.errors.append(error)
        self.watchdog.skip_next_pause()

    def _is_struck(self, step: Step) -> bool:
        target = self.target
        if self.struck:
            is_same = step.name == self.struck[0].name
            return self.fault == "outage" and is_same and not self.is_endless
        if target and step.name not in self.listing.counts:  # It holds a time, or the like.
            return (step.key, step.number) == (target.key, target.number)
        return bool(target and (step.name, step.occurrence) == (target.name, target.occurrence))

    def _count(self, step: Step) -> None:
        self.counts[step.name] += 1
        if self.listing is self:
            self.steps.append(step)
        listed = self.listing.counts[step.name]
        if not (listed or self.struck or (self.target and self.target.key == step.key)):
            self._changing.add(step.key)
        is_extra = step.key in self._changing and step.number > self.listing._numbers[step.key]
        if self.struck and step.name == self.struck[0].name:
            self.watchdog.pausing.clear()  # It has tried again, so a later sleep has another aim.
        if self.struck and (step.occurrence > max(1, listed) or (step.key and is_extra)):
            self.has_repeats = True
            if step.method not in (MODEL, *_ONLY_READ):
                self.repeated = self.repeated or step
        elif self.struck and not listed:
            self.new = self.new or step
        if self.listing is self or step is self.repeated:
            step.place = place_in_app(walk_stack(sys._getframe()))

    def _check_for_end(self, step: Step) -> None:
        self.watchdog.wait_anew()
        listed = self.listing.counts[step.name]
        name = step.name if listed else None  # New requests count together.
        self._attempts[name] += 1
        excess = self._attempts[name] - (listed or len(self.listing.steps)) - MOST_ATTEMPTS
        if excess > 0:
            self.is_endless = True
            if excess % 2:  # The others get their answer, which may end a loop that no error can.
                self.watchdog.stop()


def masked(text: str, masks: tuple[Any, ...]) -> str:
    return str(Masker(tuple(map(mask_source, masks))).body(text)) if masks else text
