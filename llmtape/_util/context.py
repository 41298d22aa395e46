"""Context variables that hold for one block."""

from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")


class assigned(Generic[T]):
    def __init__(self, variable: ContextVar[T], value: T) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)
