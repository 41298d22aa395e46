"""The plugin's hooks.

PYTEST_DONT_REWRITE: without this word, a second session in one process warns of this file.
"""

import re
import sys
from argparse import Namespace
from collections.abc import Generator
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pytest

from llmtape._errors import LLMTapeError
from llmtape._pytest import fixtures, options, pyfakefs, pytester
from llmtape._pytest.state import (
    PER_TEST,
    STATE,
    Registry,
    State,
    mockllm_is_loaded,
    takes_vcr_names,
)


class _Hooks:
    @pytest.hookspec(historic=True)
    def pytest_llmtape_configure(self, config: pytest.Config, registry: Registry) -> None:
        """Add named masks and normalizers."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(_Hooks)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_own(parser)
    if not find_spec("pytest_mockllm"):
        options.add_shared(parser)


def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> None:
    # Only now is it known which plugins load. A flag that is added twice stops pytest.
    adds_shared = find_spec("pytest_mockllm") and not mockllm_is_loaded(early_config.pluginmanager)
    if adds_shared:
        options.add_shared(parser)
    if has_vcr_names := takes_vcr_names(early_config):
        from llmtape._pytest.vcr_names import add_flags

        add_flags(parser)
    is_extended = adds_shared or has_vcr_names
    flags = parser.parse_known_args(args) if is_extended else early_config.known_args_namespace
    _begin(early_config, flags, has_vcr_names)


def _begin(config: pytest.Config, flags: Namespace, has_vcr_names: bool) -> None:
    state = config.stash[STATE] = State(config, flags, has_vcr_names)
    config.stash[PER_TEST] = None
    if state.has_shared_names:
        config.pluginmanager.register(fixtures, "llmtape-fixtures")
    if has_vcr_names:
        from llmtape._pytest import vcr_names

        config.pluginmanager.register(vcr_names, "llmtape-vcr")
    if state.is_pytest_vcr:  # Of two plugins' fixtures with one name, the later one holds.
        from llmtape._pytest import pytest_vcr

        config.pluginmanager.register(pytest_vcr, "llmtape-pytest-vcr")


def pytest_configure(config: pytest.Config) -> None:
    if STATE not in config.stash:  # A conftest.py has loaded the plugin.
        _begin(config, config.option, takes_vcr_names(config))
    state = config.stash[STATE]
    if run := getattr(config, "workerinput", {}).get("llmtape_run"):
        state.join_run(run)
    for marker in options.MARKERS:
        config.addinivalue_line("markers", marker)
    config.hook.pytest_llmtape_configure.call_historic(
        kwargs={"config": config, "registry": state.registry}
    )
    if config.getoption("llm_prune") or _is_under_prune(state):
        from llmtape._pytest.prune import Attendance, Pruning

        if config.getoption("llm_prune") and not hasattr(config, "workerinput"):
            config.pluginmanager.register(Pruning(config, state), "llmtape-prune")
        config.pluginmanager.register(Attendance(config, state), "llmtape-attendance")
    if state.is_on("llm_stats") and not config.getoption("no_llm_stats"):
        from llmtape._pytest.summaries import Stats

        state.pin_cache()
        config.pluginmanager.register(Stats(config, state), "llmtape-stats")


def _is_under_prune(state: State) -> bool:
    if not state.is_part_of_a_command:
        return False
    from llmtape._run.prune_guard import SEAL
    from llmtape._run.run import run_folder

    return (run_folder(state.run) / SEAL).exists()


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["llmtape_run"] = node.config.stash[STATE].run


def pytest_report_header(config: pytest.Config) -> str | None:
    state = config.stash[STATE]
    if not state.has_shared_names:
        return (
            "llmtape: pytest-mockllm has taken --llm-record, llm_recorder and the mock fixtures. "
            "For llmtape's, uninstall it or pass -p no:mockllm."
        )
    if state.record_flag in (None, "none", "replay"):
        return None
    return (
        f"llmtape: --llm-record={state.record_flag} makes live calls, "
        "also in the @tape functions that tests call."
    )


@pytest.fixture(scope="session")
def llmtape_config() -> dict[str, Any]:
    """Override this, in any scope, with options of `llmtape.tape` and `allowed_hosts`."""
    return {}


@pytest.fixture(scope="session")
def llm_server() -> Generator[Any]:
    """A local server that answers child processes from the running test's tape or mocks."""
    from llmtape._api.serve import serve

    with serve() as server:
        yield server


@pytest.fixture
def _llmtape(request: pytest.FixtureRequest, llmtape_config: object) -> Generator[Any]:
    from llmtape._pytest.per_test import PerTest

    stash, vcr = request.config.stash, None
    state = stash[STATE]
    if _uses_vcr_names(request.node, state):
        from llmtape._pytest.vcr_options import VcrOptions

        vcr = VcrOptions.of_test(request)
    per_test = stash[PER_TEST] = PerTest(request.node, state, llmtape_config, vcr)
    yield per_test
    per_test.close()


@pytest.hookimpl(tryfirst=True)  # or a plugin that reruns tests would skip the marker's check
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if not (item.config.getoption("llm_faults") or item.get_closest_marker("llm_faults")):
        return None
    from llmtape._pytest.sweeping import run_test

    run_test(item, nextitem)
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None]:
    pytester.put_back()
    pyfakefs.before(item)
    state = item.config.stash[STATE]
    state.test = item.nodeid
    names = getattr(item, "fixturenames", None)
    if names is not None and ("_llmtape" in names or _is_marked(item, state)):
        # A new list: the cases of a parametrized test share theirs.
        item.fixturenames = list(dict.fromkeys(["_llmtape", *names]))  # type: ignore[attr-defined]
    yield
    if per_test := item.config.stash[PER_TEST]:
        per_test.start()


def _is_marked(item: pytest.Item, state: State) -> bool:
    markers = {marker.name for marker in item.iter_markers()}
    if state.has_shared_names and markers & {"llm_record", "llm_replay"}:
        return True
    if markers & {"llm_block_network", "llm_untaped"} or _uses_vcr_names(item, state):
        return True
    may_use_cassette = state.is_pytest_vcr and "vcr" in getattr(item, "fixturenames", ())
    return may_use_cassette or bool(item.config.getoption("llm_block_network"))


def _uses_vcr_names(item: pytest.Item, state: State) -> bool:
    return state.has_vcr_names and bool(
        item.get_closest_marker("vcr")
        or item.get_closest_marker("block_network")
        or item.config.getoption("block_network", False)
    )


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: Any, request: pytest.FixtureRequest
) -> Generator[None, Any, Any]:
    per_test = request.config.stash[PER_TEST]
    with per_test.around_fixture(fixturedef.func, request) if per_test else nullcontext():
        value = yield
    asyncio = sys.modules.get("asyncio")
    # Not `isinstance`, which would wake a lazy proxy.
    if asyncio and issubclass(type(value), asyncio.AbstractEventLoop):
        request.addfinalizer(lambda: _finish_streams(value))
    return value


def _finish_streams(loop: object) -> None:
    if streams := sys.modules.get("llmtape._exchange.async_streams"):  # loaded once one is recorded
        streams.finish_streams_of(loop)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    try:
        yield
        if per_test := item.config.stash[PER_TEST]:
            per_test.raise_swallowed_miss()
    except LLMTapeError as error:
        from llmtape._util.tracebacks import shorten

        shorten(error)
        raise


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    per_test = item.config.stash[PER_TEST]
    if "llmtape._run.run" in sys.modules and not (per_test and per_test.session):
        report.llmtape_may_hide_misses = True  # type: ignore[attr-defined]
    if per_test:
        per_test.error = per_test.error or (call.excinfo and call.excinfo.value)
        if call.when == "teardown":
            item.config.stash[PER_TEST] = None
            per_test.finish()
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)  # so that it comes after pytest's own summary
def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> Generator[None]:
    yield
    if _did_more_than_replay(config.stash[STATE].run):
        from llmtape._pytest.summaries import report

        report(terminalreporter, config.stash[STATE])
    if config.getoption("llm_faults"):
        from llmtape._pytest import sweeping

        sweeping.report(terminalreporter)


def _did_more_than_replay(run: str) -> bool:
    """Most runs have nothing to report, and should not wait for their journals to be parsed."""
    from llmtape._util.cache_folder import cache_dir, folder_of_run

    if journal := sys.modules.get("llmtape._run.journal"):  # Or only a child has used llmtape.
        journal.flush_journals()
    files = Path(folder_of_run(cache_dir(), run)).glob("*.jsonl")
    return any(re.search(rb'"event": "(?!entered|replayed)', file.read_bytes()) for file in files)
