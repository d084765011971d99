"""What the library knows of a step, and how to read what it returns."""

from collections.abc import Awaitable, Callable, Hashable
from enum import Enum, auto
from functools import lru_cache
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, NamedTuple, Protocol

from returns.primitives.container import BaseContainer
from returns.result import Failure, Success

from saga_result._model.callables import is_async, is_generator, layers
from saga_result._model.dropped import Work
from saga_result._model.hints import fails_with_anything, returned_by
from saga_result._model.misuse import described
from saga_result._model.retry import Retry


class Mode(Enum):
    """How a step can be called without a runner's help."""

    SYNC = auto()
    ASYNC = auto()
    NEVER = auto()  # It cannot, because it needs a clock, or its store must be asked first.


class Verdict(Enum):
    """How one attempt at a step ended. Engines store these names."""

    DONE = auto()
    REFUSED = auto()
    RAISED = auto()
    TIMED_OUT = auto()  # The runner stopped it.
    BROKEN = auto()  # It ran, and its answer cannot be used. Another attempt would repeat the effect for nothing.
    UNSENT = auto()  # It could not be started, so it is not in doubt.
    ABORTED = auto()  # The engine itself failed, so nothing more may run.
    AWAITABLE = auto()  # It has not ended: a runner has yet to await what it returned.


DONE, REFUSED, RAISED, TIMED_OUT, BROKEN, UNSENT, ABORTED, AWAITABLE = Verdict


class Reply(NamedTuple):
    verdict: Verdict
    payload: Any  # The value, the domain error, the exception or the awaitable.
    retry: bool | None = None  # What `Retry.when` said, if the step ran elsewhere and it was asked there.


class Store(Protocol):
    """Where a `Database` step keeps its keys. Every delivery of a key gets one answer, so a refusal leaves no doubt."""

    @property
    def table(self) -> Hashable:
        """Equal for the steps that can see each other's keys."""

    def objection(self, step: str) -> Exception | None:
        """Why the step must not be started from this thread or task, if it must not."""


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
        "store",
        "timeout",
        "waits",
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
        self.is_async = is_async(function)
        self.mode = Mode.NEVER if timeout or (retry and retry.within) else Mode.ASYNC if self.is_async else Mode.SYNC
        self.waits = False  # Whether it is an engine's wait, which has no effect and so is never in doubt.
        self.store: Store | None = None
        self.engine: object = None  # An engine's own note on how to run this step.

    def raised(self, exception: BaseException) -> Reply:
        declared = self.fails and isinstance(exception, self.fails)
        return Reply(REFUSED if declared else RAISED, exception)

    def returned(self, answer: Any, awaited: bool) -> Reply:
        """Read what the function gave, or what awaiting that gave."""
        kind: type = type(answer)
        if answer is None:
            return _NOTHING
        if (self.fails is None and kind is Success) or (self.fails is not None and _is_ordinary(kind)):
            return tuple.__new__(Reply, (DONE, answer.unwrap() if self.fails is None else answer, None))
        if self.fails is None and kind is Failure:
            return self._refused(answer.failure())
        if isinstance(answer, Work):
            return self._misused(answer, "a step is one effect; compose steps in a @saga body")
        if not awaited and hasattr(kind, "__await__"):
            return Reply(AWAITABLE, answer)
        return self._wrapped(answer) if self.fails is None else self._plain(answer)

    def _refused(self, error: object) -> Reply:
        """`Failure` of a raised exception, where any `Exception` may be, is what a bare `@safe` makes of a timeout."""
        was_raised = isinstance(error, BaseException) and error.__traceback__ is not None
        return Reply(RAISED if was_raised and fails_with_anything(self.function) else REFUSED, error)

    def _wrapped(self, answer: Any) -> Reply:
        from returns.future import FutureResult  # Few programs use these, and they are slow to import.
        from returns.io import IOResult
        from returns.pipeline import is_successful
        from returns.unsafe import unsafe_perform_io

        if isinstance(answer, IOResult):
            if is_successful(answer):
                return Reply(DONE, unsafe_perform_io(answer.unwrap()))
            return self._refused(unsafe_perform_io(answer.failure()))
        if isinstance(answer, FutureResult | CoroutineType):
            return Reply(AWAITABLE, answer)
        return self._misused(
            answer, "a @step returns a Result, IOResult or FutureResult, or None; for ordinary code use @plain_step"
        )

    def _plain(self, answer: object) -> Reply:
        if isinstance(answer, BaseContainer) and hasattr(answer, "from_failure"):
            return self._misused(answer, "@plain_step would take even a Failure for a success; use @step")
        if type(answer) in (GeneratorType, AsyncGeneratorType) and any(map(is_generator, layers(self.function))):
            return self._misused(answer, "it is a generator function, so its code has not run; use @saga")
        return Reply(DONE, answer)

    def _misused(self, answer: object, fix: str) -> Reply:
        return Reply(BROKEN, TypeError(f"the step {self.name!r} returned {described(answer)}: {fix}"))


_NOTHING = Reply(DONE, None)


@lru_cache(maxsize=256)
def _is_ordinary(kind: type) -> bool:
    """Whether a plain step's value of this type needs no closer look."""
    return not issubclass(kind, Work | BaseContainer | GeneratorType | AsyncGeneratorType | Awaitable)


def declared(step: Step) -> tuple[list[Any], list[Any]]:
    """The types of a step's values and of its domain errors."""
    values, errors = returned_by(step.function)
    return values, errors if step.fails is None else list(step.fails)


class Hook(Protocol):
    """May answer a step in its stead. It serves one run."""

    def answer(self, step: Step) -> Reply | None: ...

    def check(self) -> Exception | None:
        """The run is over. Give the exception to fail it with, if any."""


def step_of(function: object) -> Step:
    """The `Step` behind a decorated function or method."""
    found = getattr(function, "__saga_step__", None)
    if not isinstance(found, Step):
        raise TypeError(f"expected a function made by @step or @plain_step, got {described(function)}")
    return found
