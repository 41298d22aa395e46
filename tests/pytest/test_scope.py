"""Which calls belong to a test's tape, and what a miss does to the test."""

import shlex

import pytest


def round_trip(suite, *args, **outcomes):
    recorded = suite.run("--llm-record", *args, **outcomes).sent
    suite.drop_keys()
    assert suite.run(*args, **outcomes).sent == []
    return recorded


def test_other_fixtures_are_inside_the_tape_whatever_their_order(suite):
    suite.write(
        "test_a.py",
        """
        @pytest.fixture(autouse=True)
        def automatic(): ask("automatic")
        @pytest.fixture
        def chat():
            yield ask("set-up")
            ask("teardown")
        def test_before(chat, llm_recorder): assert llm_recorder.call_count == 2
        @pytest.mark.llm_record
        def test_marked(chat): pass
        """,
    )
    assert round_trip(suite, passed=2) == ["automatic", "set-up", "teardown"] * 2
    assert suite.cassettes() == ["test_a/test_before"] * 3 + ["test_a/test_marked"] * 3


def test_a_wider_fixture_has_its_own_tape_whichever_test_comes_first(suite):
    suite.write(
        "test_a.py",
        """
        @pytest.fixture(scope="module")
        def index():
            yield ask("set-up")
            ask("teardown")
        @pytest.fixture(scope="session")
        def late(): return ask("late")

        def test_a(index, llm_recorder, request): request.getfixturevalue("late"), ask("a")
        def test_b(llm_recorder, index, request): request.getfixturevalue("late"), ask("b")
        def test_c(mock_openai, index): assert index == "Answer 1 to set-up"
        def test_untaped(): assert llmtape.current() is None
        """,
    )
    assert round_trip(suite, passed=4) == ["set-up", "late", "a", "b", "teardown"]
    names = ["index", "index", "late", "test_a", "test_b"]
    assert suite.cassettes() == [f"test_a/{name}" for name in names]
    assert suite.run("test_a.py::test_b", passed=1).sent == []
    assert suite.run("test_a.py::test_c", passed=1).sent == []


def test_a_tape_that_a_wider_fixture_holds_open_encloses_each_tests_own(suite):
    suite.write(
        "test_a.py",
        """
        @pytest.fixture(scope="module", autouse=True)
        def outer():
            with llmtape.tape("outer") as tape:
                yield tape
        def test_a(llm_recorder): ask()
        def test_b(llm_recorder): ask()
        def test_untaped(outer):
            ask()
            assert outer.call_count == 3
        """,
    )
    suite.write("test_b.py", "def test_after(): assert llmtape.current() is None")
    round_trip(suite, passed=4)
    assert suite.cassettes() == ["outer", "test_a/test_a", "test_a/test_b"]


def test_async_tests_threads_unittest_and_late_fixtures_are_taped(suite):
    suite.write(
        "test_a.py",
        """
        import unittest
        from concurrent.futures import ThreadPoolExecutor
        import openai, pytest_asyncio
        from tests.support.calls import ask_async, send

        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()  # Its thread is older than any test.

        async def asked(prompt):
            async with openai.AsyncOpenAI() as client:
                return await ask_async(client, prompt)

        @pytest_asyncio.fixture
        async def chat():
            yield await asked("set-up")
            await asked("teardown")

        @pytest.fixture(scope="module", params=["asyncio", "trio"])
        def anyio_backend(request): return request.param

        @pytest.mark.asyncio
        async def test_asyncio(chat, llm_recorder): await asked("asyncio")

        @pytest.mark.asyncio
        async def test_stream_left_early(llm_recorder):
            async for _ in await send(openai.AsyncOpenAI(), "stream", stream=True):
                break

        @pytest.mark.anyio
        async def test_anyio(llm_recorder, anyio_backend): await asked(anyio_backend)

        def test_thread(llm_recorder):
            pool.submit(ask, "thread").result()
            pool.shutdown()

        def test_late(request):
            request.getfixturevalue("llm_recorder")
            ask("late")

        @pytest.mark.llm_record
        class TestOld(unittest.TestCase):
            def setUp(self): ask("setUp")
            def test_a(self): ask("unittest")
        """,
    )
    sent = round_trip(suite, "--asyncio-mode=strict", passed=7)
    assert len(sent) == len(suite.cassettes()) == 10


def test_a_swallowed_miss_fails_the_test_itself_and_only_once(suite):
    suite.write(
        "test_a.py",
        """
        import contextlib
        pytestmark = pytest.mark.llm_record

        def swallow():
            with contextlib.suppress(Exception):
                ask()

        @pytest.fixture
        def early(): swallow()
        @pytest.fixture
        def late():
            yield
            swallow()
        @pytest.fixture
        def broken(): ask()

        def test_in_body(): swallow()
        def test_in_set_up(early): pass
        def test_in_teardown(late): pass
        def test_raised(): ask()
        def test_raised_in_set_up(broken): pass
        def test_other_failure(): assert swallow()
        def test_skipped(): swallow(), pytest.skip()
        def test_acknowledged(llm_recorder):
            swallow()
            llm_recorder.misses.clear()
        """,
    )
    result = suite.run("-vv", failed=4, errors=2, passed=2, skipped=1)
    result.stdout.fnmatch_lines(
        [
            "FAILED *test_in_body - *CassetteNotFoundError*",
            "FAILED *test_in_set_up - *CassetteNotFoundError*",
            "FAILED *test_other_failure - assert None",
            "ERROR *test_in_teardown - *CassetteNotFoundError*",
            "*llmtape: 6 misses*",
        ]
    )


def test_a_run_with_misses_ends_with_commands_that_mend_them(suite, monkeypatch):
    source = """
        @pytest.mark.parametrize("_", ["a b"])
        def test_changed(llm_recorder, _): ask("{}")
        def test_expected(llm_recorder):
            with pytest.raises(llmtape.CassetteNotFoundError):
                llmtape.tape(mode="replay")(ask)()
            llm_recorder.misses.clear()
    """
    suite.write("sub/test_a.py", source.format("old"))
    monkeypatch.chdir(suite.root / "sub")
    suite.run("--llm-record", "--llm-cassette-dir=tapes", passed=2)
    suite.write("sub/test_a.py", source.format("new"))
    result = suite.run("--llm-cassette-dir=tapes", failed=1, passed=1)
    command = "pytest 'test_a.py::test_changed[a b]' --llm-cassette-dir=tapes "
    command += "--llm-record=record-missing"
    assert result.outlines[-4].startswith("  llmtape accept -- pytest ")
    assert "--llm-cassette-dir=tapes" in result.outlines[-4]
    assert result.outlines[-2] == f"  {command}"
    assert any(line.startswith("E") and line.endswith(command) for line in result.outlines)
    assert suite.run(*shlex.split(command)[1:], passed=1).sent == ["new"]
    suite.run("--llm-cassette-dir=tapes", passed=2)


def test_a_miss_at_import_is_mended_by_the_same_run_in_another_mode(suite):
    suite.write("test_a.py", "llmtape.tape(ask)()\ndef test_a(): pass")
    command = shlex.split(suite.run("-x", errors=1).text.rpartition("missing:\n")[2].split("\n")[0])
    assert [*command[:2], command[-1]] == ["pytest", "-x", "--llm-record=record-missing"]
    assert suite.run(*command[1:], passed=1).sent == ["Hi"]


def test_a_failure_that_is_no_miss_says_nothing_of_llmtape(suite):
    suite.write("test_a.py", "def test_a(llm_recorder): assert False")
    suite.run(failed=1).stdout.no_fnmatch_line("*llmtape[: ]*")


@pytest.mark.parametrize("flags", [[], ["-n1"]])
def test_a_miss_that_is_caught_in_an_untaped_test_is_shown(suite, flags):
    suite.use_no_sdk()
    source = """
        import contextlib
        def test_a():
            with contextlib.suppress(Exception):
                llmtape.tape(ask)()
        def test_b(): pass
    """
    suite.write("test_a.py", source)
    suite.run(*flags, passed=2).stdout.fnmatch_lines(
        [
            "These tests passed, but a miss was caught*",
            "  test_a.py::test_a",
            "To record what is missing:",
            "  pytest test_a.py::test_a --llm-record=record-missing",
        ],
        consecutive=True,
    )


def test_set_up_methods_are_named_after_their_class_or_module(suite):
    source = """
        import unittest
        pytestmark = pytest.mark.llm_record
        def setup_module(): ask()
        class TestPlain:
            def setup_class(cls): ask()
            def test_a(self): pass
        class TestUnit(unittest.TestCase):
            @classmethod
            def setUpClass(cls): ask()
            def test_a(self): pass
    """
    suite.write("test_a.py", source)
    round_trip(suite, passed=2)
    suite.run("--llm-prune", passed=2)
    assert suite.cassettes() == ["test_a/TestPlain.setup", "test_a/TestUnit.setup", "test_a/setup"]


def test_a_stream_left_early_is_saved_before_a_fixture_closes_its_loop(suite):
    source = """
        import asyncio, openai

        @pytest.fixture
        def loop():  # as in pytest-asyncio 0.24, which leaves tasks pending
            loop = asyncio.new_event_loop()
            yield loop
            loop.close()

        @pytest.fixture(scope="module")
        def client():
            return openai.AsyncOpenAI()

        def test_a(loop, client, llm_recorder):
            async def peek():
                stream = await client.chat.completions.create(model="m", messages=[{"role": "user",
                    "content": "Hi"}], stream=True)
                await anext(stream)
                return stream
            loop.stream = loop.run_until_complete(peek())
    """
    suite.write("test_a.py", source)
    suite.run("--llm-record", fresh=True, passed=1)
    assert suite.cassettes() == ["test_a/test_a"]
