"""Worker threads for `def` steps. They only ever run a step, never wait for a branch, so they cannot deadlock."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")

FOR_A_GROUP = 32
FOR_A_LOOP = 256  # Shared by all the runs on one event loop.

_shared: dict[asyncio.AbstractEventLoop, "Pool"] = {}


Job = tuple[Callable[[], Any], asyncio.Future[Any]]


class Pool:
    """Starts threads as they are needed, and ends them when its last user lets go.

    `ThreadPoolExecutor` starts a thread whenever a worker is slow to report that it is idle, so it cannot keep a share
    to its size. And when it cannot start one, it raises but still runs the step later, perhaps after the undos.
    """

    def __init__(self, size: int) -> None:
        self.loop = asyncio.get_running_loop()
        self._size = size
        self._busy = 0
        self._users = 1
        self._threads: list[Thread] = []
        self._jobs: SimpleQueue[tuple[Job, Callable[[], None]] | None] = SimpleQueue()

    @staticmethod
    def of_at_least(size: int) -> "Pool":
        if size > FOR_A_LOOP:
            return Pool(size)
        loop = asyncio.get_running_loop()
        if loop in _shared:
            _shared[loop]._users += 1
        else:
            _shared[loop] = Pool(FOR_A_LOOP)
        return _shared[loop]

    def start(self, job: Job, then: Callable[[], None]) -> None:
        if len(self._threads) <= self._busy and len(self._threads) < self._size:
            thread = Thread(target=self._serve, name="saga-step", daemon=True)
            try:
                thread.start()
                self._threads.append(thread)
            except RuntimeError:  # The system has no more to give, so wait for one that we have.
                if not self._threads:
                    raise
        self._busy += 1
        self._jobs.put((job, then))

    def _serve(self) -> None:
        for (function, future), then in iter(self._jobs.get, None):
            try:
                settle = partial(future.set_result, function())
            except BaseException as error:
                settle = partial(future.set_exception, error)
            if not self.loop.is_closed():
                self.loop.call_soon_threadsafe(self._finished, settle, then)

    def _finished(self, settle: Callable[[], None], then: Callable[[], None]) -> None:
        self._busy -= 1
        settle()
        then()

    def release(self) -> None:
        self._users -= 1
        if self._users:
            return
        if _shared.get(self.loop) is self:
            del _shared[self.loop]
        for _ in self._threads:
            self._jobs.put(None)
        if not self._busy:  # Busy only if the run was closed from outside.
            for thread in self._threads:
                thread.join()


class Threads:
    """A share of a pool: at most `size` of its threads at a time."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.busy = 0  # Running or queued.
        self.waiting: dict[Callable[[], None], None] = {}  # Each is called once, when a thread is next free.
        self._queue: deque[Job] = deque()
        self._pool: Pool | None = None

    def submit(self, function: Callable[[], T]) -> asyncio.Future[T]:
        pool = self._pool = self._pool or Pool.of_at_least(self.size)
        job = partial(copy_context().run, function), pool.loop.create_future()
        if self.busy < self.size:
            pool.start(job, self._finished)
        else:
            self._queue.append(job)
        self.busy += 1
        return job[1]

    def _finished(self) -> None:
        self.busy -= 1
        if self._queue and self._pool:
            self._pool.start(self._queue.popleft(), self._finished)
        while self.waiting and self.busy < self.size:
            self.waiting.popitem()[0]()

    def release(self) -> None:
        if self._pool is not None:
            self._pool.release()
