"""`run` and `run_async`: the runners in this process."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, TypeVar, Unpack

from returns.result import Result

from saga_result._core.execute import deliver, execute
from saga_result._core.options import Options
from saga_result._local.blocking import Blocking
from saga_result._model.keys import current
from saga_result._model.saga import Saga

if TYPE_CHECKING:
    from saga_result._local.threaded import Threaded

T = TypeVar("T")
E = TypeVar("E")


def run(saga: Saga[T, E], /, **options: Unpack[Options]) -> Result[T, E]:
    """Run a saga in this process, and wait for it.

    `def` steps are called on this thread, and `async def` steps on one private event loop. The `def` steps of branches
    go to worker threads, unless `limit=1`. Ctrl-C is the cancellation.

    Args:
        saga: The saga to run.
        **options: Any of `Options`.

    Returns:
        `Success` of the saga's value, or `Failure` of its domain error once every undo has succeeded.

    Raises:
        RollbackError: An undo failed.
        DeadlineExceeded: The `deadline` passed, and the saga was unwound.
        Exception: Whatever a step or a body raised, unchanged. Nothing is undone unless `compensate_on` names it.

    Examples:
        >>> from saga_result import succeed
        >>> run(succeed(1), label="order 1042")
        <Success: 1>
    """
    runner, outcome, outside = Blocking(), None, current.get()
    work = execute(saga, runner, options)
    try:
        try:
            request = work.send(None)
        except StopIteration as stop:  # A run of `def` steps, one after another, never parks.
            outcome = stop.value
        else:
            outcome = runner.complete(work, request)
    finally:
        if runner.run is not None:
            current.set(outside)  # After Ctrl-C, `step_info()` might otherwise go on giving the last step.
            runner.close(outcome)
    return deliver(outcome)


async def run_async(saga: Saga[T, E], /, **options: Unpack[Options]) -> Result[T, E]:
    """Run a saga in this process, on the running asyncio loop.

    `def` steps go to a worker thread, so that they never block the loop.

    Args:
        saga: The saga to run.
        **options: Any of `Options`.

    Returns:
        `Success` of the saga's value, or `Failure` of its domain error once every undo has succeeded.

    Raises:
        RollbackError: An undo failed.
        DeadlineExceeded: The `deadline` passed, and the saga was unwound.
        asyncio.CancelledError: The task was cancelled. Nothing is undone unless `compensate_on_cancel` is true.
        Exception: Whatever a step or a body raised, unchanged. Nothing is undone unless `compensate_on` names it.

    Examples:
        >>> import asyncio
        >>> from saga_result import succeed
        >>> asyncio.run(run_async(succeed(1)))
        <Success: 1>
    """
    runner = _threaded()()
    try:
        runner.open()
        return deliver(await execute(saga, runner, options))
    finally:
        runner.close()


@cache
def _threaded() -> Callable[[], "Threaded"]:
    from saga_result._local.threaded import Threaded  # Importing asyncio takes longer than all the rest.

    return Threaded
