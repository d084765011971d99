"""The runner inside a workflow."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import MappingProxyType
from typing import Any, TypeVar, Unpack

from returns.result import Result
from temporalio import exceptions, workflow

from saga_result import Options, RollbackError, Saga
from saga_result._engine import (
    ABORTED,
    DONE,
    RAISED,
    TIMED_OUT,
    UNSENT,
    Call,
    Durable,
    Failed,
    Reply,
    Run,
    Tasks,
    checks,
    claim,
    deliver,
    execute,
    finish_timed,
    has_arrived,
    interrupt,
    jittered,
    replies_of,
    step_of,
)
from saga_result.temporal._budget import EVENTS, Budget, HistoryLimitError
from saga_result.temporal._outcomes import RollbackFailure, packed_in
from saga_result.temporal._routes import Route
from saga_result.temporal._schedule import activity_options
from saga_result.temporal._steps import IN_WORKFLOW, Existing
from saga_result.temporal._window import Window, size_of

T = TypeVar("T")
E = TypeVar("E")
S = TypeVar("S")  # Any step. A mapping is invariant in its keys, so no one type would take every table of routes.

_MARKER = 500  # About the bytes that record a local activity, besides its answer.
_REMOTE = Route()


async def run_async(
    saga: Saga[T, E],
    /,
    *,
    route: Route = _REMOTE,
    routes: Mapping[S, Route] = MappingProxyType({}),
    history_limit: int = EVENTS,
    **options: Unpack[Options],
) -> Result[T, E]:
    """Run a saga inside a workflow, with each step and undo an activity.

    A declared failure unwinds and gives `Failure`. Anything else undoes nothing unless you ask, and Temporal's own
    failure is raised. `routes` says where particular steps run, and `route` where the rest do. `history_limit` is the
    server's limit on events, if yours is not the default.
    """
    claim(saga, "only a saga can be run")
    if not workflow.in_workflow():
        raise RuntimeError("temporal.run_async works only in a workflow: use saga_result.run_async anywhere else")
    by_name = {step_of(step).name: each for step, each in routes.items()}
    runner = _Activities(route, by_name, Budget(checks.count("history_limit", history_limit)))
    outcome = await execute(saga, runner, options)
    if not isinstance(outcome, Failed) or not outcome.is_raised:
        return deliver(outcome)
    error = outcome.error
    if type(error) is RollbackError and runner.original(error) is None:
        raise RollbackFailure(error, runner.original(error.failures[0].error))
    raise runner.original(error) or error


class _Activities(Durable, Tasks):
    def __init__(self, route: Route, routes: dict[str, Route], budget: Budget) -> None:
        self._id = workflow.uuid4().hex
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

    def replaying(self) -> bool:
        return not workflow.in_workflow() or workflow.unsafe.is_replaying()

    def suspends(self, exception: BaseException) -> bool:
        return True  # An eviction or a failed workflow task: either way, the workflow is replayed and goes on.

    def room(self) -> int:
        return self._activities.most - len(self._activities)

    def when_room(self, wake: Callable[[], None]) -> None:
        if len(self._activities) == self._activities.most and (oldest := self._activities.oldest()):
            oldest.add_done_callback(lambda _: wake())

    async def flush(self, run: Run) -> None:
        # If a cancellation has come meanwhile, the server rejects a task that would close the workflow, and with it
        # the record of its local activities. They could then not be undone.
        if self._activities.held and run.policy.compensate_on_cancel:
            await self._end_task(run)

    async def _end_task(self, run: Run) -> None:
        held = self._activities.held
        await self.wait_through(asyncio.ensure_future(workflow.sleep(0.001)), partial(interrupt, run))
        self._activities.held = max(0, self._activities.held - held)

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
        try:
            # One of our activities is asked to stop at once, which ends its retries. It knows how patient to be.
            await self.wait_patiently(handle, call, call.patience if step.engine else 0)
        finally:
            window.remove(handle)
        window.held += _MARKER if route.local and not in_workflow else 0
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
            await (self._end_task(run) if oldest is None else self.wait_through(oldest, call.interrupt))
            await asyncio.sleep(0)  # Let that step's own lane take it out of the window.
            size = max(size, self._largest.get(call.step.name, 0))
        return owed or not has_arrived(call.lane)

    def _failed(self, call: Call, failure: BaseException) -> Reply:
        """Turn Temporal's failure into what the step would have given in process."""
        cut_short = getattr(failure, "retry_state", None) is exceptions.RetryState.CANCEL_REQUESTED
        if call.lane.run.cancellation is not None and (cut_short or exceptions.is_cancelled_exception(failure)):
            return Reply(RAISED, call.lane.run.cancellation)
        engine = call.step.engine
        if engine is IN_WORKFLOW:
            return Reply(RAISED, failure)
        cause = failure.cause if isinstance(failure, exceptions.ActivityError) else failure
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
