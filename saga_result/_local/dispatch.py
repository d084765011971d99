"""Answering the parked lanes of a blocking run: with threads, timers, and an event loop if a step needs one."""

from __future__ import annotations

import queue
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from saga_result._core.attempt import Call
from saga_result._core.cancellation import interrupt
from saga_result._core.run import Run
from saga_result._core.turns import Desk, Parked
from saga_result._local.machine import start_timed
from saga_result._local.threads import Job, Pool, Share
from saga_result._model.step import RAISED, UNSENT, Reply

if TYPE_CHECKING:
    from saga_result._local.loop import PrivateLoop  # Importing asyncio takes longer than all the rest.

_SIGNAL_POLL = 0.1  # Seconds. A signal that lands just before a wait does not end that wait.


class OnThread(NamedTuple):
    call: Call


class OnLoop(NamedTuple):
    call: Call
    awaitable: Reply | None  # What a `def` step returned. An `async def` step has yet to be called.


class Pause(NamedTuple):
    call: Call
    seconds: float


Request = OnThread | OnLoop | Pause
Stop = Callable[[], object]


class Dispatcher(Desk[Request]):
    def __init__(self, run: Run) -> None:
        self.waiting = False  # Whether it is inside `collect`.
        self._run = run
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._pool = pool = Pool(self.post, inf)
        self.share = Share(lambda: pool)
        self._loop: PrivateLoop | None = None
        self._timers: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()
        self._stops: dict[Parked, tuple[Request, Stop]] = {}  # How to cut each open request short.
        self._answers: list[tuple[Parked, Reply | None]] = []
        self._heeded: object = None  # The cancellation or the abort that has been passed on.

    def post(self, callback: Callable[[], object]) -> None:
        """Have `collect` call it. Any thread, and a signal handler, may do this."""
        self._inbox.put(callback)
        if self._loop is not None and self._loop.steps:
            with suppress(RuntimeError):  # An abort has closed the loop under a step that was still running.
                self._loop.wake()

    def room(self) -> int:
        return self.share.room()

    def submit(self, parked: Parked, request: Request) -> None:
        answer = partial(self._answer, parked, request)
        try:
            if isinstance(request, Pause):
                stop: Stop = partial(answer, None)
                self._after(request.seconds, stop)
            elif isinstance(request, OnLoop):
                stop = self._start_task(parked, request, answer)
            else:
                stop = self._start_job(parked, request.call, answer)
        except (OSError, RuntimeError) as error:  # The system has no thread or file to spare.
            self._answers.append((parked, Reply(UNSENT if isinstance(request, OnThread) else RAISED, error)))
        else:
            self._stops[parked] = request, stop

    def _start_job(self, parked: Parked, call: Call, answer: Callable[[Reply], None]) -> Stop:
        job = Job(partial(parked.new_context().run, start_timed, call), answer)
        self.share.submit(job)
        return partial(self._stop_job, job, answer)

    def _stop_job(self, job: Job, answer: Callable[[Reply], None]) -> None:
        abort = self._run.abort
        if job.withdraw():
            answer(Reply(UNSENT, abort.error if abort else self._run.cancellation))
        elif abort and isinstance(abort.error, KeyboardInterrupt):  # Only a second Ctrl-C abandons a thread.
            answer(Reply(RAISED, abort.error))

    def _start_task(self, parked: Parked, request: OnLoop, answer: Callable[[Reply], None]) -> Stop:
        if self._loop is None:
            from saga_result._local.loop import PrivateLoop

            self._loop = PrivateLoop()
        return self._loop.start(request.call, request.awaitable, parked.new_context(), answer)

    def _answer(self, parked: Parked, request: Request, reply: Reply | None) -> None:
        if parked in self._stops and self._stops[parked][0] is request:  # A pause may have been cut short before.
            del self._stops[parked]
            self._answers.append((parked, reply))

    def _after(self, seconds: float, callback: Callable[[], object]) -> None:
        heappush(self._timers, (time.monotonic() + seconds, next(self._order), callback))

    async def collect(self) -> list[tuple[Parked, Reply | None]]:
        self.waiting = True
        while True:
            try:
                self._heed()
                while self._timers and self._timers[0][0] <= time.monotonic():
                    heappop(self._timers)[2]()
                while not self._inbox.empty():
                    self._inbox.get()()
                if self._answers:
                    break
                self._wait()
            except BaseException as exception:
                self._interrupted(exception)
        answers, self._answers, self.waiting = self._answers, [], False
        return answers

    def _interrupted(self, exception: BaseException) -> None:
        """A signal's handler, or gevent, has raised in the wait. If the run was aborted already, wait no more."""
        for parked, (request, _) in list(self._stops.items()) if self._run.abort else ():
            self._answer(parked, request, None if isinstance(request, Pause) else Reply(RAISED, exception))
        interrupt(self._run, exception)

    def _heed(self) -> None:
        """Pass a cancellation or an abort on to the open requests."""
        run = self._run
        if (news := run.abort or run.cancellation) is self._heeded:
            return
        self._heeded = news
        for request, stop in list(self._stops.values()):
            if run.abort or not request.call.lane.shielded:
                patience = request.call.patience if isinstance(request, OnLoop) and not run.abort else 0
                self._after(patience, stop)

    def _wait(self) -> None:
        seconds = min(_SIGNAL_POLL, max(0, self._timers[0][0] - time.monotonic())) if self._timers else _SIGNAL_POLL
        if self._loop is not None and self._loop.steps:
            self._loop.turn(seconds, self._interrupted)
        else:
            with suppress(queue.Empty):
                self._inbox.get(timeout=seconds)()

    def close(self) -> None:
        self._pool.close()
        if self._loop is not None:
            self._loop.close()
