"""Worker threads for `def` steps. They only ever run a step, never wait for a branch, so they cannot deadlock.

All the counting happens on the thread that owns the pool. A worker reports back through the owner's `post`.
"""

import queue
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

FOR_A_RUN = 32  # Unless a group's `limit` says more.

Post = Callable[[Callable[[], None]], object]


@dataclass(slots=True, eq=False)
class Job:
    function: Callable[[], Any]  # It must not raise.
    then: Callable[[Any], object]  # Given its result, on the owner's thread.
    urgent: bool = False  # It does not wait for the jobs of other runs.
    dequeue: Callable[["Job"], None] | None = None  # Set while it waits in a queue.

    def withdraw(self) -> bool:
        """Keep it from running, if it is still in a queue. Its place is free at once, because an undo may need it."""
        dequeue, self.dequeue = self.dequeue, None
        if dequeue is not None:
            dequeue(self)
        return dequeue is not None


class Pool:
    """Starts threads as they are needed, up to `size` but for urgent jobs.

    `ThreadPoolExecutor` starts a thread whenever a worker is slow to report that it is idle, so it cannot keep a run
    to its share. And when it cannot start one, it raises but still runs the step later, perhaps after the undos.
    """

    def __init__(self, post: Post, size: float) -> None:
        self.size = size
        self._post = post
        self._busy = 0
        self._threads: list[threading.Thread] = []
        self._queued: OrderedDict[Job, Callable[[], None]] = OrderedDict()
        self._handed: queue.SimpleQueue[tuple[Job, Callable[[], None]] | None] = queue.SimpleQueue()

    def submit(self, job: Job, freed: Callable[[], None]) -> None:
        """`freed` is called when the job has ended, or is withdrawn."""
        if job.urgent or self._busy < self.size:
            self._start(job, freed)
        else:
            self._queued[job], job.dequeue = freed, self._dequeue

    def _dequeue(self, job: Job) -> None:
        self._queued.pop(job)()

    def _start(self, job: Job, freed: Callable[[], None]) -> None:
        if len(self._threads) <= self._busy:
            thread = threading.Thread(target=self._serve, name="saga-step", daemon=True)
            try:
                thread.start()
                self._threads.append(thread)
            except RuntimeError:  # The system has no more to give, so wait for one that we have.
                if not self._threads:
                    raise
        self._busy += 1
        job.dequeue = None
        self._handed.put((job, freed))

    def _serve(self) -> None:
        while self._serve_one():  # In a call of its own, so that an idle thread holds no argument and no result.
            pass

    def _serve_one(self) -> bool:
        if (handed := self._handed.get()) is None:
            return False
        self._post(partial(self._finish, *handed, handed[0].function()))
        return True

    def _finish(self, job: Job, freed: Callable[[], None], result: object) -> None:
        self._busy -= 1
        while self._queued and self._busy < self.size:
            self._start(*self._queued.popitem(last=False))
        job.then(result)
        freed()

    def close(self) -> None:
        for _ in self._threads:
            self._handed.put(None)
        if not self._busy:  # Busy only if the run was aborted.
            for thread in self._threads:
                thread.join()


class Share:
    """One run's use of a pool."""

    def __init__(self, pool: Callable[[], Pool], size: int = FOR_A_RUN) -> None:
        self.waiting: dict[Callable[[], None], None] = {}  # Each is called once, when there is next room.
        self._pool = pool
        self._sizes = [size]
        self._busy = 0  # Running or queued.
        self._queued: OrderedDict[Job, None] = OrderedDict()

    def room(self) -> int:
        return max(0, max(self._sizes) - self._busy)

    def widen(self, limit: int | None) -> Callable[[], object]:
        """Allow as many as a group's `limit`, until the function that this gives is called."""
        if limit is None or limit <= max(self._sizes):
            return bool
        self._sizes.append(limit)
        return partial(self._sizes.remove, limit)

    def submit(self, job: Job) -> None:
        if self.room():
            self._start(job)
        else:
            self._queued[job], job.dequeue = None, self._dequeue
        self._busy += 1

    def _dequeue(self, job: Job) -> None:
        del self._queued[job]
        self._freed()

    def _start(self, job: Job) -> None:
        pool = self._pool()
        job.urgent |= max(self._sizes) > max(pool.size, self._sizes[0])  # A `limit` has asked for more than it has.
        pool.submit(job, self._freed)

    def _freed(self) -> None:
        self._busy -= 1
        while self._queued and self._busy - len(self._queued) < max(self._sizes):
            self._start(self._queued.popitem(last=False)[0])
        while self.waiting and self.room():
            self.waiting.popitem()[0]()
