"""Driving the run of an `async with SagaScope()`, in the task that entered it."""

import asyncio
from collections.abc import Awaitable

from saga_result._core.block import Block, Request, Turn, until_turn
from saga_result._core.execute import execute
from saga_result._core.options import Options
from saga_result._core.outcomes import Outcome
from saga_result._local.driving import Driver
from saga_result._local.threaded import Threaded


class InThisTask(Driver):
    """Drives a block as `run_async` does a saga."""

    def __init__(self, block: Block, options: Options) -> None:
        task = asyncio.current_task()
        if task is None:
            raise RuntimeError("`async with SagaScope()` needs an asyncio task: start it with asyncio.run")
        self._task, self._cancels = task, task.cancelling()
        self._cancellation: BaseException | None = None
        self._runner = Threaded()
        self._work = execute(block, self._runner, options)

    def advance(self, request: Request | None) -> Awaitable[Turn | Outcome]:
        if request is None:
            self._runner.open()
        return until_turn(self._work, request)

    def release(self) -> None:
        self._runner.close()

    def caller(self) -> object:
        try:
            return asyncio.current_task()
        except RuntimeError:  # A thread with no loop.
            return None

    def cancellation_in(self, handling: BaseException) -> BaseException | None:
        # Awaiting some other task that was cancelled raises the same exception, and does not cancel this one.
        if not isinstance(handling, asyncio.CancelledError) or self._task.cancelling() <= self._cancels:
            return None
        self._cancellation = handling
        return handling

    def withdrawn(self) -> BaseException | None:
        return self._cancellation if self._task.cancelling() <= self._cancels else None
