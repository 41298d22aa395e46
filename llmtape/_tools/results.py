"""What a function returned or raised, as an answer that is known to come back the same."""

import inspect
import re
import socket
from contextlib import suppress
from typing import Any

from llmtape._cassette.python_values.objects import members_of
from llmtape._cassette.python_values.reader import UNREADABLE, Reader
from llmtape._cassette.python_values.writer import Unstorable, Writer
from llmtape._errors import LLMTapeError
from llmtape._http.messages import Answer
from llmtape._providers.errors import is_temporary_status
from llmtape._tools import calls
from llmtape._tools.classes import Classes
from llmtape._util import log

# By name, as each HTTP library and database driver has its own.
_TEMPORARY = re.compile(r"Timeout|TimedOut|Connect(?:ion|or)?Error|NetworkError")
# Where HTTP libraries and SDKs keep an error's status, in the error or in its `response`.
_STATUS_NAMES = ("status_code", "status", "code")
_FOR_A_RESULT = (
    "A result may be made of JSON values, tuples, bytes, dates and times, Decimal, UUID, paths, "
    "enums, dataclasses and Pydantic models. Convert it before you return it"
)
_FOR_AN_ERROR = "Catch it in the tool, and raise an error that has plain arguments"


def passes_through(error: BaseException) -> bool:
    """These say nothing about the tool. LangGraph pauses and steers a graph with an exception."""
    if any(map(passes_through, members_of(error))):
        return True
    is_steering = any(cls.__name__ == "GraphBubbleUp" for cls in type(error).__mro__)
    return is_steering or isinstance(error, LLMTapeError) or not isinstance(error, Exception)


def is_temporary(error: BaseException, depth: int = 0) -> bool:
    names = " ".join(cls.__name__ for cls in type(error).__mro__)
    causes = [each for each in (error.__cause__, *error.args) if isinstance(each, BaseException)]
    causes += members_of(error)
    if _TEMPORARY.search(names) or isinstance(error, socket.gaierror):
        return True
    if is_temporary_status(_http_status(error)):
        return True
    return depth < 10 and any(is_temporary(cause, depth + 1) for cause in causes)


def _http_status(error: BaseException) -> int:
    with suppress(Exception):  # Any of these may be a property.
        response = getattr(error, "response", None)
        if isinstance(response, dict):  # botocore's
            return int(response["ResponseMetadata"]["HTTPStatusCode"])
        found = (getattr(each, name, None) for each in (error, response) for name in _STATUS_NAMES)
        return next(each for each in found if isinstance(each, int) and 400 <= each < 600)
    return 0


def of_result(result: Any, classes: Classes, call_id: str | None = None) -> Answer:
    if inspect.iscoroutine(result):
        result.close()
        raise Unstorable("it returned a coroutine. Put @llmtape.tool directly on an `async def`")
    writer = Writer(classes.name_of, call_id=call_id)
    try:
        answer = calls.returned(writer.write(result, "result"))
        again = read(answer, classes)
        is_same = calls.returned(writer.write(again, "result")) == answer
        if not (is_same and (writer.has_nan or again == result)):
            raise Unstorable(f"a copy of its {type(result).__qualname__} is not equal to it")
    except (Unstorable, *UNREADABLE) as reason:
        raise Unstorable(f"{reason}. {_FOR_A_RESULT}") from None
    return answer


def of_error(error: Exception, classes: Classes, is_temporary: bool) -> Answer:
    writer, name = Writer(classes.name_of), type(error).__qualname__
    try:
        answer = calls.raised(writer.exception(error), is_temporary=is_temporary)
        again = read(answer, classes)
        if (str(again), repr(again)) != (str(error), repr(error)):  # A model may be sent either.
            raise Unstorable("a copy of it has another message")
    except (Unstorable, *UNREADABLE) as reason:
        raise Unstorable(f"it raised {name}, and {reason}. {_FOR_AN_ERROR}") from None
    if writer.dropped:
        message = "In replay, a tool's %s will lack what can't be stored: %s."
        log.warn_once(("dropped", type(error)), message, name, ", ".join(writer.dropped))
    return answer


def read(answer: Answer, classes: Classes, call_id: str | None = None) -> Any:
    """The result, or the exception to raise. Raises one of `UNREADABLE`."""
    how, stored = calls.outcome_of(answer)
    reader = Reader(classes.find, call_id)
    return reader.exception(stored) if how == "raised" else reader.read(stored)
