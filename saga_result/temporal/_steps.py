"""Steps that are not activities of our own: existing activities, and waits inside the workflow."""

import builtins
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple, Never, ParamSpec, TypeVar, overload

from returns.result import Result, Success
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from saga_result import Retry, Saga, plain_step, step
from saga_result._engine import RAISED, REFUSED, Reply, blank_exception, checks, descendants, only_one, step_of

P = ParamSpec("P")
T = TypeVar("T")
E = TypeVar("E")
X = TypeVar("X", bound=Exception)

Time = float | timedelta | None

IN_WORKFLOW = object()

Readers = Mapping[str, Callable[[ApplicationError], E]]


class Existing(NamedTuple):
    activity: Callable[..., Any] | str
    returns: type | None
    classes: tuple[type[Exception], ...]
    readers: Readers[object]

    def read(self, failure: ApplicationError) -> Reply | None:
        """Such an activity reports only the name of an exception's class, its message and its details."""
        name = failure.type or ""
        if name in self.readers:
            return Reply(REFUSED, self.readers[name](failure))
        declared: Any = next((cls for cls in descendants(self.classes) if cls.__name__ == name), None)
        cls = declared or only_one(name, (Exception,)) or vars(builtins).get(name)
        if not (isinstance(cls, type) and issubclass(cls, Exception)):
            return None
        exception = blank_exception([*cls.__mro__[:-2]], name, cls.__module__, [*failure.details] or [failure.message])
        return Reply(REFUSED if declared else RAISED, exception)


@overload
def activity_step(
    activity: Callable[P, Awaitable[T]],
    /,
    *,
    fails: type[X] | tuple[type[X], ...],
    retry: Retry | None = None,
    timeout: Time = None,
) -> Callable[P, Saga[T, X]]: ...
@overload
def activity_step(
    activity: Callable[P, Awaitable[T]], /, *, fails: Readers[E], retry: Retry | None = None, timeout: Time = None
) -> Callable[P, Saga[T, E]]: ...
@overload
def activity_step(
    activity: Callable[P, Awaitable[T]], /, *, retry: Retry | None = None, timeout: Time = None
) -> Callable[P, Saga[T, Never]]: ...
@overload
def activity_step(
    activity: Callable[P, T],
    /,
    *,
    fails: type[X] | tuple[type[X], ...],
    retry: Retry | None = None,
    timeout: Time = None,
) -> Callable[P, Saga[T, X]]: ...
@overload
def activity_step(
    activity: Callable[P, T], /, *, fails: Readers[E], retry: Retry | None = None, timeout: Time = None
) -> Callable[P, Saga[T, E]]: ...
@overload
def activity_step(
    activity: Callable[P, T], /, *, retry: Retry | None = None, timeout: Time = None
) -> Callable[P, Saga[T, Never]]: ...
@overload
def activity_step(
    activity: str,
    /,
    *,
    returns: type[T],
    fails: type[X] | tuple[type[X], ...],
    retry: Retry | None = None,
    timeout: Time = None,
) -> Callable[..., Saga[T, X]]: ...
@overload
def activity_step(
    activity: str, /, *, returns: type[T], fails: Readers[E], retry: Retry | None = None, timeout: Time = None
) -> Callable[..., Saga[T, E]]: ...
@overload
def activity_step(
    activity: str, /, *, returns: type[T], retry: Retry | None = None, timeout: Time = None
) -> Callable[..., Saga[T, Never]]: ...
@overload
def activity_step(
    activity: str, /, *, retry: Retry | None = None, timeout: Time = None
) -> Callable[..., Saga[object, Never]]: ...
def activity_step(
    activity: Any, /, *, returns: type | None = None, fails: Any = (), retry: Retry | None = None, timeout: Time = None
) -> Any:
    """Make a step of an existing activity. Its arguments are sent as they always were, by position.

    Register the activity on its worker as usual. Its idempotency key is `activity.info().activity_id`.

    Args:
        activity: The activity's function, or its name.
        returns: The result's type, for an activity given by name.
        fails: Its domain failures. Give exception classes, which are matched by name and rebuilt with the failure's
            details, or else its message, as their `args`. Or map each `ApplicationError.type` to a function that makes
            your own error from the failure.
        retry: When to try it again. Each attempt is an activity of its own.
        timeout: The limit on one attempt, as seconds or a `timedelta`.

    Returns:
        A function that takes the activity's arguments, and gives a `Saga`.

    Raises:
        TypeError: `fails`, `retry` or `timeout` is of the wrong kind.
        ValueError: `timeout` is not above zero.
    """

    def elsewhere(*args: object) -> Never:
        raise TypeError(f"the activity {activity!r} is known only by name, so only temporal.run_async can run it")

    readers, classes = (dict(fails), ()) if isinstance(fails, Mapping) else ({}, fails)
    function, name = (elsewhere, activity) if isinstance(activity, str) else (activity, None)
    build = plain_step(function, fails=classes, name=name, retry=retry, timeout=timeout)
    step_of(build).engine = Existing(activity, returns, step_of(build).fails or (), readers)
    return build


@overload
def workflow_step(function: Callable[P, Awaitable[Result[T, E]]], /) -> Callable[P, Saga[T, E]]: ...
@overload
def workflow_step(function: Callable[P, Awaitable[None]], /) -> Callable[P, Saga[None, Never]]: ...
def workflow_step(function: Any, /) -> Any:
    """`@step` for an `async def` that runs in the workflow itself: to wait on a child workflow, say.

    It is workflow code, so it must be deterministic. It has no default retry and no default timeout.

    Args:
        function: An `async def` that returns a `Result`, or None.

    Returns:
        A function with the same parameters that gives a `Saga`.

    Raises:
        TypeError: `function` is not an `async def`.
    """
    build = step(function)
    if not step_of(build).is_async:
        raise TypeError(f"the workflow step {step_of(build).name!r} must be an `async def` function")
    step_of(build).engine = IN_WORKFLOW
    return build


def sleep(duration: float | timedelta) -> Saga[None, Never]:
    """A step that waits on a durable timer.

    Args:
        duration: Seconds, or a `timedelta`.

    Returns:
        A saga that succeeds with None when the time is up.

    Raises:
        ValueError: `duration` is negative.
    """
    return _sleep(checks.seconds("the duration", duration, zero=True))


def wait_until(condition: Callable[[], bool], *, timeout: Time = None) -> Saga[bool, Never]:
    """A step that waits until a signal or an update makes a condition true.

    Args:
        condition: A function of the workflow's state. It is called often, and must change nothing.
        timeout: The longest wait, as seconds or a `timedelta`. By default there is no limit.

    Returns:
        A saga that succeeds with True, or with False if `timeout` comes first.

    Raises:
        ValueError: `timeout` is not above zero.
    """
    return _wait_until(condition, checks.time_limit("timeout", timeout))


@workflow_step
async def _sleep(seconds: float) -> None:
    await workflow.sleep(seconds)


@workflow_step
async def _wait_until(condition: Callable[[], bool], timeout: float | None) -> Result[bool, Never]:
    try:
        await workflow.wait_condition(condition, timeout=timeout)
    except TimeoutError:
        return Success(False)
    return Success(True)


step_of(_sleep).name, step_of(_wait_until).name = "sleep", "wait_until"
step_of(_sleep).waits = step_of(_wait_until).waits = True
