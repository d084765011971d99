"""The options that every runner takes."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypedDict

from saga_result._model import checks
from saga_result._model.events import Observer, Watcher
from saga_result._model.retry import Retry, checked_retry
from saga_result._model.saga import described


class Options(TypedDict, total=False):
    """The keyword arguments of `run`, `run_async` and the engines' runners.

    - `compensate_on_cancel`: unwind on a cancellation, then re-raise it. Off by default.
    - `compensate_on`: unwind on these exception classes, then re-raise the same exception.
    - `retry`: the policy for steps and undos that have none of their own.
    - `parallel_undo`: your word that the undos are independent, so that they run all at once.
    - `observers`: callables that are given each `Event`.
    - `label`: names the run in logs and spans. It never enters a key.
    """

    compensate_on_cancel: bool
    compensate_on: tuple[type[Exception], ...]
    retry: Retry | None
    parallel_undo: bool
    observers: Iterable[Observer]
    label: str | None


class Policy(NamedTuple):
    """`Options`, checked and with the defaults filled in."""

    compensate_on_cancel: bool = False
    compensate_on: tuple[type[Exception], ...] = ()
    retry: Retry | None = None
    parallel_undo: bool = False
    observers: tuple[Observer, ...] = ()
    label: str | None = None


DEFAULT = Policy()


def policy_of(options: Options) -> Policy:
    fields: list[object] = list(DEFAULT)
    for name, value in options.items():
        if name not in _READERS:
            raise TypeError(f"unknown option {name!r}: the options are {', '.join(Policy._fields)}")
        index, read = _READERS[name]
        fields[index] = read(value)
    return tuple.__new__(Policy, fields)


def _observers(given: Any) -> tuple[Observer, ...]:
    if not hasattr(given, "__iter__"):
        raise TypeError(f"observers must be a list, as in observers=[journal], got {described(given)}")
    observers = tuple(given)
    for observer in observers:
        if isinstance(observer, Watcher):
            continue
        if isinstance(observer, type) and issubclass(observer, Watcher):
            raise TypeError(f"an observer must be an instance, got the class: write {observer.__name__}()")
        if not callable(observer) or (inspect.isroutine(observer) and inspect.iscoroutinefunction(observer)):
            raise TypeError(f"an observer must be a plain function of one Event, not async, got {observer!r}")
    return observers


_CHECKS: dict[str, Callable[[Any], object]] = {
    "compensate_on": partial(checks.exception_classes, "compensate_on"),
    "retry": checked_retry,
    "observers": _observers,
    "label": lambda label: None if label is None else str(label),
}
_READERS = {name: (index, _CHECKS.get(name, bool)) for index, name in enumerate(Policy._fields)}
