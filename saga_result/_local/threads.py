"""Worker threads for `def` steps. They only ever run a step, never wait for a branch, so they cannot deadlock."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")

FOR_A_GROUP = 32
FOR_A_LOOP = 256  # Shared by the steps outside groups, of all the runs on one event loop.

_shared: dict[asyncio.AbstractEventLoop, "Threads"] = {}


class Threads:
    """A pool that starts threads as they are needed, and ends them when its last user lets go."""

    def __init__(self, size: int, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.size = size
        self.busy = 0
        self.waiting: dict[Callable[[], None], None] = {}  # Each is called once, when a thread is next free.
        self._users = 1
        self._loop = loop
        self._pool: ThreadPoolExecutor | None = None

    @staticmethod
    def shared() -> "Threads":
        loop = asyncio.get_running_loop()
        if loop in _shared:
            _shared[loop]._users += 1
        else:
            _shared[loop] = Threads(FOR_A_LOOP, loop)
        return _shared[loop]

    def submit(self, function: Callable[[], T]) -> asyncio.Future[T]:
        self._pool = self._pool or ThreadPoolExecutor(self.size, "saga-step")
        future = asyncio.get_running_loop().run_in_executor(self._pool, copy_context().run, function)
        self.busy += 1
        future.add_done_callback(self._finished)
        return future

    def _finished(self, _: object) -> None:
        self.busy -= 1
        while self.waiting and self.busy < self.size:
            self.waiting.popitem()[0]()

    def release(self) -> None:
        self._users -= 1
        if not self._users:
            if self._loop is not None:
                del _shared[self._loop]
            if self._pool is not None:
                self._pool.shutdown(wait=not self.busy)  # Busy only if the run was closed from outside.
