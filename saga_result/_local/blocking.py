"""The runner behind `run`. It calls `def` steps on the caller's thread, and parks a lane for anything else."""

from collections.abc import Callable, Coroutine
from functools import partial
from types import FrameType
from typing import Any, TypeVar

from saga_result._core import cancellation
from saga_result._core.attempt import Call
from saga_result._core.group import Group
from saga_result._core.outcomes import CANCELLATION, Failed, Outcome
from saga_result._core.run import Run
from saga_result._core.runner import Runner
from saga_result._core.turns import Split, Turns, drive, park
from saga_result._local.ctrl_c import CtrlC
from saga_result._local.dispatch import Dispatcher, OnLoop, OnThread, Pause
from saga_result._local.machine import Machine, jittered, start_timed
from saga_result._local.threads import Share
from saga_result._model.keys import current
from saga_result._model.step import AWAITABLE, Mode, Reply

T = TypeVar("T")


class Parking(Machine):
    """Parks a lane for what cannot be done on the caller's thread, there and then."""

    async def finish(self, call: Call, reply: Reply | None) -> Reply:
        self.guard(call.lane.run)
        finished: Reply = await park(OnLoop(call, reply))
        return finished

    async def pause(self, call: Call, seconds: float) -> None:
        self.guard(call.lane.run)
        await park(Pause(call, jittered(seconds)))


class SideBySide(Parking):
    """Runs branches at once, with their `def` steps on threads."""

    def __init__(self, share: Share) -> None:
        self._share = share

    async def attempt(self, call: Call) -> Reply:
        reply: Reply | None = None if call.step.is_async else await park(OnThread(call))
        return await self.finish(call, reply) if reply is None or reply.verdict is AWAITABLE else reply

    async def branches(self, group: Group[Runner]) -> None:
        narrow = self._share.widen(group.limit)
        try:
            await park(Split(group, self))
        finally:
            narrow()


class Blocking(Parking):
    """Runs the run's own lane, and branches that take turns. Whatever else it needs is made on first use."""

    direct = Mode.SYNC
    run: Run | None = None  # Set once it is guarded, and from then on it must be closed.
    in_block: Callable[[FrameType | None], bool] | None = None  # Whether a frame is a `SagaScope` block's own code.
    _first: BaseException | None = None  # The first Ctrl-C.
    _presses = 0
    _patience = 0.0  # How long a Ctrl-C waits for the step that is running on this thread.
    _dispatcher: Dispatcher | None = None

    def complete(self, work: Coroutine[Any, Any, T], request: object) -> T:
        """Go on with a run that has parked."""
        return drive(Turns(self._desk()).run(work, request))

    def _desk(self) -> Dispatcher:
        assert self.run is not None  # A run is guarded before it parks.
        self._dispatcher = self._dispatcher or Dispatcher(self.run)
        return self._dispatcher

    async def attempt(self, call: Call) -> Reply:
        reply = None if call.step.is_async else self._call_here(call)
        return await self.finish(call, reply) if reply is None or reply.verdict is AWAITABLE else reply

    def _call_here(self, call: Call) -> Reply:
        outer, run = self._patience, call.lane.run
        self._patience = max(outer, call.patience) and (call.timeout or cancellation.GRACE)
        try:
            if self.run and self._patience and run.cancellation and not call.lane.shielded:
                # Ctrl-C came before this step began, so no handler will start the wait for it.
                self._ctrl_c.later(self._patience, partial(_raise_in_any_step, current.get(), run.cancellation))
            return start_timed(call)
        finally:
            self._patience = outer
            if self.run is not None:
                self._ctrl_c.never_mind()

    async def branches(self, group: Group[Runner]) -> None:
        await (park(Split(group, self)) if group.limit == 1 else SideBySide(self._desk().share).branches(group))

    async def protect(self, work: Coroutine[Any, Any, T], run: Run) -> T:
        outer, self._patience = self._patience, cancellation.GRACE
        try:
            return await work
        finally:
            self._patience = outer

    def is_cancellation(self, exception: BaseException) -> bool:
        if isinstance(exception, KeyboardInterrupt):
            self._first = self._first or exception
            return exception is self._first
        from asyncio import CancelledError

        return isinstance(exception, CancelledError)

    def guard(self, run: Run) -> None:
        if self.run is None:
            self._ctrl_c = CtrlC(partial(self._hear, run, current.get()))
            self.run = run
        if not self._ctrl_c.opened:
            self._ctrl_c.open()

    def _hear(self, run: Run, outside: object, exception: BaseException, frame: FrameType | None) -> None:
        """Note a Ctrl-C. Raise it only in a block, in a step that is not waited for, or if the user keeps pressing."""
        cancellation.interrupt(run, exception)
        self._presses += 1
        if (dispatcher := self._dispatcher) is not None:
            dispatcher.post(bool)
        step = current.get()
        if self._presses > 2 or (step is not outside and run.abort) or (self.in_block and self.in_block(frame)):
            raise exception
        if step is not outside and not (dispatcher and dispatcher.waiting):
            if not self._patience:
                raise exception
            self._ctrl_c.later(self._patience, partial(_raise_in, step, exception))

    def close(self, outcome: Outcome | None) -> None:
        try:
            if self._dispatcher is not None:
                self._dispatcher.close()
        finally:
            self._ctrl_c.close()
        run = self.run
        del self._ctrl_c  # These three point back at the runner, which would leave cycles to collect.
        self.run = self._dispatcher = None
        late = run and (run.abort.error if run.abort else run.cancellation)
        if late and outcome is not None and not (isinstance(outcome, Failed) and outcome.kind <= CANCELLATION):
            raise late  # It came after the run's last safe point.


def _raise_in_any_step(outside: object, exception: BaseException) -> None:
    if current.get() is not outside:
        raise exception


def _raise_in(step: object, exception: BaseException) -> None:
    if current.get() is step:
        raise exception
