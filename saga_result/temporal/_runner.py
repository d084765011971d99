"""The runner inside a workflow."""

import asyncio
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from types import MappingProxyType
from typing import Any, TypeVar, Unpack

from returns.result import Result
from temporalio import exceptions, workflow
from temporalio.common import RetryPolicy

from saga_result import _checks
from saga_result._core.calls import ABORTED, DONE, RAISED, TIMED_OUT, UNSENT, Call
from saga_result._core.execute import deliver, execute
from saga_result._core.faults import REFUSAL, Fault
from saga_result._core.fiber import Fiber
from saga_result._core.group import Group
from saga_result._engine.defaults import apply_defaults
from saga_result._engine.replies import replies_of
from saga_result._errors import RollbackError
from saga_result._local.host import backoff
from saga_result._local.tasks import Tasks
from saga_result._local.threaded import Threaded
from saga_result._options import Options
from saga_result._retry import Retry
from saga_result._saga import Saga, claim
from saga_result._stack import action_name
from saga_result._step import Reply, step_of
from saga_result._text import printable
from saga_result.temporal._budget import EVENTS, Budget, HistoryLimitError
from saga_result.temporal._outcomes import RollbackFailure, packed_in
from saga_result.temporal._requests import requests_of
from saga_result.temporal._routes import Route
from saga_result.temporal._steps import IN_WORKFLOW, Existing
from saga_result.temporal._stub import Stub, activity_type

T = TypeVar("T")
E = TypeVar("E")
S = TypeVar("S")  # Any step. A mapping is invariant in its keys, so no one type would take every table of routes.

_MOST_IN_FLIGHT = 500  # Temporal allows a workflow 2,000 pending activities.
_LISTENING = 10.0  # The heartbeat timeout that lets an activity hear a cancellation, when its route has none.
_ONCE = RetryPolicy(maximum_attempts=1)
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
    runner = _Activities(route, by_name, Budget(_checks.count("history_limit", history_limit)))
    outcome = await execute(saga, runner, options)
    if type(outcome) is not Fault or outcome.kind is REFUSAL:
        return deliver(outcome)
    error = outcome.error
    if type(error) is RollbackError and runner.original(error) is None:
        raise RollbackFailure(error, runner.original(error.failures[0].error))
    raise runner.original(error) or error


class _Activities(Tasks):
    durable = True

    def __init__(self, route: Route, routes: dict[str, Route], budget: Budget) -> None:
        self._id = workflow.uuid4().hex
        self._route, self._routes, self._budget = route, routes, budget
        self._in_flight: dict[asyncio.Future[Any], None] = {}
        self._originals: dict[int, tuple[object, BaseException]] = {}

    def original(self, error: object) -> BaseException | None:
        """Temporal's own failure, if `error` was rebuilt from one for the saga to match."""
        return self._originals.get(id(error), (None, None))[1]

    def now(self) -> float:
        return workflow.time() if workflow.in_workflow() else 0.0

    def replaying(self) -> bool:
        return not workflow.in_workflow() or workflow.unsafe.is_replaying()

    def suspends(self, exception: BaseException) -> bool:
        return True  # An eviction or a failed workflow task: either way, the workflow is replayed and goes on.

    def room(self, group: Group, running: int) -> int:
        return max(_MOST_IN_FLIGHT - len(self._in_flight), 0 if running else 1)

    def when_room(self, wake: Callable[[], None]) -> None:
        if len(self._in_flight) >= _MOST_IN_FLIGHT:
            next(iter(self._in_flight)).add_done_callback(lambda _: wake())

    async def confirm_cancel(self) -> None:
        # An eviction cancels every task too, but then this raises. And it returns only when the workflow is idle, so
        # a result that came together with the cancellation has been seen by then, and is not dropped.
        with suppress(asyncio.CancelledError):
            await workflow.wait_condition(lambda: True)

    async def pause(self, call: Call, failures: int) -> None:
        await self._wait(asyncio.ensure_future(workflow.sleep(backoff(call, failures))), call.fiber)

    async def attempt(self, call: Call) -> Reply:
        fiber, step = call.fiber, call.step
        while len(self._in_flight) >= _MOST_IN_FLIGHT and fiber.cancel is None:
            await self.outwait(next(iter(self._in_flight)), fiber, lambda: None)
        if fiber.cancel is not None:
            return Reply(UNSENT, fiber.cancel)
        try:
            if not fiber.undoing:
                self._budget.admit(call, len(self._in_flight))
            in_workflow = step.engine is IN_WORKFLOW
            handle = asyncio.ensure_future(Threaded().attempt(call)) if in_workflow else self._schedule(call)
        except HistoryLimitError as error:
            return Reply(UNSENT, error)
        except Exception as error:
            failure = exceptions.ApplicationError(str(error), type=type(error).__name__, non_retryable=True)
            return self._rebuilt(Reply(UNSENT, error), failure)

        if not in_workflow:
            self._in_flight[handle] = None
            handle.add_done_callback(self._in_flight.pop)
        await self._wait(handle, fiber)
        try:
            answer: Any = handle.result()
        except (exceptions.FailureError, asyncio.CancelledError) as failure:
            return self._failed(call, failure)
        if in_workflow:
            reply: Reply = answer
            return self._failed(call, reply.payload) if reply.verdict is RAISED else reply
        return Reply(DONE, answer) if step.engine else _read(call, answer)

    async def _wait(self, handle: asyncio.Future[Any], fiber: Fiber) -> None:
        await self.outwait(handle, fiber, lambda: handle.done() or handle.cancel())

    def _schedule(self, call: Call) -> asyncio.Future[Any]:
        fiber, existing = call.fiber, call.step.engine
        retry, timeout = apply_defaults(call)
        route = self._routes.get(call.step.name, self._route)
        waits = fiber.run.policy.compensate_on_cancel
        cancellation = workflow.ActivityCancellationType
        options: dict[str, Any] = {
            "activity": call.step.name,
            "activity_id": call.info().key,
            "start_to_close_timeout": timedelta(seconds=timeout),
            "cancellation_type": cancellation.WAIT_CANCELLATION_COMPLETED if waits else cancellation.TRY_CANCEL,
            "summary": fiber.undoing and _summary(action_name(fiber.undoing.entry)),
        }
        heartbeat = route.heartbeat
        if isinstance(existing, Existing):
            if call.kwargs:
                raise TypeError(f"the activity {call.step.name!r} takes its arguments by position only")
            # Temporal cannot be told what alone to retry, and this activity will not say, so the core retries it.
            args = [argument for argument in call.args if type(argument) is not Stub]
            options.update(activity=existing.activity, args=args, result_type=existing.returns, retry_policy=_ONCE)
        else:
            replies_of(call.step)
            if call.args and type(owner := call.args[0]) is Stub:
                options["activity"] = activity_type(call.step.name, owner._instance_name)
            options.update(args=[requests_of(call.step).pack(call, retry)], retry_policy=_policy(retry))
            call.retry = None
            heartbeat = heartbeat or (_LISTENING if waits and call.step.is_async and not fiber.undoing else None)
        if route.local:
            return workflow.start_local_activity(**options)
        beat = heartbeat and timedelta(seconds=_checks.seconds("heartbeat", heartbeat, zero=False))
        options.update(task_queue=route.task_queue, heartbeat_timeout=beat)
        return workflow.start_activity(**options)

    def _failed(self, call: Call, failure: BaseException) -> Reply:
        """Turn Temporal's failure into what the step would have given in process."""
        cut_short = getattr(failure, "retry_state", None) is exceptions.RetryState.CANCEL_REQUESTED
        if call.fiber.cancel is not None and (cut_short or exceptions.is_cancelled_exception(failure)):
            return Reply(RAISED, call.fiber.cancel)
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


def _read(call: Call, data: dict[str, Any]) -> Reply:
    try:
        call.attempt = data["attempt"]
        return replies_of(call.step).unpack(data)
    except Exception as error:  # The workflow task fails and is retried, so deploying code that can read it mends this.
        return Reply(ABORTED, error)


def _policy(retry: Retry) -> RetryPolicy:
    maximum = max(retry.maximum, 0.001)  # Temporal reads zero as "the default".
    return RetryPolicy(
        initial_interval=timedelta(seconds=min(max(retry.initial, 0.001), maximum)),
        backoff_coefficient=retry.factor,
        maximum_interval=timedelta(seconds=maximum),
        maximum_attempts=retry.attempts,
    )


def _summary(action: str) -> str:
    """What the UI shows beside an undo. It reads Markdown, and takes 200 bytes."""
    name = printable(action)
    return "undo " + re.sub(r"([^\w .])", r"\\\1", name.encode()[:90].decode(errors="ignore"))
