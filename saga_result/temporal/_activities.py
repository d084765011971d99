"""The runner inside a workflow: each step and undo is an activity."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from temporalio import exceptions, workflow

from saga_result._engine import (
    ABORTED,
    DONE,
    RAISED,
    TIMED_OUT,
    UNSENT,
    Call,
    Durable,
    Reply,
    Run,
    Tasks,
    can_be_stopped,
    finish_timed,
    has_arrived,
    interrupt,
    jittered,
    replies_of,
)
from saga_result.temporal._budget import Budget, HistoryLimitError
from saga_result.temporal._outcomes import packed_in
from saga_result.temporal._routes import Route
from saga_result.temporal._schedule import activity_options
from saga_result.temporal._steps import IN_WORKFLOW, Existing
from saga_result.temporal._window import Window, size_of

_MARKER = 500  # About the bytes that record a local activity, besides its answer.


class Activities(Durable, Tasks):
    def __init__(self, route: Route, routes: dict[str, Route], budget: Budget) -> None:
        super().__init__()
        self._calls: dict[asyncio.Future[Any], Call] = {}
        self._route, self._routes, self._budget = route, routes, budget
        # Temporal allows a workflow 2,000 pending activities, and as many children.
        self._activities, self._waits = Window(500), Window(1500)
        self._largest: dict[str, int] = {}  # The largest answer so far of each step.
        self._originals: dict[int, tuple[object, BaseException]] = {}

    def original(self, error: object) -> BaseException | None:
        """Temporal's own failure, if `error` was rebuilt from one for the saga to match."""
        return self._originals.get(id(error), (None, None))[1]

    def now(self) -> float:
        return workflow.time() if workflow.in_workflow() else 0.0

    clock = now

    @property
    def uses_local_activities(self) -> bool:
        return any(route.local for route in (self._route, *self._routes.values()))

    def is_local(self, call: Call) -> bool:
        return call.step.engine is not IN_WORKFLOW and self._routes.get(call.step.name, self._route).local

    def running_waits(self) -> list[asyncio.Future[Any]]:
        return [handle for handle, call in self._calls.items() if call.step.waits and can_be_stopped(call)]

    def room(self) -> int:
        return self._activities.most - len(self._activities)

    def when_room(self, wake: Callable[[], None]) -> None:
        if len(self._activities) == self._activities.most and (oldest := self._activities.oldest()):
            oldest.add_done_callback(lambda _: wake())

    async def flush(self, run: Run) -> None:
        # If a cancellation has come meanwhile, the server rejects a task that would close the workflow, and with it
        # the record of its local activities. They could then not be undone.
        if self._activities.held and run.policy.compensate_on_cancel:
            await self.end_task(run)

    async def end_task(self, run: Run) -> None:
        held = self._activities.held
        await self.wait_through(asyncio.ensure_future(self.next_task()), partial(interrupt, run))
        self._activities.held = max(0, self._activities.held - held)

    async def next_task(self) -> None:
        """Return in a later workflow task."""
        raise NotImplementedError

    async def confirm_cancel(self) -> None:
        # An eviction cancels every task too, but then this raises. And it returns only when the workflow is idle, so
        # a result that came together with the cancellation has been seen by then, and is not dropped.
        with suppress(asyncio.CancelledError):
            await workflow.wait_condition(lambda: True)

    async def pause(self, call: Call, seconds: float) -> None:
        await self.wait_patiently(asyncio.ensure_future(workflow.sleep(jittered(seconds))), call, 0)

    async def attempt(self, call: Call) -> Reply:
        lane, step = call.lane, call.step
        in_workflow, route = step.engine is IN_WORKFLOW, self._routes.get(step.name, self._route)
        window = self._waits if in_workflow else self._activities
        try:
            options, size = ({}, 0) if in_workflow else activity_options(call, route)
            size = max(size, self._largest.get(step.name, 0))
            if not await self._make_room(call, window, size):
                return Reply(UNSENT, lane.run.cancellation)
            if not lane.undoing:
                self._budget.admit(call, len(self._activities) + len(self._waits))
            start: Any = workflow.start_local_activity if route.local else workflow.start_activity
            handle = asyncio.ensure_future(_in_workflow(call)) if in_workflow else start(**options)
        except HistoryLimitError as error:
            return Reply(UNSENT, error)
        except Exception as error:
            failure = exceptions.ApplicationError(str(error), type=type(error).__name__, non_retryable=True)
            return self._rebuilt(Reply(UNSENT, error), failure)

        window.add(handle, size)
        self._calls[handle] = call
        try:
            # One of our activities is asked to stop at once, which ends its retries. It knows how patient to be.
            await self.wait_patiently(handle, call, call.patience if step.engine else 0)
        finally:
            window.remove(handle)
            del self._calls[handle]
        window.held += _MARKER if self.is_local(call) else 0
        try:
            answer: Any = handle.result()
        except (exceptions.FailureError, asyncio.CancelledError) as failure:
            return self._failed(call, failure)
        if in_workflow:
            reply: Reply = answer
            return self._failed(call, reply.payload) if reply.verdict is RAISED else reply
        if step.engine:
            return Reply(DONE, answer)
        size = size_of(answer)
        self._largest[step.name] = max(size, self._largest.get(step.name, 0))
        window.held += size * route.local
        return _read(call, answer)

    async def _make_room(self, call: Call, window: Window, size: int) -> bool:
        """Wait until the step fits within Temporal's limits. Say whether it may still start."""
        run, owed = call.lane.run, has_arrived(call.lane)
        while not window.fits(size) and (owed or not has_arrived(call.lane)):
            oldest = window.oldest()
            await (self.end_task(run) if oldest is None else self.wait_through(oldest, call.interrupt))
            await asyncio.sleep(0)  # Let that step's own lane take it out of the window.
            size = max(size, self._largest.get(call.step.name, 0))
        return owed or not has_arrived(call.lane)

    def _failed(self, call: Call, failure: BaseException) -> Reply:
        """Turn Temporal's failure into what the step would have given in process."""
        cause = failure.cause if isinstance(failure, exceptions.ActivityError) else failure
        cut_short = getattr(failure, "retry_state", None) is exceptions.RetryState.CANCEL_REQUESTED
        if getattr(cause, "non_retryable", False) and not self.format_1:  # It had its last word, cancelled or not.
            cut_short = False
        if call.lane.run.cancellation is not None and (cut_short or exceptions.is_cancelled_exception(failure)):
            return Reply(RAISED, call.lane.run.cancellation)
        engine = call.step.engine
        if call.step.waits and call.lane.run.expiry is not None and isinstance(failure, asyncio.CancelledError):
            return Reply(TIMED_OUT, call.lane.run.expiry)
        if engine is IN_WORKFLOW:
            return Reply(RAISED, failure)
        reply = None
        if isinstance(cause, exceptions.TimeoutError):
            reply = Reply(TIMED_OUT, TimeoutError(f"the step {call.step.name!r} timed out: {cause.message}"))
        elif isinstance(engine, Existing) and isinstance(cause, exceptions.ApplicationError):
            reply = engine.read(cause)
            call.retry = None if cause.non_retryable else call.retry
        elif data := packed_in(cause):
            reply = _read(call, data)
        return Reply(RAISED, failure) if reply is None else self._rebuilt(reply, failure)

    def _rebuilt(self, reply: Reply, failure: BaseException) -> Reply:
        if reply.verdict is not ABORTED:
            self._originals[id(reply.payload)] = (reply.payload, failure)
        return reply


async def _in_workflow(call: Call) -> Reply:
    return await finish_timed(call, call.start())


def _read(call: Call, data: dict[str, Any]) -> Reply:
    try:
        call.attempt = data["attempt"]
        return replies_of(call.step).unpack(data)
    except Exception as error:  # The workflow task fails and is retried, so deploying code that can read it mends this.
        return Reply(ABORTED, error)
