"""What a tool returns comes back equal and of the same type, or recording fails."""

import collections
import dataclasses
import datetime as dt
import enum
import functools
import itertools
import math
import sqlite3
import sys
import types
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

import llmtape
from tests.support.calls import ask
from tests.support.properties import up_to

T = TypeVar("T")
RAN = []  # the code of the classes below that has run


class Color(enum.Enum):
    RED = 1
    GREEN = "green"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: Any
    y: Any = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Slim:
    value: Any


@dataclasses.dataclass
class Box(Generic[T]):
    value: T
    label: str = dataclasses.field(default="new", init=False)

    def __post_init__(self):
        RAN.append("__post_init__")
        self.derived = 7

    @functools.cached_property
    def handle(self):
        return object()


class Model(pydantic.BaseModel, extra="allow"):
    value: Any
    count: int = pydantic.Field(3, alias="n")
    _hidden: int = 1

    @pydantic.field_validator("value")
    @classmethod
    def note(cls, value):
        RAN.append("validator")
        return value


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Names(pydantic.RootModel[list[str]]):
    pass


class Timed(pydantic.BaseModel):
    at: dt.datetime


@dataclasses.dataclass
class Finalized:
    value: Any

    def __del__(self):
        RAN.append("__del__")


class Closing(Finalized):
    def __del__(self):
        """It notes nothing, as it may be collected during any later test."""


class Plain:
    def __new__(cls, *args, **kwargs):
        RAN.append("__new__")
        return super().__new__(cls)


ZONES = st.sampled_from(
    [None, dt.timezone.utc, dt.timezone(dt.timedelta(hours=-3.5), "NST"), ZoneInfo("Europe/Oslo")]
)
TEXT = st.text() | st.sampled_from(
    ["py/class", "py/key 1", "py/date", "py/day", "null", "1", "[1]", "\0"]
)
KEYS = TEXT | st.integers() | st.none() | st.dates() | st.sampled_from(Color) | st.tuples(TEXT)
PATH = st.text("ab./ é", max_size=8)
LEAVES = st.one_of(
    KEYS,
    st.booleans(),
    st.floats(),
    st.binary(),
    st.datetimes(dt.datetime(2, 1, 1), dt.datetime(9998, 1, 1), timezones=ZONES),
    st.times(timezones=ZONES),
    st.timedeltas(),
    st.decimals(),
    st.uuids(),
    *(PATH.map(kind) for kind in (Path, PurePosixPath, PureWindowsPath)),
    st.integers(0, 3).map(Access),
    st.lists(TEXT).map(Names),
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.lists(inner, max_size=4).map(tuple),
        st.dictionaries(KEYS, inner, max_size=4),
        st.builds(Point, inner, inner),
        st.builds(Slim, inner),
        st.builds(Box, inner),
        st.builds(Model, value=inner),
        st.builds(Model, value=inner, n=st.integers(), more=inner),
    ),
    max_leaves=12,
)
NAMES = itertools.count()


@seed(20261227)
@settings(
    max_examples=up_to(250), deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(VALUES)
def test_every_supported_type_round_trips_nested(set_mode, value):
    echo, name = llmtape.tool(lambda value: value), f"case {next(NAMES)}/app"
    for mode in "record", None:
        set_mode(mode)
        RAN.clear()
        with llmtape.tape(name) as tape:
            result = echo(value)
        assert RAN == []
    assert tape.tool_runs[0].source == "replayed"
    assert repr(result) == repr(value)  # which tells types, zones and the order of keys apart
    assert "nan" in repr(value).lower() or result == value


def test_a_model_keeps_all_of_its_state(record_and_replay):
    model = Model(value=[1], other="x")
    model._hidden = 5
    _, replayed = record_and_replay(llmtape.tool(lambda: model))
    assert replayed.model_dump(exclude_unset=True) == {"value": [1], "other": "x"}
    assert (replayed.count, replayed._hidden) == (3, 5)


def test_a_dataclass_keeps_its_attributes_but_not_its_caches(record_and_replay):
    box = Box[int](1)
    assert box.handle
    _, replayed = record_and_replay(llmtape.tool(lambda: box))
    assert vars(replayed) == {"value": 1, "label": "new", "derived": 7}


def test_a_time_that_pydantic_parsed_prints_the_same(record_and_replay):
    recorded, replayed = record_and_replay(llmtape.tool(lambda: Timed(at="2026-01-31T10:00+01:00")))
    assert str(replayed) == str(recorded)


@pytest.mark.parametrize("name", ["date", "datetime"])
def test_real_and_frozen_dates_come_back_as_they_were(record_and_replay, monkeypatch, name):
    real = getattr(dt, name)
    fake = type("Fake", (real,), {})
    dates, echo = [real(2026, 1, 31), fake(2026, 1, 31)], llmtape.tool(lambda value: value)

    def program():
        with monkeypatch.context() as patch:
            patch.setattr(dt, name, fake)  # as freezegun does
            return repr(echo(dates))

    assert record_and_replay(program) == [repr(dates)] * 2


def test_local_and_generic_classes_come_from_the_annotation(record_and_replay):
    @dataclasses.dataclass
    class Inner:
        number: float

    class Outer(pydantic.BaseModel):
        inner: Inner

    page = Page[Outer](items=[{"inner": {"number": math.inf}}])

    @llmtape.tool
    def load() -> list[Page[Outer]] | None:
        return [page]

    assert record_and_replay(load) == [[page], [page]]


def local_class():
    return dataclasses.make_dataclass("Local", ["value"])(1)


def cycle():
    items = []
    items.append(items)
    return items


async def later():
    pass


@dataclasses.dataclass(eq=False)
class ByIdentity:
    value: int


class Oslo(dt.tzinfo):
    """As those of pytz and dateutil."""

    def utcoffset(self, when):
        return dt.timedelta(hours=1)


@dataclasses.dataclass
class Rows(list):
    page: int


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"rows": [1, object()]}, r"`result\['rows'\]\[1\]` is of the class object.*Conve"),
        (lambda: Slim({1}), r"`result.value` is of the class set"),
        (lambda: sqlite3.Row, "of the class type"),
        (lambda: collections.OrderedDict(a=1), "collections.OrderedDict"),
        (lambda: type("Day", (dt.date,), {})(2026, 1, 1), "Day"),
        (lambda: {Slim(1): 1}, "has a key of the class"),
        (lambda: pydantic.SecretStr("hunter2"), "SecretStr"),
        (lambda: ValueError("returned"), "of the class ValueError"),
        (lambda: ByIdentity(1), "is not equal"),
        (lambda: Closing(1), "of the class .*Closing"),
        (lambda: Rows(1), "Rows"),
        (lambda: dt.datetime(2026, 1, 1, tzinfo=Oslo()), "time zone of the class.*astimezone"),
        (lambda: 10**5000, "digits"),
        (lambda: b"\xff sk-" + b"A1" * 20, "holds an API key"),
        (local_class, "replay could not find.*return annotation"),
        (cycle, "holds itself"),
        (lambda: later(), "returned a coroutine"),
        (lambda: (n for n in "ab"), "generator"),
    ],
)
def test_a_result_that_cannot_be_stored_fails_the_recording(set_mode, cassettes, make, message):
    set_mode("record")
    with pytest.raises(llmtape.CassetteError, match=message), llmtape.tape("app"):
        llmtape.tool(make)()
    assert not cassettes()


@pytest.mark.parametrize("where", ["result", "argument"])
def test_that_error_stops_live_calls_even_if_caught(set_mode, clients, provider, where):
    function = llmtape.tool(lambda db=None: object())
    client, ran = clients.openai(), []
    way_out = r'ignore=\["db"\]' if where == "argument" else "Convert it"
    set_mode("record")
    with pytest.raises(llmtape.CassetteError, match=way_out), llmtape.tape("app"):
        with pytest.raises(llmtape.CassetteError):
            function(object()) if where == "argument" else function()
        for call in lambda: ask(client), llmtape.tool(lambda: ran.append(1), name="next"):
            with pytest.raises(llmtape.CassetteError, match="Nothing more is recorded"):
                call()
    assert provider.requests == ran == []


def test_a_class_that_only_the_tool_imports_fails_the_recording(project):
    project.write("shapes.py", "import enum\nclass Shape(enum.Enum): ROUND = 1")
    program = """
        import llmtape

        @llmtape.tool
        def warm_up():
            import shapes

        @llmtape.tool
        def shape():
            import shapes
            return shapes.Shape.ROUND

        with llmtape.tape():
            warm_up(), shape()
        """
    done = project.run(program, env={"LLMTAPE_MODE": "record"}, check=False)
    assert "replay would not have loaded shapes" in done.stderr


def test_a_class_is_found_whether_its_file_is_run_or_imported(project):
    program = """
        import enum, llmtape

        class Shape(enum.Enum): ROUND = 1

        @llmtape.tool
        def shape(): return Shape.ROUND

        with llmtape.tape():
            print(shape())
        """
    project.run(program, env={"LLMTAPE_MODE": "record"})
    assert project.python("-c", "import app").stdout == "Shape.ROUND\n"


def test_a_class_is_found_in_a_package_with_no_init_file(project):
    project.write("graph/types.py", "import enum\nclass Shape(enum.Enum): ROUND = 1")
    program = """
        import llmtape, graph.types

        with llmtape.tape():
            print(llmtape.tool(lambda: graph.types.Shape.ROUND)())
        """
    project.run(program, env={"LLMTAPE_MODE": "record"})
    assert project.run(program).stdout == "Shape.ROUND\n"


@pytest.fixture
def asked_for(monkeypatch):
    """What a module that imports on demand was asked for."""
    module, asked = types.ModuleType("on_demand"), []
    module.__getattr__ = asked.append
    monkeypatch.setitem(sys.modules, "on_demand", module)
    return asked


@pytest.mark.parametrize(
    "name",
    [
        "antigravity:Slim",
        "on_demand:Slim",
        "os:system",
        "subprocess:Popen",
        "eval",
        "type",
        "ValueError",
        "test_values:Plain",
        "test_values:Finalized",
        "test_values:Color",
        "test_values:Timed",
        "test_values:RAN.clear",
        "test_values:Slim.__class__",
        "''",
    ],
)
def test_a_cassette_that_names_another_class_imports_and_runs_nothing(
    record_and_replay, edit, asked_for, name
):
    load = llmtape.tool(lambda: Slim("echo"))
    record_and_replay(load)
    edit("test_values:Slim", name)
    RAN.clear(), asked_for.clear()
    with pytest.raises(llmtape.CassetteError, match="Can't replay the tool"), llmtape.tape("app"):
        load()
    assert RAN == asked_for == []
    assert "antigravity" not in sys.modules


def test_another_storable_class_is_built_without_its_code(record_and_replay, edit):
    load = llmtape.tool(lambda: Slim(1))
    record_and_replay(load)
    edit("test_values:Slim", "test_values:Box\n      label: old")
    RAN.clear()
    with llmtape.tape("app"):
        assert vars(load()) == {"value": 1, "label": "old"}
    assert RAN == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("value:", "amount:", "fields of test_values:Slim have changed: amount, value"),
        ('"2026-01-31"', "soon", "soon"),
        ('"2026-01-31"', "31", "must be text"),
        ("py/date:", "py/day:", "`py/day` is no tag"),
        ("py/date:", "py/decimal:", "`py/decimal` can't be '2026-01-31'"),
        ("returned:", "result:", "either `returned` or `raised`"),
        ("returned:", "raised:", "class of an exception"),
    ],
)
def test_a_stale_or_damaged_result_names_its_file(record_and_replay, edit, old, new, message):
    load = llmtape.tool(lambda: Slim(dt.date(2026, 1, 31)))
    record_and_replay(load)
    edit(old, new)
    named = rf"app_\w+.yaml: .*{message}"
    with pytest.raises(llmtape.CassetteError, match=named), llmtape.tape("app"):
        load()


def test_a_key_that_is_nested_without_end_is_a_clear_error(record_and_replay, edit):
    load = llmtape.tool(lambda: {7: "seven"})
    record_and_replay(load)
    edit("py/key 7:", f"? py/key {'[' * 200_000}\n      :")
    with pytest.raises(llmtape.CassetteError, match="Can't replay the tool"), llmtape.tape("app"):
        load()
