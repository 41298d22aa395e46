"""The fixtures in which pytest-vcr differs from pytest-recording."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from llmtape._pytest.state import PER_TEST


class Vcr:
    """In place of vcrpy's `VCR`, which has its options as attributes too."""

    def __init__(self, config: pytest.Config, options: dict[str, Any]) -> None:
        vars(self).update(options, _config=config)

    def register_matcher(self, *args: object, **kwargs: object) -> None:
        """llmtape matches and stores requests in its own way."""

    register_serializer = register_persister = register_matcher

    @contextmanager
    def use_cassette(self, path: str | os.PathLike[str], **options: Any) -> Iterator[object]:
        """A tape of that name, which the tests of a module share."""
        from llmtape._pytest.vcr_options import VcrOptions

        per_test = vars(self)["_config"].stash[PER_TEST]
        if per_test is None:
            raise pytest.UsageError("Name `vcr` as an argument of the test or of its fixture.")
        vcr = VcrOptions(per_test.item, vars(self) | options, os.fspath(path))
        with per_test.block(vcr) as log:
            yield log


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
