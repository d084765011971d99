"""Calling a step in this process on an engine's behalf, and making of its reply what the engine will store."""

import asyncio
import time
import traceback
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from saga_result._core.attempt import Attempt, Call
from saga_result._engine.durable import is_read
from saga_result._local.awaiting import finish_timed, running_loop
from saga_result._local.loop import PrivateLoop
from saga_result._local.machine import jittered, start_timed
from saga_result._local.threaded import FOR_A_LOOP, Threaded
from saga_result._model.step import AWAITABLE, DONE, RAISED, REFUSED, TIMED_OUT, Reply
from saga_result._wire.replies import replies_of

T = TypeVar("T")

_LONGEST_TRACEBACK = 16_384


class Caller(Protocol):
    async def attempt(self, call: Attempt) -> Reply: ...

    async def sleep(self, seconds: float) -> None: ...


class OnLoop(Threaded):
    """Calls `async def` steps on the running loop, and `def` steps on threads. Close it when the run ends."""

    most_threads = FOR_A_LOOP // 2

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class OnThisThread:
    """Calls `def` steps here, and `async def` steps on a private loop. It never suspends. Close it at the end."""

    _loop: PrivateLoop | None = None

    async def attempt(self, call: Attempt) -> Reply:
        reply = start_timed(call)
        return self.wait(finish_timed(call, reply), call.interrupt) if reply.verdict is AWAITABLE else reply

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def wait(self, work: Coroutine[Any, Any, T], interrupted: Callable[[BaseException], object]) -> T:
        self._loop = self._loop or PrivateLoop()
        return self._loop.run(work, interrupted)

    def close(self) -> None:
        if self._loop is not None:
            self._loop.close()


async def record(call: Call, wait: float, caller: Caller) -> dict[str, Any]:
    """Make one attempt. The wait before it is part of it, so that a replay skips both."""
    began = time.time()
    if wait:
        await caller.sleep(jittered(wait))
    reply = await caller.attempt(call)
    if isinstance(reply.payload, asyncio.CancelledError) and not _is_cancelled(call):
        stray = RuntimeError(f"the step {call.step.name!r} awaited something that had been cancelled")
        stray.__cause__ = reply.payload  # Raised as it is, the engine would take it for a shutdown, and wait for ever.
        reply = Reply(RAISED, stray)
    reply, data = replies_of(call.step, bool(call.lane.undoing)).pack(reply, keep_value=is_read(call))
    data["time"] = [round(began, 3), round(time.time(), 3)]
    if reply.verdict is TIMED_OUT and call.retry is not None and not call.is_retried_by(call.retry, reply):
        data["last"] = True  # An answer stored without this was retried whatever its Retry said, and must replay so.
    if reply.verdict not in (DONE, REFUSED):
        data["traceback"] = "".join(traceback.format_exception(reply.payload))[-_LONGEST_TRACEBACK:]
        if call.retry is not None and call.retry.when is not None:
            data["retry"] = call.is_retried_by(call.retry, reply)  # Only here does the exception have all that it had.
    return data


def _is_cancelled(call: Call) -> bool:
    task = running_loop() and asyncio.current_task()
    return bool(call.lane.run.abort or (task and task.cancelling()))
