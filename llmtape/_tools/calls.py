"""What all tools share, whether they are functions or on an MCP server.

A call is a request with the body `{"arguments": ...}`. Its answer has `returned` or `raised`.
"""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote_plus
from weakref import WeakKeyDictionary

from llmtape._cassette import json_text
from llmtape._errors import ScriptError
from llmtape._exchange.exchange import Exchange
from llmtape._http.kinds import TOOL
from llmtape._http.messages import Answer, SentRequest
from llmtape._run.shell_hints import rerun_command
from llmtape._tape.call_log import ToolRun
from llmtape._tape.session import Session
from llmtape._util import log

if TYPE_CHECKING:
    from llmtape._tape.overrides import Override

# The engine tells by the status what never replaces a result, and what is temporary.
_RAISED, _TEMPORARY = 422, 503
_first_replayed: WeakKeyDictionary[Session, str] = WeakKeyDictionary()  # by the outermost tape


def are_taped(session: Session) -> bool:
    """Otherwise tools simply run. Inside a tool that really runs, a replayed one would be stale."""
    return uses_cassettes(session) and not (session.settings.run_tools or session.is_in_tool)


def uses_cassettes(session: Session) -> bool:
    cassettes = session.cassettes
    return cassettes is not None and not (
        cassettes.mode == "replay" and cassettes.handwritten_script()
    )


def outgoing(provider: str, name: str, arguments: Any, **about: str) -> SentRequest:
    path = "/" + quote_plus(name, safe="/:@", errors="backslashreplace")
    content = json_text.render({"arguments": arguments, **about})
    return SentRequest(provider, TOOL, f"tool://{path}", path, {}, content)


def returned(result: Any) -> Answer:
    return _answer(200, {"returned": result})


def raised(error: Any, *, is_temporary: bool) -> Answer:
    return _answer(_TEMPORARY if is_temporary else _RAISED, {"raised": error})


def outcome_of(answer: Answer) -> tuple[str, Any]:
    """The word `returned` or `raised`, and the value. Raises ValueError for an edited answer."""
    body = json.loads(answer.content or "null")
    if not (isinstance(body, dict) and list(body) in (["returned"], ["raised"])):
        raise ValueError("its `body` must have either `returned` or `raised`")
    return body.popitem()


def fatal(session: Session, error: Exception, exchange: Exchange | None = None) -> Exception:
    """A framework would hand the error to the model, and pay for a run that can't replay."""
    session.stop_live_calls(error)
    return exchange.fail(error) if exchange else session.report(error)


@contextmanager
def overridden(
    session: Session, name: str, arguments: dict[str, Any], override: "Override"
) -> Iterator[ToolRun]:
    try:
        session.check_may_use(override)
        override.check_takes(**arguments)
    except ScriptError as error:
        raise fatal(session, error) from None
    run = ToolRun(name, arguments)
    run.source = "scripted"
    session.add_tool_run(run)
    try:
        yield run
    except BaseException as error:
        run.result = error
        if isinstance(error, AssertionError):  # a test's check, which a framework would catch
            session.report(error)
        raise


def overridden_sync(
    session: Session, name: str, arguments: dict[str, Any], override: "Override"
) -> Any:
    if inspect.iscoroutinefunction(override.value):
        raise session.report(ScriptError(f"{name} is not async, so {override} can't be."))
    with overridden(session, name, arguments, override) as run:
        run.result = override.result(**arguments)
    return run.result


async def overridden_async(
    session: Session, name: str, arguments: dict[str, Any], override: "Override"
) -> Any:
    with overridden(session, name, arguments, override) as run:
        result = override.result(**arguments)
        run.result = await result if inspect.isawaitable(result) else result
    return run.result


def note_source(session: Session, name: str, is_replayed: bool) -> None:
    if is_replayed:
        _first_replayed.setdefault(session.chain()[-1], name)
    elif (replayed := _first_replayed.get(session.chain()[-1])) and session.cassettes:
        log.warn_once(
            ("side effects", session.cassettes.run.name, session.cassettes.files),
            "The tool %s runs for real after %s was replayed, so it won't see what that would "
            "have changed. To record all tools together:\n  %s",
            name,
            replayed,
            rerun_command("record", session.settings),
        )


def _answer(status: int, body: dict[str, Any]) -> Answer:
    return Answer(status, {"content-type": "application/json"}, json_text.render(body))
