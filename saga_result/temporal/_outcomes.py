"""How a saga's ending leaves its workflow, and how a caller reads it."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from returns.pipeline import is_successful
from returns.result import Result, Success
from temporalio import workflow
from temporalio.client import WorkflowFailureError, WorkflowHandle, WorkflowUpdateFailedError, WorkflowUpdateHandle
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory, ChildWorkflowError
from typing_extensions import TypeForm

from saga_result import DeadlineExceeded, RestartRefused, RollbackError, RolledBack, Saga
from saga_result._engine import OPEN, RAISED, REFUSED, Reply, failure_of, is_packed, pack, verdict_of
from saga_result.temporal._window import checked_size

T = TypeVar("T")
E = TypeVar("E")


class RollbackFailure(RollbackError, ApplicationError):  # type: ignore[misc]
    """A `RollbackError` that fails its workflow. Any other exception would only have its task retried for ever."""

    def __init__(self, error: RollbackError, first_failure: BaseException | None) -> None:
        RollbackError.__init__(self, error.cause, error.failures, error.pending)
        details = pack(Reply(RAISED, error))
        ApplicationError.__init__(self, str(error), details, type="RollbackError", non_retryable=True)
        # The undos' errors are in the details, which the codec covers. As causes they would be stored as plain text.
        self.__cause__ = first_failure


class _Final(ApplicationError):
    """One of our own exceptions, as a failure that no retry policy restarts the workflow for."""

    def __init__(self, error: Exception) -> None:
        ApplicationError.__init__(self, str(error), type=type(error).__name__, non_retryable=True)


class DeadlineFailure(_Final, DeadlineExceeded):
    pass


class RolledBackFailure(_Final, RolledBack):
    pass


class RestartFailure(_Final, RestartRefused):
    pass


_FINAL: dict[type, Callable[[Exception], BaseException]] = {
    DeadlineExceeded: DeadlineFailure,
    RolledBack: RolledBackFailure,
    RestartRefused: RestartFailure,
}


def as_failure(error: BaseException, original: Callable[[object], BaseException | None]) -> BaseException:
    """Make an exception that a run raises of its own into one that also fails its workflow."""
    if type(error) is RollbackError:
        return RollbackFailure(error, original(error.failures[0].error))
    return _FINAL[type(error)](error) if isinstance(error, Exception) and type(error) in _FINAL else error


def continued_too_soon() -> ApplicationError:
    message = "continue_as_new was called in a saga that had steps standing: call it after temporal.run_async returns"
    return ApplicationError(message, type="ContinueAsNewError", non_retryable=True)


def packed_in(failure: BaseException | None) -> dict[str, Any] | None:
    details = failure.details if isinstance(failure, ApplicationError) else ()
    return details[-1] if details and is_packed(details[-1]) else None


def delay_in(failure: object) -> float | None:
    """The seconds that it asks to be left before the next attempt."""
    delay = failure.next_retry_delay if isinstance(failure, ApplicationError) else None
    return delay.total_seconds() if delay else None


def unwrap_or_fail(result: Result[T, object]) -> T:
    """Give a saga's value, or fail the workflow or the update with its domain error, for `result_of` to read.

    Args:
        result: What `run_async` returned.

    Returns:
        The value of a `Success`.

    Raises:
        ApplicationError: It is a `Failure`. This is not retryable, and its `type` is the domain error's class name.
    """
    if is_successful(result):
        return result.unwrap()
    name = type(result.failure()).__name__
    try:
        checked_size(data := pack(Reply(REFUSED, result.failure())), "they")
    except TypeError as error:
        raise ApplicationError(f"{name}, without its details: {error}", type=name, non_retryable=True) from None
    raise ApplicationError(
        name, data, type=name, non_retryable=True, category=ApplicationErrorCategory.BENIGN
    ) from None


@overload
async def result_of(
    handle: WorkflowHandle[Any, T] | WorkflowUpdateHandle[T] | Awaitable[T], errors: Callable[..., Saga[object, E]], /
) -> Result[T, E]: ...
@overload
async def result_of(
    handle: WorkflowHandle[Any, T] | WorkflowUpdateHandle[T] | Awaitable[T], errors: TypeForm[E], /
) -> Result[T, E]: ...
async def result_of(handle: Any, errors: Any, /) -> Result[Any, Any]:
    """Wait for a workflow or an update that ends in `unwrap_or_fail`, and give its `Result` back.

    Args:
        handle: The handle of a workflow, a child workflow or an update, or a call of `execute_workflow`,
            `execute_child_workflow` or `execute_update` that has not been awaited.
        errors: The type of the domain errors, or the `@saga` function whose annotation declares them.

    Returns:
        `Success` with the value, or `Failure` with the domain error.

    Raises:
        RollbackError: An undo failed.
        DeadlineExceeded: The saga's `deadline` passed. Only a client gets this and the next two as themselves.
        RolledBack: An operator rolled the saga back.
        RestartRefused: The saga refused to go on after a reset or a retry.
        WorkflowFailureError: The workflow failed in any other way. For a child it is `ChildWorkflowError`, and for an
            update `WorkflowUpdateFailedError`.
    """
    try:
        return Success(await (handle.result() if isinstance(handle, WorkflowHandle | WorkflowUpdateHandle) else handle))
    except (WorkflowFailureError, WorkflowUpdateFailedError, ChildWorkflowError) as failure:
        data = packed_in(failure.cause)
        if data is None and isinstance(cause := failure.cause, ApplicationError) and not workflow.in_workflow():
            for kind in (kind for kind in _FINAL if kind.__name__ == cause.type):
                raise kind(cause.message) from failure
        if data is not None and verdict_of(data) is REFUSED:
            return failure_of(data, errors)
        if data is not None and isinstance(error := OPEN.decode(data["payload"]), RollbackError):
            raise (RollbackFailure(error, failure) if isinstance(failure, ChildWorkflowError) else error) from failure
        raise
