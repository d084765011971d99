"""The options that every runner takes."""

import inspect
from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from saga_result import _checks
from saga_result._events import Observer, Watcher
from saga_result._retry import Retry, checked_retry
from saga_result._saga import described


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
    for name in options:
        if name not in Policy._fields:
            raise TypeError(f"unknown option {name!r}: the options are {', '.join(Policy._fields)}")
    observers = options.get("observers", ())
    if not isinstance(observers, Iterable):
        raise TypeError(f"observers must be a list, as in observers=[journal], got {described(observers)}")
    observers = tuple(observers)
    for observer in observers:
        if isinstance(observer, type) and issubclass(observer, Watcher):
            raise TypeError(f"an observer must be an instance, got the class: write {observer.__name__}()")
        if not callable(observer) or (inspect.isroutine(observer) and inspect.iscoroutinefunction(observer)):
            raise TypeError(f"an observer must be a plain function of one Event, not async, got {observer!r}")
    label = options.get("label")
    return Policy(
        options.get("compensate_on_cancel", False),
        _checks.exception_classes("compensate_on", options.get("compensate_on", ())),
        checked_retry(options.get("retry")),
        options.get("parallel_undo", False),
        observers,
        None if label is None else str(label),
    )
