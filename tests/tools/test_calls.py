"""When a tool runs, and which of its calls count as the same."""

import asyncio
import contextlib
import copy
import functools
import inspect
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

import llmtape
from tests.support.calls import ask


@pytest.fixture
def ran():
    return []


@pytest.fixture
def track(ran):
    @llmtape.tool(name="track")
    def track(order, express=False):
        ran.append(order)
        return f"{order} is at stop {len(ran)}"

    return track


def test_replay_gives_the_results_in_order_and_runs_nothing(record_and_replay, track, ran):
    recorded, replayed = record_and_replay(lambda: [track("A7"), track("B1"), track("A7")])
    assert recorded == replayed == ["A7 is at stop 1", "B1 is at stop 2", "A7 is at stop 3"]
    assert len(ran) == 3


def test_the_log_keeps_tools_apart_from_model_calls(set_mode, track, clients):
    for mode, source in ("record", "recorded"), (None, "replayed"):
        set_mode(mode)
        with llmtape.tape("outer") as outer, llmtape.tape("app") as tape:
            ask(clients.openai(), track("A7"))
        [run] = tape.tool_runs
        assert (run.name, run.arguments) == ("track", {"order": "A7", "express": False})
        assert (run.result, run.source) == ("A7 is at stop 1", source)
        assert (tape.call_count, outer.tool_runs) == (1, [run])


def test_it_simply_runs_where_no_cassettes_answer(set_mode, track, ran, cassette_dir, cassettes):
    track("no tape")
    with llmtape.tape(script=[]) as scripted:
        track("script")
    with llmtape.tape(run_tools=True) as live, llmtape.tape("inner"):
        track("run_tools")
    cassette_dir.mkdir()
    (cassette_dir / "app.yaml").write_text("[]")
    with llmtape.tape("app"):
        track("handwritten")
    set_mode("off")
    with llmtape.tape():
        track("off")
    assert ran == ["no tape", "script", "run_tools", "handwritten", "off"]
    assert [run.source for run in scripted.tool_runs + live.tool_runs] == ["live", "live"]
    assert cassettes() == [cassette_dir / "app.yaml"]


def test_run_tools_replays_the_model(set_mode, clients, provider, ran):
    @llmtape.tool
    def stock():
        ran.append("stock")
        return "4 left"

    for mode, options in ("record", {}), (None, {"run_tools": True}):
        set_mode(mode)
        with llmtape.tape("app", **options):
            assert ask(clients.openai(), stock()) == "Answer 1 to 4 left"
    assert (len(ran), len(provider.requests)) == (2, 1)


def test_the_spelling_of_a_call_does_not_count(set_mode, track):
    set_mode("record")
    with llmtape.tape("app"):
        track("A7")
    set_mode(None)
    with llmtape.tape("app", repeat=True):
        assert track(order="A7") == track("A7", express=False) == "A7 is at stop 1"


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        (1, 1.0),
        (1, True),
        (1, "1"),
        ([1], (1,)),
        ({1: 2}, {"1": 2}),
        (b"a", "a"),
        ((1,), {"py/tuple": [1]}),
        ({"stream": False}, {}),
    ],
    ids=repr,
)
def test_arguments_of_another_type_miss(set_mode, track, recorded, sent):
    set_mode("record")
    with llmtape.tape("app"):
        track(recorded)
    set_mode(None)
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape("app"):
        track(sent)


def test_a_miss_shows_the_argument_and_fails_the_tape_even_if_caught(set_mode, track, clients):
    other = llmtape.tool(lambda order, express=False: 1, name="other")
    set_mode("record")
    with llmtape.tape("app"):
        track("A7"), other("A8"), ask(clients.openai(), "A8")
    set_mode(None)
    miss = llmtape.CassetteNotFoundError
    with pytest.raises(miss) as raised, llmtape.tape("app"), contextlib.suppress(miss):
        track("A8")
    assert "No answer for the tool track in app" in str(raised.value)
    assert 'arguments.order:\n  - "A7"\n  + "A8"' in str(raised.value)


def test_a_models_miss_is_not_compared_with_a_tool(set_mode, track, clients):
    set_mode("record")
    with llmtape.tape("app"):
        track("A7")
    set_mode(None)
    with pytest.raises(llmtape.LLMTapeError, match="nothing recorded"), llmtape.tape("app"):
        ask(clients.openai())


def test_ignored_arguments_self_and_sentinels_do_not_count(record_and_replay):
    missing, numbers = object(), itertools.count()

    class Shop:
        @llmtape.tool(ignore=["db", "lock"])
        def search(self, db, query, limit=missing, **more):
            return next(numbers)

        @llmtape.tool
        @classmethod
        def opens(cls):
            return next(numbers)

    def program():
        return Shop().search(object(), "tea", lock=threading.Lock()), Shop.opens()

    assert record_and_replay(program) == [(0, 1), (0, 1)]


def test_a_cls_that_is_no_class_counts(set_mode):
    fare = llmtape.tool(lambda cls: f"the {cls} fare")
    set_mode("record")
    with llmtape.tape("app"):
        fare("economy")
    set_mode(None)
    with pytest.raises(llmtape.CassetteNotFoundError, match="business"), llmtape.tape("app"):
        fare("business")


def test_a_decorator_below_may_add_an_argument(set_mode):
    def with_db(function):
        return functools.wraps(function)(lambda *args: function(*args, db=object()))

    class Shop:
        @llmtape.tool
        @with_db
        def search(self, query, db):
            return f"found {query}"

    for mode in "record", None:
        set_mode(mode)
        with llmtape.tape("app") as tape:
            assert Shop().search("tea") == "found tea"
        assert tape.tool_runs[0].arguments == {"1": "tea"}


def test_a_parameter_that_is_no_frameworks_context_counts(set_mode):
    class RunContext(str):
        pass

    @llmtape.tool
    def greet(who: RunContext):
        return who

    set_mode("record")
    with llmtape.tape("app") as tape:
        greet("Ann")
    assert tape.tool_runs[0].arguments == {"who": "Ann"}


class Counter:
    def __init__(self):
        self.count = 0

    def __call__(self, step=1):
        self.count += step
        return self.count


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (datetime.now, ()),
        (time.time_ns, ()),
        (itertools.count().__next__, ()),
        (max, (1, 2)),
        (Counter(), ()),
        (Counter().__call__, (2,)),
        (functools.partial(Counter(), 5), ()),
    ],
)
def test_any_callable_can_be_wrapped(record_and_replay, cassettes, function, args):
    recorded, replayed = record_and_replay(lambda: llmtape.tool(function)(*args))
    assert recorded == replayed
    assert len(cassettes()) == 1


def test_the_wrapper_is_a_plain_function_with_the_signature():
    async def search(query: str, limit: int = 3) -> list[str]:
        """Search the shop."""

    wrapper = llmtape.tool(search)
    assert inspect.isfunction(wrapper) and inspect.iscoroutinefunction(wrapper)
    assert inspect.signature(wrapper) == inspect.signature(search)
    assert (wrapper.__name__, wrapper.__doc__) == ("search", "Search the shop.")
    assert copy.deepcopy(wrapper) is wrapper


def numbers():
    yield 1


async def async_numbers():
    yield 1


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (numbers, {}, "is a generator"),
        (async_numbers, {}, "is a generator"),
        (functools.partial(numbers), {}, "is a generator"),
        ("weather", {}, r"llmtape.tool_call\('weather'"),
        (Counter, {}, "decorates functions"),
        (object(), {}, "below any framework's decorator"),
        (Counter(), {"ignore": ["steps"]}, "no argument 'steps'"),
        (Counter(), {"name": ""}, "name must be text"),
    ],
)
def test_what_cannot_be_taped_is_refused_when_it_is_decorated(target, options, message):
    with pytest.raises(TypeError, match=message):
        llmtape.tool(target, **options)


async def test_parallel_calls_replay_in_any_order(set_mode):
    both = asyncio.Event()

    @llmtape.tool
    async def slow(name):
        await both.wait() if name == "a" else both.set()
        return name * 2

    set_mode("record")
    async with llmtape.tape("app"):
        assert await asyncio.gather(slow("a"), slow("b")) == ["aa", "bb"]
    set_mode(None)
    async with llmtape.tape("app") as tape:
        assert await asyncio.gather(slow("b"), slow("a")) == ["bb", "aa"]
    assert {run.source for run in tape.tool_runs} == {"replayed"}


def test_the_threads_of_a_pool_are_in_the_tape(record_and_replay, track, ran):
    def program():
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(track, "abcdef"))

    recorded, replayed = record_and_replay(program)
    assert (replayed, len(ran)) == (recorded, 6)


class Store:
    def __init__(self, stock):
        self.stock = stock

    @llmtape.tool
    def count(self, item):
        return self.stock

    def plain(self, item):
        return self.stock


def closure(stock):
    return llmtape.tool(lambda item: stock)


@pytest.mark.parametrize(
    "make",
    [lambda n: Store(n).count, lambda n: llmtape.tool(Store(n).plain), closure],
    ids=["method", "bound", "closure"],
)
def test_two_owners_of_one_name_fail_the_recording(set_mode, make):
    first, second = make(1), make(2)
    set_mode("record")
    with llmtape.tape("other arguments"):
        assert (first("tea"), second("jam"), first("tea")) == (1, 2, 1)
    with pytest.raises(llmtape.ConfigError, match="name="), llmtape.tape("app"):
        first("tea"), second("tea")


def test_two_functions_of_one_name_fail_across_entries(set_mode):
    first = llmtape.tool(lambda: 1, name="count")
    second = llmtape.tool(lambda: 2, name="count")
    set_mode("record-missing")
    with llmtape.tape("app"):
        first()
    with pytest.raises(llmtape.ConfigError, match="name="), llmtape.tape("app"):
        second()


def test_each_entry_may_make_its_objects_anew(set_mode):
    set_mode("record-missing")
    for _ in range(2):
        with llmtape.tape("app"):
            assert (Store(1).count("tea"), closure(2)("tea")) == (1, 2)


def test_a_tool_that_runs_after_a_replayed_one_warns(set_mode, track, caplog):
    set_mode("record-missing")
    with llmtape.tape("app"):
        track("A7")
    assert not caplog.text
    set_mode("record-missing")
    with llmtape.tape("app"):
        track("A7"), track("B1")
    assert "runs for real after track was replayed" in caplog.text
    assert "record" in caplog.text.splitlines()[-1].replace("record-missing", "")


def test_a_tool_that_changes_an_argument_fails_the_recording(set_mode, cassettes):
    add = llmtape.tool(lambda item, cart: cart.append(item), name="add")
    set_mode("record")
    way_out = r'`cart` changed while it ran.*ignore=\["cart"\]'
    with pytest.raises(llmtape.CassetteError, match=way_out), llmtape.tape("app"):
        add("tea", [])
    assert cassettes() == []


@pytest.mark.parametrize("around", [dict, lambda order: [{"by": order}]])
def test_the_order_of_a_dict_counts_but_not_that_of_the_arguments(set_mode, around):
    find = llmtape.tool(lambda **given: repr(given["sort"]), name="find")
    set_mode("record")
    with llmtape.tape("app"):
        recorded = find(sort=around({"price": 1, "name": 1}), limit=5)
    set_mode(None)
    with llmtape.tape("app"):
        assert find(limit=5, sort=around({"price": 1, "name": 1})) == recorded
    with pytest.raises(llmtape.CassetteNotFoundError, match="order changed"), llmtape.tape("app"):
        find(sort=around({"name": 1, "price": 1}), limit=5)


def test_masks_and_echoes_apply(set_mode):
    ids = iter(["0" * 7 + "1", "0" * 7 + "2"])

    @llmtape.tool
    def make(id):
        return {"id": id, "status": f"made {id}"}

    for mode in "record", None:
        set_mode(mode)
        id = f"{next(ids)}-0000-4000-8000-000000000000"
        with llmtape.tape("app", mask=["uuid"]):
            assert make(id) == {"id": id, "status": f"made {id}"}


@pytest.mark.parametrize(
    "options", [{"ignore": ["arguments", "host"]}, {"normalize": lambda body: {}}]
)
def test_the_rules_for_model_calls_do_not_apply(set_mode, track, options):
    set_mode("record")
    with llmtape.tape("app", match=["port"], **options):
        track("A7")
    set_mode(None)
    with llmtape.tape("app"):
        assert track("A7") == "A7 is at stop 1"
    with pytest.raises(llmtape.CassetteNotFoundError), llmtape.tape("app", **options):
        track("A8")


def test_production_loads_no_engine(project):
    done = project.run(
        """
        import sys, llmtape
        print(llmtape.tape(llmtape.tool(lambda: 7))(), "yaml" in sys.modules)
        """,
        env={"LLMTAPE_MODE": "off"},
    )
    assert done.stdout == "7 False\n"
