"""--llm-faults and the marker llm_faults."""

import re

import pytest

TESTS = """
    LOG = []

    @pytest.fixture(scope="module")
    def database():
        LOG.append("up")
        yield
        assert LOG.count("up") == 1

    @pytest.fixture
    def basket(database, tmp_path):
        (tmp_path / "mine").mkdir()
        return []

    @pytest.mark.llm_record
    def test_hello(basket):
        basket.append(ask())
        assert basket == ["Answer 1 to Hi"]

    def test_no_tape():
        LOG.append("once")
        assert LOG.count("once") == 1
"""


def section(result):
    return result.text.partition("llmtape: faults")[2].splitlines()[1:]


@pytest.fixture
def recorded(suite):
    suite.write("test_a.py", TESTS)
    suite.run("--llm-record=record-missing", passed=2)
    return suite


@pytest.mark.parametrize("flags", [(), ("--llm-record=record",), ("-n2",)])
def test_it_reports_on_the_tests_as_they_are(recorded, flags):
    if "--llm-record=record" in flags:
        recorded.provider.requests.clear()
    result = recorded.run("--llm-faults", "--llm-stats", *flags, fresh="-n2" in flags, passed=2)
    assert result.ret == 0
    assert len(result.sent) == ("--llm-record=record" in flags)
    assert "0 missed" in result.text and "miss " not in result.text
    lines = section(result)
    assert lines[0] == "test_a.py::test_hello: 7 faults, 3 different, 4 raised"
    assert lines[1].startswith("  different   model call 1, length: went on with half an answer at")
    assert "assert ['Answer '] == ['Answer 1 to Hi']" in lines[1]
    assert lines[2].strip() == 'override={1: llmtape.error("length")}'
    assert re.search(
        r"RateLimitError at test_a.py:\d+\s+and 3 more: outage, timeout, cut", result.text
    )


def test_the_marker_is_a_gate(suite):
    source = """
        import openai

        def retried():
            with openai.OpenAI() as client:
                return client.responses.create(model="m", input="Hi").output_text

        @pytest.mark.llm_faults("rate_limit", "timeout")
        @pytest.mark.llm_record(script=["Yes"])
        class TestIt:
            def test_recovers(self, llm_recorder):
                assert not vars(self)
                self.answer = retried()
                assert (self.answer, llm_recorder.call_count) == ("Yes", 1)

            def test_does_not(self):
                assert ask() == "Yes"

        @pytest.mark.llm_faults("rate_limit")
        def test_under_a_mock(mock_openai):
            mock_openai.add_response("Yes")
            assert (retried(), mock_openai.call_count) == ("Yes", 1)

        @pytest.mark.llm_faults("ratelimit")
        def test_typo():
            pass

        @pytest.mark.llm_faults
        def test_no_call():
            pass

        @pytest.mark.llm_faults("broken_json")
        @pytest.mark.llm_record(script=["Yes"])
        def test_no_json():
            ask()
        """
    suite.write("test_a.py", source)
    result = suite.run(passed=2, failed=4)
    assert "model call 1, rate_limit: RateLimitError at test_a.py:" in result.text
    assert "'ratelimit' is no fault. The faults are rate_limit, outage," in result.text
    assert "saw no taped call" in result.text and "can get broken_json" in result.text
    assert "llmtape: faults" not in result.text


def test_it_names_what_it_had_to_skip(suite):
    source = """
        import unittest

        RUNS = []

        @pytest.mark.llm_record(script=["Yes"])
        def test_only_once():
            RUNS.append(ask())
            assert len(RUNS) == 1

        @pytest.mark.llm_record(endpoints=["!localhost"])
        def test_live():
            ask()

        @pytest.mark.llm_record(script=["Yes"])
        def test_fails():
            assert ask() == "No"

        class TestOld(unittest.TestCase):
            @llmtape.tape(script=["Yes"])
            def test_it(self):
                self.assertEqual(ask(), "Yes")
        """
    suite.write("test_a.py", source)
    result = suite.run("--llm-faults", passed=3, failed=1)
    text = "\n".join(section(result))
    assert text.startswith("test_a.py::TestOld::test_it: 7 faults, 3 different, 4 raised")
    assert "assert 2 == 1\n  test_a.py::test_only_once" in text
    assert "would go out live.\n  test_a.py::test_live" in text
    assert result.sent == ["Hi"]


def test_a_subtest_is_not_run_again(suite):
    if not hasattr(pytest, "Subtests"):
        pytest.skip("This pytest has none.")
    source = """
        @pytest.mark.llm_record(script=["Yes"])
        def test_it(subtests):
            with subtests.test():
                assert ask() == "Yes"
        """
    suite.write("test_a.py", source)
    result = suite.run("--llm-faults")
    assert result.ret == 0 and "can't run subtests" in result.text


def test_a_wider_fixtures_error_is_still_reported(suite):
    source = """
        @pytest.fixture(scope="module")
        def broken():
            yield
            print("Closing")
            raise KeyError

        @pytest.mark.llm_record(script=["Yes"])
        async def test_it(broken):
            ask()
        """
    suite.write("test_a.py", source)
    text = suite.run("--llm-faults", passed=1, errors=1).text
    assert "7 faults" in text and re.search(r"Captured stdout teardown -+\nClosing", text)


def test_other_plugins_neither_skip_the_gate_nor_end_the_sweep(suite):
    plugin = """
        import pytest

        class Hooks:
            @pytest.hookspec
            def pytest_timeout_cancel_timer(self, item): ...

        class Plugin:
            def pytest_runtest_protocol(self):
                return True

            def pytest_timeout_cancel_timer(self, item):
                item.module.TIMER.clear()

        def pytest_configure(config):
            if not hasattr(config.hook, "pytest_timeout_cancel_timer"):
                config.pluginmanager.add_hookspecs(Hooks)
            config.pluginmanager.register(Plugin())
        """
    source = """
        TIMER = []

        @pytest.mark.llm_faults("outage")
        @pytest.mark.llm_record(script=["Yes"])
        def test_it():
            assert not any(TIMER)
            TIMER.append(not hasattr(test_it, "has_run"))
            test_it.has_run = ask()
        """
    suite.write("conftest.py", plugin)
    suite.write("test_a.py", source)
    assert "1 fault, 1 raised" in suite.run(failed=1).text


def test_a_hang_leaves_later_tests_alone(suite):
    source = """
        import contextlib, threading
        from llmtape._tape import trial

        RUNS = []
        pytestmark = pytest.mark.usefixtures("impatient")

        @pytest.fixture(scope="module")
        def impatient():
            with pytest.MonkeyPatch.context() as patch:
                yield patch.setattr(trial, "_PATIENCE", 0.25)

        @pytest.fixture
        def done():
            yield (event := threading.Event())
            event.wait()

        @pytest.mark.llm_faults("outage")
        @pytest.mark.llm_record(script=["Yes"])
        def test_hangs_twice(done):
            with contextlib.suppress(Exception):
                ask()
                done.set()
            done.wait()

        @pytest.mark.llm_faults("outage")
        @pytest.mark.llm_record(script=["Yes"])
        def test_hangs_when_run_again():
            RUNS.append(ask())
            threading.Event().wait(None if len(RUNS) > 1 else 0)

        @pytest.mark.llm_record(script=["No"])
        def test_later():
            assert ask() == "No"
        """
    suite.write("test_a.py", source)
    text = suite.run(passed=1, failed=2).text
    assert "was still waiting" in text and "It fails when run again: Stop: The sweep gave" in text


def test_ctrl_c_keeps_the_report_so_far(suite):
    source = """
        RUNS = []

        @pytest.mark.parametrize("case", range(2))
        @pytest.mark.llm_record(script=["Yes"])
        def test_it(case):
            RUNS.append(case)
            if sum(RUNS) == 3:
                raise KeyboardInterrupt
            ask()
        """
    suite.write("test_a.py", source)
    result = suite.run("--llm-faults", fresh=True)
    assert result.ret == 2 and "test_it[0]: 7 faults" in result.text


def test_a_hypothesis_test_is_not_run_again(suite):
    source = """
        @pytest.mark.hypothesis  # as its plugin marks them
        @pytest.mark.llm_record(script=["Yes"])
        def test_it():
            ask()
        """
    suite.write("test_a.py", source)
    assert "or Hypothesis tests" in suite.run("--llm-faults", "-omarkers=hypothesis", passed=1).text


def test_many_tests_give_one_page():
    from llmtape._sweep.outcomes import HALF, OUTCOMES, Row
    from llmtape._sweep.report import table

    def rows(number):
        for outcome in OUTCOMES:
            yield Row("model call 1", "cut", outcome, "", "override", f"at line {number % 50}")
        yield Row("model call 1", "length", "different", HALF, "override", HALF + str(number))

    tests = {f"test_{number}": list(rows(number)) for number in range(200)}
    lines = list(table(tests, is_whole=False))
    assert len(lines) < 50
    assert lines[0].startswith("200 tests: 1,200 faults, 200 repeated, 400 different")
    assert lines[2].strip() == "and 3 more in 3 tests: cut"
    assert next(line for line in lines if line.startswith("  different")).endswith(HALF)
    assert sum("and 46 more causes, which -v shows" in line for line in lines) == 2
    assert len(list(table(tests, is_whole=True))) > 200
