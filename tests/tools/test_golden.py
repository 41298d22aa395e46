"""Tool cassettes that every later release must replay. Add to them; never change them."""

import dataclasses
import datetime as dt
import enum
import math
from decimal import Decimal
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest

import llmtape


class State(enum.Enum):
    SHIPPED = 1


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int


@dataclasses.dataclass
class Parcel:
    state: State


class Note(pydantic.BaseModel, extra="allow"):
    at: dt.datetime
    count: int = 1
    _seen: bool = False


EVERY_KIND = [
    *(None, True, 1, 1.0, 1.5, math.inf, "é", (1,), {"a": 1, 2: 3, "py/class": 4}),
    *(b"text", b"\xff", Decimal("1.50"), UUID(int=1)),
    *(Path("a/b"), PurePosixPath("/a"), PureWindowsPath("C:/a")),
    *(dt.date(2026, 1, 31), dt.time(9, 30), dt.timedelta(-1, 2, 3)),
    dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
    dt.datetime(2026, 1, 31, tzinfo=dt.timezone(dt.timedelta(hours=1), "CET")),
    *(Access.READ | Access.WRITE, Point(1), Parcel(State.SHIPPED)),
    Note(at="2026-01-31T10:00Z", more=2),
]


@llmtape.tool
def echo(value, times=1):
    return value


@llmtape.tool(name="open a/file?")
def read(path):
    raise FileNotFoundError(2, "No such file", path)


@pytest.fixture
def golden(monkeypatch):
    monkeypatch.setenv("LLMTAPE_CASSETTE_DIR", str(Path(__file__).parent / "golden"))
    with llmtape.tape("tools") as tape:
        yield
    assert [run.source for run in tape.tool_runs] == ["replayed"]


def test_every_kind_of_value_keeps_its_fingerprint_and_comes_back(golden):
    replayed = echo(EVERY_KIND)
    assert (replayed, repr(replayed)) == (EVERY_KIND, repr(EVERY_KIND))


def test_an_exception_comes_back(golden):
    with pytest.raises(FileNotFoundError, match=r"\[Errno 2\] No such file: 'a.txt'"):
        read("a.txt")
