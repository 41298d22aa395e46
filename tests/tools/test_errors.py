"""A tool that raises."""

import asyncio
import builtins
import io
import json
import socket
import sqlite3
import subprocess
import sys
import traceback
import urllib.error

import botocore.exceptions
import httpx2
import pydantic
import pytest
import requests
from pydantic_core import PydanticCustomError

import llmtape


class OutOfStock(Exception):
    def __init__(self, item, *, left):
        super().__init__(f"No {item}")
        self.item, self.left, self.note = item, left, None


class GraphBubbleUp(Exception):
    """LangGraph's is known by this name."""


def raising(error):
    @llmtape.tool(name="fails")
    def fails():
        raise error

    return fails


def caught(function):
    with pytest.raises(BaseException) as raised:
        function()
    return raised.value


@pytest.mark.parametrize(
    "error",
    [
        ValueError(),
        KeyError("A7"),
        ValueError("invalid api key", 2, KeyError("inner")),
        OutOfStock("tea", left=(0, 1)),
        FileNotFoundError(2, "No such file", "a.txt"),
        PermissionError("no"),
        UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        json.JSONDecodeError("Expecting value", "x", 0),
        sqlite3.IntegrityError("UNIQUE constraint failed"),
        subprocess.CalledProcessError(1, ["ls"], b"out"),
        AssertionError("A7"),
    ],
    ids=repr,
)
def test_an_exception_replays_as_the_same_class(record_and_replay, error):
    recorded, replayed = record_and_replay(lambda: caught(raising(error)))
    assert recorded is error and replayed is not error
    assert (type(replayed), str(replayed), repr(replayed)) == (type(error), str(error), repr(error))
    assert vars(replayed) == vars(error)


def test_the_log_has_the_exception(set_mode):
    set_mode("record")
    with llmtape.tape() as tape:
        error = caught(raising(KeyError("A7")))
    assert tape.tool_runs[0].result is error


def test_attributes_that_cannot_be_stored_are_named_while_recording(record_and_replay, caplog):
    request = httpx2.Request("GET", "http://shop.test/a")
    error = caught(httpx2.Response(404, request=request).raise_for_status)
    _, replayed = record_and_replay(lambda: caught(raising(error)))
    assert (type(replayed), str(replayed)) == (httpx2.HTTPStatusError, str(error))
    assert "HTTPStatusError will lack what can't be stored: _request, response" in caplog.text


class Delegating(Exception):
    def __getattr__(self, name):
        return getattr(self.response, name)


def test_an_exception_that_asks_what_was_not_stored_can_be_logged(record_and_replay):
    delegating = Delegating("Not Found")
    delegating.response = object()
    with urllib.error.HTTPError("http://shop.test", 404, "Not Found", {}, io.BytesIO()) as of_http:
        for error in of_http, delegating:
            _, replayed = record_and_replay(lambda error=error: caught(raising(error)))
            assert traceback.format_exception(replayed)[-1].endswith("Not Found\n")
            assert not hasattr(replayed, "request")


class Order(pydantic.BaseModel):
    count: int = pydantic.Field(gt=0)
    tags: list[str] = []
    note: str = ""

    @pydantic.field_validator("note")
    @classmethod
    def refuse(cls, note):
        custom = PydanticCustomError("value_error", "No {what} here", {"what": note})
        raise custom if note == "custom" else ValueError("No notes")


class Login(pydantic.BaseModel, hide_input_in_errors=True):
    pin: int


@pytest.mark.parametrize(
    "validate",
    [
        lambda: Order(),
        lambda: Order(count=0, tags=["a", 1], note="plain"),
        lambda: Order(count="x", note="custom"),
        lambda: Order.model_validate_json('{"count": 1, "tags": 5}'),
        lambda: Order.model_validate_json("{"),
    ],
)
def test_a_validation_error_replays_with_its_details(record_and_replay, validate):
    error = caught(validate)
    _, replayed = record_and_replay(lambda: caught(raising(error)))
    assert type(replayed) is pydantic.ValidationError
    assert (str(replayed), replayed.json()) == (str(error), error.json())


def test_an_input_that_a_validation_error_hides_is_not_stored(record_and_replay, cassettes):
    error = caught(lambda: Login(pin="open sesame"))
    _, replayed = record_and_replay(lambda: caught(raising(error)))
    assert str(replayed) == str(error)
    assert "sesame" not in cassettes()[0].read_text("utf-8")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="has no exception groups")
def test_a_group_is_saved_only_if_its_members_would_be(record_and_replay, set_mode, cassettes):
    group = builtins.ExceptionGroup
    for member in TimeoutError(), llmtape.ConfigError("ours"):
        set_mode("record")
        with llmtape.tape("app"):
            caught(raising(group("tasks", [KeyError("A7"), group("inner", [member])])))
        assert not cassettes()
    error = group("tasks", [KeyError("A7"), group("inner", [OutOfStock("tea", left=0)])])
    _, replayed = record_and_replay(lambda: caught(raising(error)))
    assert (type(replayed), repr(replayed)) == (group, repr(error))
    assert replayed.subgroup(OutOfStock).exceptions[0].exceptions[0].item == "tea"


@pytest.mark.parametrize(
    "error",
    [ValueError(object()), caught(lambda: pydantic.TypeAdapter(int).validate_python(object()))],
    ids=type,
)
def test_an_exception_that_cannot_be_rebuilt_fails_the_recording(set_mode, cassettes, error):
    set_mode("record")
    with pytest.raises(llmtape.CassetteError, match="Catch it in the tool"), llmtape.tape():
        caught(raising(error))
    assert not cassettes()


def test_an_exception_never_replaces_a_result(set_mode, caplog):
    for mode, function in ("record", lambda: 1), ("record", lambda: 1 / 0), (None, lambda: 2):
        set_mode(mode)
        with llmtape.tape("app") as tape:
            try:
                llmtape.tool(function, name="count")()
            except ZeroDivisionError:
                assert "keeps its answer" in caplog.text
    assert tape.tool_runs[0].result == 1


def caused_by(cause):
    error = RuntimeError("The shop is down")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error",
    [
        TimeoutError("slow"),
        ConnectionRefusedError(111, "refused"),
        socket.gaierror(-2, "unknown"),
        httpx2.ConnectError("refused"),
        httpx2.ReadTimeout("slow"),
        requests.ConnectionError("refused"),
        urllib.error.URLError(ConnectionResetError()),
        caused_by(TimeoutError()),
    ],
    ids=repr,
)
def test_timeouts_and_connection_errors_follow_record_errors(
    set_mode, record_and_replay, cassettes, caplog, error
):
    set_mode("record")
    with llmtape.tape("app"):
        assert caught(raising(error)) is error
    assert not cassettes()
    assert "record_errors=True" in caplog.text
    _, replayed = record_and_replay(lambda: caught(raising(error)), record_errors=True)
    assert repr(replayed) == repr(error)


def http_errors(status):
    response = httpx2.Response(status, request=httpx2.Request("GET", "http://shop.test/a"))
    plain = requests.Response()
    plain.status_code = status
    aws = {"ResponseMetadata": {"HTTPStatusCode": status}}
    return [
        caught(response.raise_for_status),
        caused_by(caught(plain.raise_for_status)),
        caused_by(urllib.error.HTTPError("http://shop.test/a", status, "No", {}, None)),
        caused_by(botocore.exceptions.ClientError(aws, "GetObject")),
    ]


@pytest.mark.parametrize("status", [401, 404, 429, 503])
def test_an_http_error_is_temporary_if_its_status_is(set_mode, cassettes, status):
    errors = http_errors(status)
    set_mode("record")
    for number, error in enumerate(errors):
        with llmtape.tape(f"app{number}"):
            assert caught(raising(error)) is error
    errors[2].__cause__.close()
    assert len(cassettes()) == (len(errors) if status == 404 else 0)


@pytest.mark.parametrize(
    "error",
    [llmtape.ConfigError("ours"), asyncio.CancelledError(), SystemExit(1), GraphBubbleUp()],
    ids=repr,
)
def test_what_says_nothing_about_the_tool_passes_through_unsaved(set_mode, cassettes, error):
    set_mode("record")
    with llmtape.tape(record_errors=True):
        assert caught(raising(error)) is error
    assert not cassettes()


def test_a_cassette_cannot_end_the_program(record_and_replay, edit):
    fails = raising(KeyError("A7"))
    record_and_replay(lambda: caught(fails))
    edit("KeyError", "SystemExit")
    with pytest.raises(llmtape.CassetteError, match="no class that"), llmtape.tape("app"):
        fails()
