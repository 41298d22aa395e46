"""The fixtures in which pytest-vcr differs from pytest-recording."""

from typing import Any

import pytest

from llmtape._pytest.vcr_options import Vcr


def pytest_itemcollected(item: pytest.Item) -> None:
    if "vcr_cassette" in getattr(item, "fixturenames", ()):
        item.add_marker("vcr")


@pytest.fixture(scope="module")
def vcr(pytestconfig: pytest.Config, vcr_config: dict[str, Any], vcr_cassette_dir: str) -> Vcr:
    """Its `use_cassette(NAME)` tapes a block."""
    return Vcr(pytestconfig, {"cassette_library_dir": vcr_cassette_dir, **vcr_config})


@pytest.fixture
def vcr_cassette(_llmtape: Any) -> object:
    """As llm_recorder."""
    return _llmtape.recorder()


@pytest.fixture(scope="module")
def vcr_cassette_dir(request: pytest.FixtureRequest) -> str:
    """Where `llmtape migrate` finds the module's old cassettes."""
    return str(request.node.path.parent / "cassettes")


@pytest.fixture
def vcr_cassette_name(request: pytest.FixtureRequest) -> str:
    """The name under which `llmtape migrate` finds the test's old cassette."""
    return f"{request.cls.__name__}.{request.node.name}" if request.cls else request.node.name
