"""Notes that tests leave for the end of the session, in whichever xdist worker they ran."""

from collections import defaultdict
from typing import Any

import pytest


class Tally:
    """A plugin. Notes are plain data, listed by kind."""

    def __init__(self, config: pytest.Config) -> None:
        self.notes: dict[str, list[Any]] = defaultdict(list)
        self._key = f"llmtape {type(self).__name__}"
        self.is_worker = hasattr(config, "workeroutput")

    @pytest.hookimpl(specname="pytest_sessionfinish")
    def pytest_sessionfinish_in_worker(self, session: Any) -> None:
        if self.is_worker:
            session.config.workeroutput[self._key] = dict(self.notes)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        # Taken out, as xdist may tell of one worker twice. One that crashed has no output.
        for kind, notes in getattr(node, "workeroutput", {}).pop(self._key, {}).items():
            self.notes[kind] += notes
