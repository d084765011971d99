"""The options that every runner takes."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial
from typing import Any, Literal, NamedTuple, TypedDict

from saga_result._core.observer import Observer
from saga_result._model import checks
from saga_result._model.callables import is_async, is_generator
from saga_result._model.events import Event
from saga_result._model.misuse import described
from saga_result._model.retry import Retry, checked_retry

AnyObserver = Observer | Callable[[Event], object]


class Options(TypedDict, total=False):
    """The keyword arguments of `run`, `run_async`, `SagaScope` and the engines' runners.

    Each may be left out. Times are seconds or a `timedelta`.

    Attributes:
        compensate_on_cancel: Unwind on a cancellation, and then raise it again. It is off by default.
        compensate_on: Unwind on these exception classes, and then raise the same exception. There are none by default.
        on_undo_failure: With `"hold"`, the default, a failed undo holds back those that came before it. With
            `"continue"` they run all the same.
        parallel_undo: By default undos run one at a time. `"branches"` undoes independent branches at once. `True` is
            your word that all the undos are independent, so they all run at once and none is held back.
        retry: The policy for steps and undos that have none of their own.
        timeout: The time for each attempt of steps and undos that have no timeout of their own.
        deadline: The time for the whole saga. Past it no new step starts: the run unwinds and raises
            `DeadlineExceeded`.
        observers: Each is an `Observer`, or a function of an `Event`.
        label: Names the run in logs and spans. It never enters a key.
    """

    compensate_on_cancel: bool
    compensate_on: tuple[type[Exception], ...]
    on_undo_failure: Literal["hold", "continue"]
    parallel_undo: bool | Literal["branches"]
    retry: Retry | None
    timeout: float | timedelta | None
    deadline: float | timedelta | None
    observers: Iterable[AnyObserver]
    label: str | None


class Policy(NamedTuple):
    """`Options`, checked and with the defaults filled in."""

    compensate_on_cancel: bool = False
    compensate_on: tuple[type[Exception], ...] = ()
    on_undo_failure: Literal["hold", "continue"] = "hold"
    parallel_undo: bool | Literal["branches"] = False
    retry: Retry | None = None
    timeout: float | None = None
    deadline: float | None = None
    observers: tuple[AnyObserver, ...] = ()
    label: str | None = None


DEFAULT = Policy()


def policy_of(options: Options) -> Policy:
    fields: list[object] = list(DEFAULT)
    for name, value in options.items():
        if name not in _READERS:
            raise TypeError(f"unknown option {name!r}: the options are {', '.join(Policy._fields)}")
        index, read = _READERS[name]
        fields[index] = read(value)
    if options.get("parallel_undo") is True and options.get("on_undo_failure") == "hold":
        raise ValueError('parallel_undo=True starts every undo at once, so none can be held back: use "branches"')
    return tuple.__new__(Policy, fields)


def _one_of(name: str, choices: tuple[object, ...], given: object) -> object:
    if given not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, got {given!r}")
    return choices[choices.index(given)]


def _observers(given: Any) -> tuple[AnyObserver, ...]:
    if not hasattr(given, "__iter__"):
        raise TypeError(f"observers must be a list, as in observers=[journal], got {described(given)}")
    observers = tuple(given)
    for observer in observers:
        if isinstance(observer, Observer):
            continue
        if isinstance(observer, type) and issubclass(observer, Observer):
            raise TypeError(f"an observer must be an instance, got the class: write {observer.__name__}()")
        if not callable(observer) or is_async(observer) or is_generator(observer):
            raise TypeError(
                f"an observer must be a plain function of one Event, not async or a generator, got {observer!r}"
            )
    return observers


_CHECKS: dict[str, Callable[[Any], object]] = {
    "compensate_on_cancel": bool,
    "compensate_on": partial(checks.exception_classes, "compensate_on"),
    "on_undo_failure": partial(_one_of, "on_undo_failure", ("hold", "continue")),
    "parallel_undo": partial(_one_of, "parallel_undo", (False, True, "branches")),
    "retry": checked_retry,
    "timeout": partial(checks.time_limit, "timeout"),
    "deadline": partial(checks.time_limit, "deadline"),
    "observers": _observers,
    "label": lambda label: None if label is None else str(label),
}
_READERS = {name: (index, _CHECKS[name]) for index, name in enumerate(Policy._fields)}
