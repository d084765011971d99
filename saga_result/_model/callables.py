"""Looking through the wrappers around a user's function."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any


def layers(function: Any) -> Iterator[Any]:
    """A callable, and then each one that it wraps."""
    while function is not None:
        yield function
        if isinstance(function, partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        else:
            function = getattr(function, "__wrapped__", None)


def default_name(function: object) -> str:
    for layer in layers(function):
        if isinstance(qualified := getattr(layer, "__qualname__", None), str):
            return qualified.rpartition("<locals>.")[2]
    return type(layer).__name__


def _is(test: Callable[[object], bool], function: object) -> bool:
    while isinstance(function, partial):
        function = function.func
    return test(function) or (callable(function) and test(type(function).__call__))


def is_async(function: object) -> bool:
    """Whether calling it gives a coroutine, be it a function, a method, a `partial` or an object."""
    return _is(inspect.iscoroutinefunction, function)


def is_generator(function: object) -> bool:
    return _is(inspect.isgeneratorfunction, function) or _is(inspect.isasyncgenfunction, function)


def captured(function: object) -> dict[str, object]:
    """The variables that a function closes over."""
    if not inspect.isfunction(function):
        return {}
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # It has not been assigned yet.
            continue
    return found
