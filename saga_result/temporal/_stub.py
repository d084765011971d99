"""The workflow's stand-in for an object that lives on the worker."""

import inspect
from types import FunctionType
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Stub:
    __slots__ = ("_stands_for",)

    def __init__(self, cls: type) -> None:
        self._stands_for = cls

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # So that `super()` works in its methods.
        return self._stands_for

    def __getattr__(self, name: str) -> Any:
        cls = self._stands_for
        member = inspect.getattr_static(cls, name, None)
        if isinstance(member, FunctionType | staticmethod | classmethod | property):
            return member.__get__(self, cls)
        if name.isupper():
            return getattr(cls, name)
        # Not even a default on the class is given out: the worker's instance may have another value.
        raise AttributeError(
            f"{cls.__name__}.{name} stays on the worker, and a workflow sees only methods and UPPER_CASE constants: "
            "read it in a step, or pass it to the saga as an argument"
        )


def stub(cls: type[T]) -> T:
    """A typed stand-in for the instance of `cls` that was given to `SagaPlugin`. Its methods build sagas as usual."""
    if not isinstance(cls, type):
        raise TypeError(f"stub takes a class, got an instance of {type(cls).__name__}")
    return cast(T, Stub(cls))
