"""The flags, markers, hook and fixtures of vcrpy's plugins, which `vcr_marker` turns on."""

from pathlib import Path
from typing import Any

import pytest

from llmtape._pytest.state import STATE

_MODES = ("none", "once", "new_episodes", "all", "rewrite")
_MARKERS = (
    "vcr(*cassettes, **config): run the test in a tape, and refuse its other remote traffic",
    "block_network(allowed_hosts=None): refuse connections to all other hosts",
    "default_cassette(name): the old cassette that `llmtape migrate` reads",
)


def add_flags(parser: pytest.Parser) -> None:
    add = parser.getgroup("llmtape").addoption
    add(
        "--record-mode",
        "--vcr-record",
        "--vcr-record-mode",
        choices=_MODES,
        help="As --llm-record.",
    )
    add("--disable-recording", "--disable-vcr", action="store_true", help="As --llm-record=off.")
    add("--block-network", action="store_true", help="As @pytest.mark.block_network on each test.")
    add("--allowed-hosts", help="Regexes for the start of hosts that stay reachable, with commas.")
    add("--allow-private-ips", action="store_true", help="Local addresses stay reachable.")


class _Hooks:
    @pytest.hookspec
    def pytest_recording_configure(self, config: pytest.Config, vcr: object) -> None:
        """Called only to learn of the old cassettes, and of hooks that hide text."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(_Hooks)


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)


@pytest.fixture
def vcr(request: pytest.FixtureRequest) -> object:
    """As llm_recorder in a test that is marked `vcr`, and None in any other."""
    if not request.node.get_closest_marker("vcr"):
        return None
    per_test = request.getfixturevalue("_llmtape")
    return per_test.recorder() if per_test.session else None


@pytest.fixture(scope="session")
def vcr_config() -> dict[str, Any]:
    """Override this with vcrpy's options. llmtape follows those that it has too."""
    return {}


@pytest.fixture(scope="session")
def record_mode(pytestconfig: pytest.Config) -> str:
    """The value of --record-mode."""
    return str(pytestconfig.getoption("record_mode", None) or "none")


@pytest.fixture(scope="session")
def disable_recording(pytestconfig: pytest.Config) -> bool:
    """Whether a flag has turned tapes off."""
    return pytestconfig.stash[STATE].record_flag == "off"


@pytest.fixture(scope="module")
def vcr_cassette_dir(request: pytest.FixtureRequest) -> str:
    """Where `llmtape migrate` finds the module's old cassettes."""
    module: Path = request.node.path
    return str(module.parent / "cassettes" / module.stem)


@pytest.fixture
def default_cassette_name(request: pytest.FixtureRequest) -> str:
    """The name under which `llmtape migrate` finds the test's old cassette."""
    if marker := request.node.get_closest_marker("default_cassette"):
        return str(marker.args[0])
    name = f"{request.cls.__name__}.{request.node.name}" if request.cls else request.node.name
    return "".join("-" if letter in "<>?%*:|\"'/\\" else letter for letter in name)
