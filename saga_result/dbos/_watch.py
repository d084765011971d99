"""Waiting in a way that a cancellation, a shutdown or an operator can end.

DBOS's own waits notice none of those. So one thread looks at all the waiting workflows of the process, with one query.
"""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

from dbos import WorkflowStatus
from dbos import error as errors

from saga_result._engine import Decision, drive, running_loop
from saga_result.dbos._database import batches_of, is_shutdown, statuses_of
from saga_result.dbos._notes import DECISION

T = TypeVar("T")

Work = Callable[[], Coroutine[Any, Any, T]]
Stops = Callable[[Decision | None], bool]

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0  # Seconds. Between them, looking takes a twentieth of the time.


class Stopped(Exception):
    """An operator's decision has ended a wait. It is the only argument."""


async def watched(work: Work[T], workflow: WorkflowStatus, stops: Stops = lambda decision: False) -> T:
    """Await `work`, which always gets to start. In a `def` workflow this blocks, and never suspends.

    It raises `Stopped` for a decision that `stops`, and otherwise what DBOS would raise at the workflow's next step.
    """
    if running_loop() is not None:
        return await _race(work, _Waiter(workflow, stops))
    future = asyncio.run_coroutine_threadsafe(_race(work, _Waiter(workflow, stops)), _watcher(os.getpid()).loop())
    try:
        return future.result()
    finally:
        future.cancel()


class _Waiter(NamedTuple):
    workflow: WorkflowStatus  # As it was when the saga started.
    stops: Stops

    def news_in(self, now: WorkflowStatus | None) -> BaseException | None:
        id = self.workflow.workflow_id
        if now is not None and now.status == "CANCELLED":
            return errors.DBOSWorkflowCancelledError(f"Workflow {id} is cancelled")
        if now is None or (now.status, now.dequeued_at) != ("PENDING", self.workflow.dequeued_at):
            return errors.DBOSWorkflowConflictIDError(id)
        decision = (now.attributes or {}).get(DECISION)
        return Stopped(decision) if self.stops(decision) else None


async def _race(work: Work[T], waiter: _Waiter) -> T:
    task, news = asyncio.create_task(work()), asyncio.wrap_future(_watcher(os.getpid()).add(waiter))
    either: list[asyncio.Future[Any]] = [task, news]
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    finally:
        task.cancel()
        news.cancel()
    await asyncio.wait([task])
    if task.cancelled():
        raise news.result()
    return task.result()


class _LoopWithoutThreads(asyncio.SelectorEventLoop):
    """`recv_async` sends its short queries to DBOS's own threads, and `def` workflows may be holding them all."""

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        future: asyncio.Future[T] = self.create_future()
        try:
            future.set_result(func(*args))
        except BaseException as exception:
            future.set_exception(exception)
        return future


class _Watcher:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiters: dict[Future[BaseException], _Waiter] = {}
        self._is_looking = False
        self._loop: asyncio.AbstractEventLoop | None = None

    def loop(self) -> asyncio.AbstractEventLoop:
        """The one that the waits of all `def` workflows share. A loop for each would use up the process's files."""
        with self._lock:
            if self._loop is None:
                loop = _LoopWithoutThreads()
                threading.Thread(target=loop.run_forever, name="saga-waits", daemon=True).start()
                self._loop = loop
            return self._loop

    def add(self, waiter: _Waiter) -> Future[BaseException]:
        """Give what will get the exception that ends its wait. Cancel that to stop watching."""
        news: Future[BaseException] = Future()
        with self._lock:
            if not self._is_looking:
                threading.Thread(target=self._keep_looking, name="saga-watch", daemon=True).start()
                self._is_looking = True
            self._waiters[news] = waiter
        return news

    def _keep_looking(self) -> None:
        pause = _SHORTEST_PAUSE
        while True:
            time.sleep(pause)
            with self._lock:
                self._waiters = {news: waiter for news, waiter in self._waiters.items() if not news.done()}
                self._is_looking = bool(waiters := list(self._waiters.items()))
            if not waiters:
                return
            began = time.monotonic()
            for batch in batches_of(waiters):
                _look(dict(batch))
            pause = min(max(_SHORTEST_PAUSE, 20 * (time.monotonic() - began)), _LONGEST_PAUSE)


@cache
def _watcher(process_id: int) -> _Watcher:
    """A forked process has none of its parent's threads, so it gets a watcher of its own."""
    return _Watcher()


def _look(waiters: dict[Future[BaseException], _Waiter]) -> None:
    try:
        found = drive(statuses_of([waiter.workflow.workflow_id for waiter in waiters.values()]))
        now = {status.workflow_id: status for status in found}
        endings = [waiter.news_in(now.get(waiter.workflow.workflow_id)) for waiter in waiters.values()]
    except Exception as error:  # If the database is only away, the next look will do.
        endings = [error if is_shutdown(error) else None] * len(waiters)
    for news, ending in zip(waiters, endings, strict=True):
        if ending is not None:
            with suppress(InvalidStateError):  # The wait has just ended by itself.
                news.set_result(ending)
