"""Branches and shielding on asyncio tasks, for `run_async` and for any engine whose workflows are asyncio code."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from saga_result._core.faults import ABORT, CANCEL, Kind
from saga_result._core.fiber import Fiber
from saga_result._core.group import Group
from saga_result._local.host import Host

T = TypeVar("T")


class Tasks(Host):
    def classify(self, exception: BaseException) -> Kind:
        return CANCEL if isinstance(exception, asyncio.CancelledError) else ABORT

    def room(self, group: Group, running: int) -> int:
        """How many more branches to start before the loop has turned."""
        raise NotImplementedError

    def when_room(self, wake: Callable[[], None]) -> None:
        """Call `wake` if `room` grows for any reason but the end of a branch."""

    async def confirm_cancel(self) -> None:
        """Raise if the `CancelledError` just caught was the engine's doing, and no real cancellation."""

    async def outwait(self, future: asyncio.Future[Any], fiber: Fiber, on_cancel: Callable[[], object]) -> None:
        """Wait until `future` is done, however often this task is cancelled."""
        shield = None
        try:
            while not future.done():
                done = future.get_loop().create_future()
                future.add_done_callback(partial(_wake, done))
                try:
                    await done
                except asyncio.CancelledError as cancellation:
                    await self.confirm_cancel()
                    fiber.interrupt(cancellation)
                    on_cancel()
                    # anyio cancels again on every turn of the loop, until the task is inside one of its own shields.
                    if shield is None and not self.durable and (anyio := sys.modules.get("anyio")):
                        shield = anyio.CancelScope(shield=True).__enter__()
        finally:
            if shield is not None:
                shield.__exit__(None, None, None)

    async def protect(self, work: Coroutine[Any, Any, T], fiber: Fiber) -> T:
        task = asyncio.ensure_future(work)
        await self.outwait(task, fiber, lambda: fiber.run.abort and task.cancel())
        return task.result()

    async def branches(self, group: Group, fiber: Fiber) -> None:
        loop = asyncio.get_running_loop()
        tasks: dict[asyncio.Task[None], None] = {}  # Ordered, because an engine replays the order of cancellations.
        told = False

        def wake(task: asyncio.Task[None] | None = None) -> None:
            if task is not None:
                del tasks[task]
                if task.cancelled():  # Before its first line, so the branch could not say so itself.
                    fiber.cancel = fiber.cancel or asyncio.CancelledError()
            _wake(changed)

        def cancel() -> None:
            nonlocal told
            if not told or fiber.run.abort:
                told = True
                for task in tasks:
                    task.cancel()

        while True:
            changed = loop.create_future()
            room = self.room(group, len(tasks))
            while room > 0 and (branch := group.take(self)):
                room -= 1
                task = loop.create_task(branch)
                task.add_done_callback(wake)
                tasks[task] = None
                if not room and group.can_start():  # Look again once these have claimed their threads.
                    loop.call_soon(wake)
            if not tasks:
                return
            if group.can_start():
                self.when_room(wake)
            await self.outwait(changed, fiber, cancel)


def _wake(waiter: asyncio.Future[None], _: object = None) -> None:
    if not waiter.done():
        waiter.set_result(None)
