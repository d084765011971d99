"""What the library knows of a step, and how to read what it returns."""

import inspect
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from returns.result import Failure, Success

from saga_result._model.retry import Retry
from saga_result._model.saga import Saga, described


class Mode(Enum):
    """How a step can be called without a runner's help."""

    SYNC = auto()
    ASYNC = auto()
    MANAGED = auto()  # It cannot: it has a timeout.


class Verdict(Enum):
    """How one attempt at a step ended."""

    DONE = auto()
    REFUSED = auto()  # A domain failure.
    RAISED = auto()
    TIMED_OUT = auto()  # Stopped by the runner.
    BROKEN = auto()  # It ran, and its answer cannot be used. Another attempt would repeat the effect for nothing.
    UNSENT = auto()  # It could not be started, so it is not in doubt.
    ABORTED = auto()  # The engine itself failed, so nothing more may run.
    PENDING = auto()  # It returned an awaitable, which a runner has yet to await.


class Reply(NamedTuple):
    verdict: Verdict
    payload: Any  # The value, the domain error, the exception or the awaitable.


class Step:
    """One decorated function. `fails` is None for a `@step`, and a tuple for a `@plain_step`."""

    __slots__ = (
        "__weakref__",
        "engine",
        "fails",
        "function",
        "is_async",
        "mode",
        "name",
        "retry",
        "success",
        "timeout",
    )

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        retry: Retry | None,
        timeout: float | None,
        fails: tuple[type[Exception], ...] | None,
    ) -> None:
        self.function = function
        self.name = name
        self.retry = retry
        self.timeout = timeout
        self.fails = fails
        self.is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        self.mode = Mode.MANAGED if timeout else Mode.ASYNC if self.is_async else Mode.SYNC
        self.success = Success if fails is None else None  # The one return type that needs no closer look.
        self.engine: object = None  # An engine's own note on how to run this step.

    def raised(self, exception: BaseException) -> Reply:
        declared = self.fails and isinstance(exception, self.fails)
        return Reply(Verdict.REFUSED if declared else Verdict.RAISED, exception)

    def returned(self, answer: Any) -> Reply:
        if answer is None:
            return _NOTHING
        if self.fails is None and type(answer) in _VERDICTS:
            return tuple.__new__(Reply, (_VERDICTS[type(answer)], answer._inner_value))
        if isinstance(answer, Saga):
            return self._misused(answer, "a step is one effect; compose steps in a @saga body")
        if hasattr(type(answer), "__await__"):
            return Reply(Verdict.PENDING, answer)
        if self.fails is not None:
            return Reply(Verdict.DONE, answer)

        from returns.io import IOResult  # Few programs use it, and it is slow to import.

        if isinstance(answer, IOResult):
            return self.returned(answer._inner_value)
        return self._misused(
            answer, "a @step returns a Result, IOResult or FutureResult, or None; for ordinary code use @plain_step"
        )

    def _misused(self, answer: object, fix: str) -> Reply:
        return Reply(Verdict.BROKEN, TypeError(f"the step {self.name!r} returned {described(answer)}: {fix}"))


_NOTHING = Reply(Verdict.DONE, None)
_VERDICTS = {Success: Verdict.DONE, Failure: Verdict.REFUSED}


def step_of(function: object) -> Step:
    """The `Step` behind a decorated function or method."""
    found = getattr(function, "__saga_step__", None)
    if not isinstance(found, Step):
        raise TypeError(f"expected a function made by @step or @plain_step, got {described(function)}")
    return found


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
