"""A fixture that outlives its test has a tape of its own, named after it.

In the test's tape, its cassettes would depend on which test happens to run first.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import pytest

from llmtape._pytest import marks, naming
from llmtape._pytest.children import hand_down_mode
from llmtape._tape import process, scope
from llmtape._tape.origin import Origin
from llmtape._tape.session import Session


@contextmanager
def own_tape(
    function: Callable[..., Any],
    request: pytest.FixtureRequest,
    defaults: Mapping[str, Any],
    tests_tape: Session,
) -> Iterator[None]:
    """Around the fixture's set-up. Arranges the same for its teardown."""
    choice = marks.choose(request.node, defaults)
    source = naming.origin_of_fixture(function, request.node)
    for key in ("name", "script"):
        choice.options.pop(key, None)
    teardown = ExitStack()
    with _hidden(tests_tape), _serving(choice, source):
        request.addfinalizer(teardown.close)  # Finalizers run in reverse.
        yield
        request.addfinalizer(lambda: teardown.enter_context(_serving(choice, source)))


@contextmanager
def _hidden(tests_tape: Session) -> Iterator[None]:
    """The test's tape has started if the fixture was asked for with `getfixturevalue`."""
    token = scope.entered.set(None) if scope.entered.get() is tests_tape else None
    try:
        yield
    finally:
        if token:
            scope.entered.reset(token)


@contextmanager
def _serving(choice: marks.Choice, source: Origin) -> Iterator[None]:
    """Only as the fallback, or a server that the fixture starts would carry the tape for good."""
    with choice.in_force() as patch:
        patch.setattr(process, "fallback", None)
        session = process.fallback = Session(choice.options, source)
        hand_down_mode(session, choice.options, patch)
        try:
            yield
        except BaseException as error:
            session.exit(error)
            raise
        session.exit(None)
