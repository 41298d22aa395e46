"""The adapter for urllib3."""

from types import ModuleType


def patch(package: ModuleType) -> None:
    pass
