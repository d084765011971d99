"""The runner behind `run_async`: `async def` steps on the loop, and `def` steps on threads."""

import asyncio
import sys
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar
from weakref import ref

from saga_result._core import standing
from saga_result._core.attempt import Attempt, Call
from saga_result._core.group import Group
from saga_result._core.host import WARNING
from saga_result._core.lane import Lane
from saga_result._core.runner import Runner
from saga_result._local.awaiting import finish_timed, reply_of, running_loop
from saga_result._local.machine import jittered, start_timed
from saga_result._local.tasks import Tasks
from saga_result._local.threads import FOR_A_RUN, Job, Pool, Share
from saga_result._model.step import AWAITABLE, UNSENT, Mode, Reply

T = TypeVar("T")

FOR_A_LOOP = 256  # The threads that the runs on one event loop share. Undos and clean-up may start more.

_pools: dict[asyncio.AbstractEventLoop, Pool] = {}
_users: Counter[asyncio.AbstractEventLoop] = Counter()
# Those with a task that is being begun on the spot. The tasks that it starts wait their turn, so that depth is free.
_starting: set[asyncio.AbstractEventLoop] = set()
# The `id` of each open runner's loop. Nothing here keeps a run alive, so one that is abandoned is still reported.
_open: dict["ref[Threaded]", int] = {}


class Threaded(Tasks):
    """Close it when the run ends, so that the threads end with their last user."""

    direct = Mode.ASYNC
    most_threads = FOR_A_RUN
    loop: asyncio.AbstractEventLoop | None = None  # Set while it uses that loop's pool.
    _share: Share | None = None

    def open(self) -> None:
        """Let `drain` find the run."""
        _open[ref(self)] = id(running_loop())

    def cancelled(self) -> None:
        # The process may be gone before the run has waited for its step, cleaned up and made its report.
        if self.lane is not None and not self.durable:
            standing.log(self.lane, WARNING, "was cancelled", even_if_nothing=False)

    if sys.version_info >= (3, 12):

        def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
            """Begin it here and now, which saves three turns of the loop if it never waits."""
            loop = asyncio.get_running_loop()
            # Begun inside a handler, its code would seem to be handling that exception too.
            if loop in _starting or sys.exception() is not None or loop.get_task_factory() is not None:
                return loop.create_task(work)
            try:
                _starting.add(loop)
                return asyncio.Task(work, loop=loop, eager_start=True)
            finally:
                _starting.discard(loop)

    async def attempt(self, call: Attempt) -> Reply:
        if call.step.is_async:
            reply = call.start()
        else:
            job, future = self.on_thread(partial(start_timed, call), urgent=(urgent := call.urgent))

            def cancelled(cancellation: BaseException) -> None:
                call.interrupt(cancellation)
                if not urgent and job.withdraw():
                    future.set_result(Reply(UNSENT, cancellation))

            await self.wait_through(future, cancelled)
            reply = future.result()
        return await self.finish(call, reply) if reply.verdict is AWAITABLE else reply

    async def finish(self, call: Attempt, reply: Reply) -> Reply:
        if not call.patience or running_loop() is None:  # With no loop, there is no task to cancel.
            return await finish_timed(call, reply)
        task = asyncio.ensure_future(finish_timed(call, reply))
        try:
            await self.wait_patiently(task, call, call.patience)
        finally:
            task.cancel()  # It is still running only if this coroutine is being closed.
        return reply_of(task, reply)

    async def pause(self, call: Call, seconds: float) -> None:
        await asyncio.sleep(jittered(seconds))

    async def branches(self, group: Group[Runner]) -> None:
        narrow = self._shared().widen(group.limit)
        try:
            await super().branches(group)
        finally:
            narrow()

    def room(self) -> int:
        # A branch that would only queue for a thread has not started, so a failure can still keep it from starting.
        return self._shared().room()

    def when_room(self, wake: Callable[[], None]) -> None:
        self._shared().waiting[wake] = None

    def on_thread(self, function: Callable[[], T], *, urgent: bool) -> tuple[Job, asyncio.Future[T]]:
        """`function` must not raise."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        job = Job(partial(copy_context().run, function), future.set_result, urgent)
        self._shared().submit(job)
        return job, future

    def _shared(self) -> Share:
        if self._share is None:
            self._share = Share(self._pool, self.most_threads)
        return self._share

    def _pool(self) -> Pool:
        if self.loop is None:
            self.loop = loop = asyncio.get_running_loop()
            _users[loop] += 1
            if loop not in _pools:
                _pools[loop] = Pool(partial(_post, loop), FOR_A_LOOP)
        return _pools[self.loop]

    def close(self) -> None:
        _open.pop(ref(self), None)
        self._share = None  # It points back here, which would leave a cycle to collect.
        if (loop := self.loop) is not None:
            self.loop = None
            _users[loop] -= 1
            if not _users[loop]:
                del _users[loop]
                _pools.pop(loop).close()


def runs_on(loop: asyncio.AbstractEventLoop) -> list[Lane]:
    """The own lane of each run that has begun on that loop, and not ended."""
    runners = [runner() for runner, home in _open.copy().items() if home == id(loop)]
    return [runner.lane for runner in runners if runner and runner.lane]


def _post(loop: asyncio.AbstractEventLoop, callback: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # The loop has been closed under a step that was still running.
        loop.call_soon_threadsafe(callback)
