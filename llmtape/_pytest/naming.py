"""Where a test's cassettes lie."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from llmtape._request.redact import redact_text
from llmtape._tape import origin
from llmtape._tape.config import project
from llmtape._tape.origin import Origin


class _CaseOrigin(Origin):
    """Filed under a test's file and parameters, while its cassettes name the true function."""

    function: str

    @property
    def function_name(self) -> str:
        return self.function


def origin_of(item: pytest.Item) -> Origin:
    name = redact_text(".".join(_names_below_file(item)))
    case = _CaseOrigin(dotted(item.path), name, item.path.stem)
    function = getattr(item, "function", None)  # A doctest has none.
    case.function = origin.of_function(function).function_name if function else item.name
    return case


def origin_of_fixture(function: Callable[..., Any], node: pytest.Collector) -> Origin:
    own = origin.of_function(function)
    if not own.module.startswith("_pytest."):
        return own
    # pytest's own wrapper of setUpClass, setup_module and the like, whose name may change.
    names = _names_below_file(node)
    case = _CaseOrigin(dotted(node.path), ".".join([*names, "setup"]), node.path.stem)
    case.function = ".".join([origin.module_name(str(node.path)), *(names or ["module"])])
    return case


def _names_below_file(node: pytest.Item | pytest.Collector) -> list[str]:
    return [each.name for each in node.listchain() if isinstance(each, (pytest.Class, pytest.Item))]


def dotted(path: Path) -> str:
    """By its whole path, as test files in different folders often share a name."""
    root = project().root
    path = path.relative_to(root) if path.is_relative_to(root) else Path(path.name)
    return str(path).removesuffix(".py").replace(os.sep, ".")
