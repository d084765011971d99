"""The runner behind `run_async`: `async def` steps on the loop, and `def` steps on threads."""

import asyncio
from collections.abc import Callable
from functools import partial

from saga_result._core.calls import PENDING, RAISED, TIMED_OUT, UNSENT, Call
from saga_result._core.fiber import Fiber
from saga_result._core.group import Group
from saga_result._local.host import backoff, start_timed
from saga_result._local.tasks import Tasks
from saga_result._local.threads import FOR_A_GROUP, FOR_A_LOOP, Threads
from saga_result._model.step import Mode, Reply


class Threaded(Tasks):
    direct = Mode.ASYNC
    threads: Threads | None = None
    _in_group = False

    async def attempt(self, call: Call) -> Reply:
        if call.step.is_async:
            reply = call.start()
        else:
            self.threads = self.threads or Threads(FOR_A_LOOP)
            future = self.threads.submit(partial(_start_unless_cancelled, call))
            await self.outwait(future, call.fiber, lambda: None)
            reply = future.result()
        return await self.finish(call, reply) if reply.verdict is PENDING else reply

    async def finish(self, call: Call, reply: Reply) -> Reply:
        if call.timeout is None:
            return await call.finish(reply)
        try:
            async with asyncio.timeout(call.timeout):
                reply = await call.finish(reply)
                if reply.verdict is RAISED and isinstance(reply.payload, asyncio.CancelledError):
                    raise reply.payload  # Only the timeout knows whether this cancellation was its own.
        except TimeoutError as expiry:
            error = TimeoutError(f"the step {call.step.name!r} did not finish within {call.timeout:g} s")
            error.__cause__ = expiry.__cause__
            return Reply(TIMED_OUT, error)
        except asyncio.CancelledError as cancellation:
            return Reply(RAISED, cancellation)
        return reply

    async def pause(self, call: Call, failures: int) -> None:
        await asyncio.sleep(backoff(call, failures))

    async def branches(self, group: Group, fiber: Fiber) -> None:
        size = max(FOR_A_GROUP, group.limit or 0)
        if self._in_group and self.threads and size <= self.threads.size:
            return await super().branches(group, fiber)
        inner = Threaded()
        inner.threads, inner._in_group = Threads(size), True
        inner.classify = self.classify  # type: ignore[method-assign]
        try:
            return await inner.branches(group, fiber)
        finally:
            inner.close()

    def room(self, group: Group, running: int) -> int:
        # A branch that would only queue for a thread has not started, so a failure can still keep it from starting.
        free = self.threads.size - self.threads.busy if self.threads else 0
        return max(free, 0 if running else 1)

    def when_room(self, wake: Callable[[], None]) -> None:
        if self.threads is not None:
            self.threads.waiting[wake] = None

    def close(self) -> None:
        if self.threads is not None:
            self.threads.release()
            self.threads = None


def _start_unless_cancelled(call: Call) -> Reply:
    """A step may have had to queue for its thread."""
    return start_timed(call) if call.fiber.cancel is None else Reply(UNSENT, call.fiber.cancel)
