"""The adapter for botocore."""

from types import ModuleType


def patch(package: ModuleType) -> None:
    pass
