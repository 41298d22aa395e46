"""What one pytest session keeps, and what it changes in the process until it ends."""

import os
import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from llmtape._config import process
from llmtape._config.options import translated
from llmtape._config.settings import default_mode, project, project_root
from llmtape._errors import ConfigError
from llmtape._pytest import imports, pytester

if TYPE_CHECKING:
    from llmtape._run.summary import Summary
    from llmtape._tape.session import Session

_Normalizer = Callable[[dict[str, Any]], dict[str, Any]]
_CONFIG_FILES = ("pyproject.toml", ".llmtape.toml")
_ROOT_MARKERS = ("pyproject.toml", ".llmtape.toml", ".git", "setup.py")
_OTHER_VCR_PLUGINS = ("recording", "pytest_recording.plugin", "vcr", "cassetter")


class Registry:
    """What `pytest_llmtape_configure` is given."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.normalizers: dict[str, _Normalizer] = {}

    def register_mask(self, name: str, pattern: str | re.Pattern[str]) -> None:
        """Let `name` stand for a regular expression in every `mask`."""
        from llmtape._request.masks import register_mask

        self._config.add_cleanup(register_mask(name, pattern))

    def register_normalizer(self, name: str, function: _Normalizer) -> None:
        """Let `name` stand for a function in the `normalize` of markers and `llmtape_config`."""
        self.normalizers[name] = function


class State:
    def __init__(self, config: pytest.Config, flags: Namespace, has_vcr_names: bool) -> None:
        self._config = config
        self._patch = patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        config.add_cleanup(pytester.remember)
        pytester.put_back()
        imports.spare_own_modules(config)
        self.registry = Registry(config)
        self.test: str | None = None  # the id of the one that is running
        self.at_tape_end: list[Callable[[pytest.Item, Session], None]] = []
        self.has_shared_names = not mockllm_is_loaded(config.pluginmanager)

        shared = vars(flags) if self.has_shared_names else {}
        self.record_flag: str | None = shared.get("llm_record")
        self.has_vcr_names = has_vcr_names
        self.is_pytest_vcr = has_vcr_names and _vcr_marker(config) == "pytest-vcr"
        if has_vcr_names and not self.record_flag:
            is_off = getattr(flags, "disable_recording", False)
            self.record_flag = "off" if is_off else getattr(flags, "record_mode", None)
        self.on_vcr_test: Callable[[Any], None] | None = None  # It gets the `VcrOptions`.
        self._folder_flag: str | None = shared.get("llm_cassette_dir")
        self._change(start_dir=str(_start_dir(config)), pytest_command=self._command_if_running)
        self._change(pytest_words=["pytest", *map(str, config.invocation_params.args)])
        if budget := getattr(flags, "llm_budget", None):
            self._change(budget=budget)
            patch.setenv(process.BUDGET, budget)
        if self.record_flag:
            mode = str(translated(self.record_flag))
            self._change(mode=mode)  # holds even if a test clears the environment
            patch.setenv("LLMTAPE_MODE", mode)  # for the processes that tests start
        if self._folder_flag:
            patch.setenv("LLMTAPE_CASSETTE_DIR", str(self.from_rootdir(self._folder_flag)))

        self._change(program=process.PYTEST)
        patch.setenv(process.PROGRAM, process.PYTEST)
        is_owned = self.is_part_of_a_command = os.environ.get("LLMTAPE_RUN_OWNER") == "command"
        self.join_run((is_owned and os.environ.get("LLMTAPE_RUN")) or process.new_run_id())
        has_flag = any(value for name, value in vars(flags).items() if name.startswith("llm_"))
        if has_flag or os.environ.get("LLMTAPE_MODE"):
            self.pin_cache()
        refuses = self._watch_untaped()
        imports.allow_missing_keys(config, refuses or (self.has_shared_names and has_flag))

    def _watch_untaped(self) -> bool:
        if _configured(self._config, "untaped") != "refuse":
            # A test may well call a fake of its own on loopback, with no thought of llmtape.
            if (is_set_up := self._is_set_up()) and process.state.untaped_applies == "nowhere":
                self._change(untaped_applies="beyond loopback")
            return is_set_up
        with _as_usage_error():
            if default_mode() != "replay":
                return False
        self._change(untaped_applies="everywhere")
        self._patch.setenv("PYTHONPATH", process.with_startup(os.environ.get("PYTHONPATH")))
        return True

    def _is_set_up(self) -> bool:
        """Whether the project has llmtape's config or cassette folder."""
        root = project_root(process.state.start_dir)
        folder = os.environ.get("LLMTAPE_CASSETTE_DIR") or ".cassettes"
        if (root / folder).is_dir() or (root / ".llmtape.toml").is_file():
            return True
        if self.has_shared_names and self._config.getini("llm_cassette_dir"):
            return True
        shared = root / "pyproject.toml"
        return os.access(shared, os.R_OK) and b"tool.llmtape" in shared.read_bytes()

    def join_run(self, name: str) -> None:
        self.run = name
        self._patch.setenv("LLMTAPE_RUN", name)
        self._change(run=name)

    def pin_cache(self) -> None:
        """Tests move the home folder, but all of a run's journals and locks must lie together."""
        from llmtape._util.cache_folder import cache_dir

        self._patch.setenv("LLMTAPE_CACHE_DIR", cache_dir())
        self._change(cache_dir=cache_dir())

    @cached_property
    def summary(self) -> "Summary":
        """Once all tests have ended."""
        from llmtape._run.run import run_folder
        from llmtape._run.summary import Summary

        return Summary(run_folder(self.run))

    def is_on(self, name: str) -> bool:
        """By a flag or an ini key that pytest-mockllm has too."""
        return self.has_shared_names and (self._config.getoption(name) or self._config.getini(name))

    def from_rootdir(self, folder: str) -> os.PathLike[str]:
        return self._config.rootpath / os.path.expanduser(folder)

    def command(self, tests: list[str], mode: str) -> str:
        """The command that runs these tests in a mode. With none, it runs what this session did."""
        from llmtape._run.shell_hints import command_line

        words = list(map(self._as_typed, tests))
        if not tests:
            words = list(process.state.pytest_words or ())[1:]
        elif self._folder_flag:
            words.append(f"--llm-cassette-dir={self._folder_flag}")
        if self.has_shared_names:
            return command_line(["pytest", *words, f"--llm-record={mode}"])
        return command_line(["pytest", *words], mode)

    def _change(self, **values: object) -> None:
        self._config.add_cleanup(process.change(**values))

    def _command_if_running(self, test: str, mode: str) -> str | None:
        return self.command([test], mode) if test == self.test else None

    def _as_typed(self, test: str) -> str:
        """A test's id starts at rootdir, but an argument where pytest was started."""
        file, colons, rest = test.partition("::")
        path = os.path.relpath(self._config.rootpath / file, self._config.invocation_params.dir)
        return path.replace(os.sep, "/") + colons + rest


STATE = pytest.StashKey[State]()
PER_TEST = pytest.StashKey[Any]()  # the `PerTest` of the test that is running, or None


def _start_dir(config: pytest.Config) -> Path:
    """With no file to mark the project, rootdir follows the working directory. Cassettes don't."""
    rootdir = config.rootpath
    if config.inipath is None and not config.known_args_namespace.rootdir:
        home = Path(os.path.expanduser("~"))
        for folder in (rootdir, *rootdir.parents):
            if folder == home or any(os.path.exists(folder / name) for name in _ROOT_MARKERS):
                break
            if os.path.isdir(folder / ".cassettes"):
                return folder
    return rootdir


def _configured(config: pytest.Config, key: str) -> object:
    """A key of the config. Projects that don't have it must not pay for loading that."""
    start = _start_dir(config)
    files = (folder / name for folder in (start, *start.parents) for name in _CONFIG_FILES)
    if not any(os.access(f, os.R_OK) and key.encode() in f.read_bytes() for f in files):
        return None
    with _as_usage_error():
        return project(str(start)).options.get(key)


@contextmanager
def _as_usage_error() -> Iterator[None]:
    """Going on would let out what was meant to be taped or refused."""
    try:
        yield
    except ConfigError as error:
        raise pytest.UsageError(str(error)) from None


def takes_vcr_names(config: pytest.Config) -> bool:
    if any(map(config.pluginmanager.has_plugin, _OTHER_VCR_PLUGINS)):
        return False
    return bool(_vcr_marker(config))


def _vcr_marker(config: pytest.Config) -> object:
    configured = _configured(config, "vcr_marker")
    if process.MIGRATION not in os.environ:
        return configured
    from llmtape._commands.migrate.findings import old_plugins

    installed = old_plugins()
    is_the_one = "vcr" in installed and "recording" not in installed
    return "pytest-vcr" if is_the_one else configured or True


def mockllm_is_loaded(plugins: pytest.PytestPluginManager) -> bool:
    return plugins.has_plugin("mockllm") or plugins.has_plugin("pytest_mockllm.plugin")
