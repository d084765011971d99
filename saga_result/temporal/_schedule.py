"""A step's call as the options of an activity."""

import dataclasses
import re
from datetime import timedelta
from math import inf
from typing import Any

from temporalio.common import RetryPolicy
from temporalio.workflow import ActivityCancellationType

from saga_result import Retry
from saga_result._engine import Call, apply_defaults, checks, printable, request_for, requests_of, worker_retries
from saga_result.temporal._routes import Route
from saga_result.temporal._steps import Existing
from saga_result.temporal._stub import Stub, activity_type
from saga_result.temporal._window import checked_size
from saga_result.temporal._worker import ThisWorker

NOT_FOUND = "NotFoundError"  # The type of the failure that the SDK gives for an activity that its worker lacks.

_LISTENING = 10.0  # The heartbeat timeout that lets an activity hear a cancellation, when its route has none.
_ONCE = RetryPolicy(maximum_attempts=1)


def activity_options(call: Call, route: Route) -> tuple[dict[str, Any], int]:
    """Give the options, and the size of the request as far as it is known."""
    lane, step, existing = call.lane, call.step, call.step.engine
    _, timeout = apply_defaults(call)
    waits = lane.run.policy.compensate_on_cancel
    cancellation = (
        ActivityCancellationType.WAIT_CANCELLATION_COMPLETED if waits else ActivityCancellationType.TRY_CANCEL
    )
    options: dict[str, Any] = {
        "activity_id": call.place.key,
        "start_to_close_timeout": timedelta(seconds=timeout),
        "cancellation_type": cancellation,
        "summary": lane.undoing and _summary(lane.undoing.undo.action_name),
    }
    heartbeat, size = route.heartbeat, 0
    if isinstance(existing, Existing):
        if call.kwargs:
            raise TypeError(f"the activity {step.name!r} takes its arguments by position only")
        # Temporal cannot be told what alone to retry, and this activity will not say, so the core retries it.
        args = [argument for argument in call.args if type(argument) is not Stub]
        options.update(activity=existing.activity, args=args, result_type=existing.returns, retry_policy=_ONCE)
    else:
        size = _as_request(call, options)
        # Where only another worker lacks it, a deploy may be under way, and a retry mends that.
        if ThisWorker.of_workflow().lacks(options["activity"], route.task_queue):
            policy = dataclasses.replace(options["retry_policy"], non_retryable_error_types=[NOT_FOUND])
            options["retry_policy"] = policy
        heartbeat = heartbeat or (_LISTENING if waits and step.is_async and not lane.undoing else None)
    if not route.local:
        beat = heartbeat and timedelta(seconds=checks.seconds("heartbeat", heartbeat, zero=False))
        options.update(task_queue=route.task_queue, heartbeat_timeout=beat)
    return options, size


def _as_request(call: Call, options: dict[str, Any]) -> int:
    step, stub = call.step, call.args[0] if call.args and type(call.args[0]) is Stub else None
    if requests_of(step).is_method and stub is None and not (call.args and isinstance(call.args[0], type)):
        raise TypeError(
            f"the step {step.name!r} is a method, and runs on the instance that was given to SagaPlugin: "
            "in a workflow, call it on temporal.stub(TheClass)"
        )
    request, (retry, timeout) = request_for(call), apply_defaults(call)
    size = checked_size(request, f"the arguments of the step {step.name!r}")
    options.update(
        activity=activity_type(step.name, stub._instance_name if stub else None), args=[request], retry_policy=_ONCE
    )
    if worker_retries(call):
        if (within := call.time_for_retries()) < inf:  # For when workers are lost, and cannot say that time is up.
            options["schedule_to_close_timeout"] = timedelta(seconds=max(within, 0) + timeout)
        options["retry_policy"], call.retry = _policy(retry), None
    return size


def _policy(retry: Retry) -> RetryPolicy:
    maximum = max(retry.maximum, 0.001)  # Temporal reads zero as "the default".
    return RetryPolicy(
        initial_interval=timedelta(seconds=min(max(retry.initial, 0.001), maximum)),
        backoff_coefficient=retry.factor,
        maximum_interval=timedelta(seconds=maximum),
        maximum_attempts=retry.attempts if retry.attempts and retry.attempts < 2**31 else 0,  # Zero is no limit.
    )


def _summary(action: str) -> str:
    """What the UI shows beside an undo. It reads Markdown, and takes 200 bytes."""
    name = printable(action)
    return "undo " + re.sub(r"([^\w .])", r"\\\1", name.encode()[:90].decode(errors="ignore"))
