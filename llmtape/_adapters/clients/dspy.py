"""The adapter for dspy."""

from types import ModuleType


def patch(package: ModuleType) -> None:
    pass
