"""The runner inside a workflow: each step and undo is an activity."""

import asyncio
from collections.abc import Callable, Sequence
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
    Outcome,
    Reply,
    Run,
    Tasks,
    can_be_stopped,
    finish_timed,
    has_arrived,
    interrupt,
    is_packed,
    jittered,
    replies_of,
)
from saga_result.temporal._budget import Budget, HistoryLimitError
from saga_result.temporal._headers import Briefing, sending
from saga_result.temporal._heartbeats import take_details
from saga_result.temporal._notes import DELAY
from saga_result.temporal._outcomes import delay_in, packed_in
from saga_result.temporal._routes import Route
from saga_result.temporal._schedule import NOT_FOUND, activity_options
from saga_result.temporal._spans import span_of
from saga_result.temporal._steps import IN_WORKFLOW, Existing
from saga_result.temporal._window import Window, size_of
from saga_result.temporal._worker import ThisWorker

_MARKER = 500  # About the bytes that record a local activity, besides its answer.
_UNREGISTERED = "the step {name!r} is not registered on the worker: add it to SagaPlugin(steps=[...])"
_NOT_A_STEP = (
    "the activity {name!r} ran, but it is a plain activity and not a step. To mock a step, give SagaPlugin another "
    "step of the same name, made with @step(name=...). To call a plain activity, use temporal.activity_step"
)


class Activities(Durable, Tasks):
    def __init__(self, route: Route, routes: dict[str, Route], budget: Budget) -> None:
        super().__init__()
        self._calls: dict[asyncio.Future[Any], Call] = {}
        self._in_line: dict[Call, asyncio.Future[Any]] = {}
        self._route, self._routes, self._budget = route, routes, budget
        # Temporal allows a workflow 2,000 pending activities, and as many children.
        self._activities, self._waits = Window(500), Window(1500)
        self._largest: dict[str, int] = {}  # The largest answer so far of each step.
        self._details: dict[Call, Sequence[object]] = {}  # Of the last heartbeat before a failure.
        self._delays: dict[Call, float] = {}  # The wait that a failure has asked for.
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
        return self._activities.most - len(self._activities) - len(self._in_line)

    def when_room(self, wake: Callable[[], None]) -> None:
        if self.room() <= 0 and (oldest := self._activities.oldest() or next(iter(self._in_line.values()), None)):
            oldest.add_done_callback(lambda _: wake())

    async def wait_in_line(self, future: asyncio.Future[Any], call: Call) -> None:
        """Hold an activity back. It counts as under way, or a group would start all of its branches meanwhile."""
        self._in_line[call] = future
        try:
            await self.wait_through(future, call.interrupt)
        finally:
            del self._in_line[call]

    async def flush(self, run: Run, outcome: Outcome) -> None:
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
        seconds = self._delays.pop(call, 0.0) or jittered(seconds)
        await self.wait_patiently(asyncio.ensure_future(workflow.sleep(seconds)), call, 0)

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
            handle = asyncio.ensure_future(_in_workflow(call)) if in_workflow else self._start(call, route, options)
        except HistoryLimitError as error:
            return Reply(UNSENT, error)
        except Exception as error:
            return self._misused(Reply(UNSENT, error))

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
        if not is_packed(answer):
            return self._misused(Reply(RAISED, TypeError(_NOT_A_STEP.format(name=options["activity"]))), call)
        size = size_of(answer)
        self._largest[step.name] = max(size, self._largest.get(step.name, 0))
        window.held += size * route.local
        return _read(call, answer)

    def _start(self, call: Call, route: Route, options: dict[str, Any]) -> asyncio.Future[Any]:
        """When the workflow does the retrying, each attempt is a new activity, which is told of the earlier ones."""
        briefing = Briefing(span=span_of(call.place.key))
        if call.retry is not None:
            earlier = call.attempt - 1 if call.step.engine else 0  # Our own activities find it in their request.
            is_safe = call.attempt > 1 and not ThisWorker.of_workflow().exposes_headers
            briefing = briefing._replace(earlier=earlier, details=self._details.get(call, ()) if is_safe else ())
        start: Any = workflow.start_local_activity if route.local else workflow.start_activity
        with sending(briefing):
            handle: asyncio.Future[Any] = start(**options)
        return handle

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
        self._prepare_retry(call, cause)
        reply = None
        if engine is None and _is_unregistered(failure):
            return self._misused(Reply(RAISED, LookupError(_UNREGISTERED.format(name=call.step.name))), call)
        if isinstance(cause, exceptions.TimeoutError):
            reply = Reply(TIMED_OUT, TimeoutError(f"the step {call.step.name!r} timed out: {cause.message}"))
        elif isinstance(engine, Existing) and isinstance(cause, exceptions.ApplicationError):
            reply = engine.read(cause)
            call.retry = None if cause.non_retryable else call.retry
        elif data := packed_in(cause):
            reply = _read(call, data)
        return Reply(RAISED, failure) if reply is None else self._rebuilt(reply, failure)

    def _prepare_retry(self, call: Call, cause: BaseException | None) -> None:
        """Do what Temporal does between the attempts of one activity."""
        if call.retry is None:
            return
        if details := take_details(cause):
            self._details[call] = details
        if (delay := delay_in(cause)) is None:
            return
        self._delays[call] = delay
        if delay > call.time_for_retries() and workflow.patched(DELAY):
            call.retry = None

    def _misused(self, reply: Reply, call: Call | None = None) -> Reply:
        """A mistake in the program, which no retry of `call` would mend."""
        if call is not None:
            call.retry = None
        error = reply.payload
        failure = exceptions.ApplicationError(str(error), type=type(error).__name__, non_retryable=True)
        return self._rebuilt(reply, failure)

    def _rebuilt(self, reply: Reply, failure: BaseException) -> Reply:
        if reply.verdict is not ABORTED:
            self._originals[id(reply.payload)] = (reply.payload, failure)
        return reply


async def _in_workflow(call: Call) -> Reply:
    return await finish_timed(call, call.start())


def _is_unregistered(failure: BaseException) -> bool:
    if not isinstance(failure, exceptions.ActivityError) or packed_in(failure.cause):
        return False
    was_final = failure.retry_state is exceptions.RetryState.NON_RETRYABLE_FAILURE
    return was_final and getattr(failure.cause, "type", None) == NOT_FOUND


def _read(call: Call, data: dict[str, Any]) -> Reply:
    try:
        call.attempt = data["attempt"]
        return replies_of(call.step).unpack(data)
    except Exception as error:  # The workflow task fails and is retried, so deploying code that can read it mends this.
        return Reply(ABORTED, error)
