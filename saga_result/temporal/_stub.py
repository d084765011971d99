"""The workflow's stand-in for an object that lives on the worker."""

import inspect
from types import FunctionType
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Stub:
    __slots__ = ("_instance_name", "_stands_for")

    def __init__(self, cls: type, name: str | None) -> None:
        self._stands_for = cls
        self._instance_name = name

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # So that `super()` works in its methods.
        return self._stands_for

    def __eq__(self, other: object) -> bool:
        return type(other) is Stub and (other._stands_for, other._instance_name) == (
            self._stands_for,
            self._instance_name,
        )

    def __hash__(self) -> int:
        return hash((self._stands_for, self._instance_name))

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
            "read it in a step, or pass it to the saga. If it is a service, build this object in the workflow, "
            f"from stubs: {cls.__name__}(temporal.stub(TheService))"
        )


def stub(cls: type[T], name: str | None = None) -> T:
    """A typed stand-in for an instance that was given to `SagaPlugin`. Its methods build sagas as usual.

    Args:
        cls: That instance's own class, and not a base class or a protocol.
        name: Its key in the plugin's `instances`, if it was given there.

    Returns:
        An object with the class's methods, properties and UPPER_CASE constants. Reading any other attribute raises
        `AttributeError`, because the instance stays on the worker.

    Raises:
        TypeError: `cls` is not a class.
    """
    if not isinstance(cls, type):
        raise TypeError(f"stub takes a class, got an instance of {type(cls).__name__}")
    return cast(T, Stub(cls, name))


def activity_type(step_name: str, instance_name: str | None) -> str:
    return step_name if instance_name is None else f"{instance_name}.{step_name}"
