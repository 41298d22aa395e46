"""Where a test's cassettes lie."""

import os
from pathlib import Path

import pytest

from .._request.redact import redact_text
from .._tape import origin
from .._tape.config import project
from .._tape.origin import Origin


class _CaseOrigin(Origin):
    """Filed under a test's file and parameters, while its cassettes name the true function."""

    function: str

    @property
    def function_name(self) -> str:
        return self.function


def origin_of(item: pytest.Item) -> Origin:
    below_file = (n for n in item.listchain() if isinstance(n, (pytest.Class, pytest.Item)))
    name = redact_text(".".join(node.name for node in below_file))
    case = _CaseOrigin(dotted(item.path), name, item.path.stem)
    function = getattr(item, "function", None)  # A doctest has none.
    case.function = origin.of_function(function).function_name if function else item.name
    return case


def dotted(path: Path) -> str:
    """By its whole path, as test files in different folders often share a name."""
    root = project().root
    path = path.relative_to(root) if path.is_relative_to(root) else Path(path.name)
    return str(path).removesuffix(".py").replace(os.sep, ".")
