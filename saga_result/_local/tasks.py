"""Branches and shielding on asyncio tasks, for `run_async` and for any engine whose workflows are asyncio code."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from math import inf
from typing import Any, TypeVar

from saga_result._core.attempt import Attempt
from saga_result._core.cancellation import interrupt
from saga_result._core.group import Group
from saga_result._core.run import Run
from saga_result._core.runner import Runner
from saga_result._local.machine import Machine

T = TypeVar("T")


class Tasks(Machine):
    def is_cancellation(self, exception: BaseException) -> bool:
        return isinstance(exception, asyncio.CancelledError)

    def room(self) -> int:
        """How many more branches to start before the loop has turned."""
        raise NotImplementedError

    def when_room(self, wake: Callable[[], None]) -> None:
        """Call `wake` if `room` grows for any reason but the end of a branch."""

    async def confirm_cancel(self) -> None:
        """Raise if the `CancelledError` just caught was the engine's doing, and no real cancellation."""

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Give `work` a task of its own, which may have ended by the time that this returns."""
        return asyncio.get_running_loop().create_task(work)

    async def wait_through(
        self, future: asyncio.Future[Any], on_cancel: Callable[[BaseException], object], *, soon: bool = False
    ) -> None:
        """Wait until `future` is done, however often this task is cancelled.

        With `soon` it first looks again after one turn of the loop, where being woken takes three.
        """
        shield = None
        try:
            while not future.done():
                done, soon = asyncio.sleep(0) if soon else _when_done(future), False
                try:
                    await done
                except asyncio.CancelledError as cancellation:
                    await self.confirm_cancel()
                    on_cancel(cancellation)
                    # anyio cancels again on every turn of the loop, until the task is inside one of its own shields.
                    if shield is None and not self.durable and (anyio := sys.modules.get("anyio")):
                        shield = anyio.CancelScope(shield=True).__enter__()
        finally:
            if shield is not None:
                shield.__exit__(None, None, None)

    async def wait_patiently(self, task: asyncio.Future[Any], attempt: Attempt, patience: float) -> None:
        """Wait for a step's task. A cancellation is passed on to it once `patience` has run out."""
        timers: list[asyncio.TimerHandle] = []

        def cancelled(cancellation: BaseException) -> None:
            attempt.interrupt(cancellation)
            if not patience and not task.done():
                task.cancel()
            elif 0 < patience < inf and not timers:
                timers.append(task.get_loop().call_later(patience, task.cancel))

        try:
            await self.wait_through(task, cancelled)
        finally:
            for timer in timers:
                timer.cancel()

    async def protect(self, work: Coroutine[Any, Any, T], run: Run) -> T:
        def cancelled(cancellation: BaseException) -> None:
            interrupt(run, cancellation)
            if run.abort:
                task.cancel()

        task = self.start(work)
        if not task.done():
            await self.wait_through(task, cancelled, soon=not self.durable)
        return task.result()

    async def branches(self, group: Group[Runner]) -> None:
        loop, run = asyncio.get_running_loop(), group.run
        tasks: dict[asyncio.Task[None], None] = {}  # Ordered, because an engine replays the order of cancellations.
        told = False

        def wake(task: asyncio.Task[None] | None = None) -> None:
            if task is not None:
                del tasks[task]
                if task.cancelled():  # Before its first line, so the branch could not say so itself.
                    interrupt(run, asyncio.CancelledError())
            _wake(changed)

        def cancelled(cancellation: BaseException) -> None:
            nonlocal told
            interrupt(run, cancellation)
            if not told or run.abort:
                told = True
                for task in tasks:
                    task.cancel()

        while True:
            room, running = max(self.room(), 0 if tasks else 1), len(tasks)
            taken = group.take(self, room)  # All at once, so that it does not matter how soon one of them fails.
            for branch in taken:
                if not (task := self.start(branch)).done():
                    task.add_done_callback(wake)
                    tasks[task] = None
            if len(tasks) < running + len(taken):  # One has ended already, which may let others start.
                continue
            if not tasks:
                return
            changed = loop.create_future()
            if group.can_start():
                if taken:  # Look again once these have claimed their threads.
                    loop.call_soon(wake)
                self.when_room(wake)
            await self.wait_through(changed, cancelled)


def _when_done(future: asyncio.Future[Any]) -> asyncio.Future[None]:
    """One that can be cancelled, and leave `future` alone."""
    done = future.get_loop().create_future()
    future.add_done_callback(partial(_wake, done))
    return done


def _wake(waiter: asyncio.Future[None], _: object = None) -> None:
    if not waiter.done():
        waiter.set_result(None)
