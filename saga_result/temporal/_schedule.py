"""A step's call as the options of an activity."""

import re
from datetime import timedelta
from typing import Any

from temporalio.common import RetryPolicy
from temporalio.workflow import ActivityCancellationType

from saga_result._core.calls import Call
from saga_result._engine.defaults import apply_defaults
from saga_result._model import checks
from saga_result._model.retry import Retry
from saga_result._model.text import printable
from saga_result._stack import action_name
from saga_result._wire.replies import replies_of
from saga_result.temporal._requests import requests_of
from saga_result.temporal._routes import Route
from saga_result.temporal._steps import Existing
from saga_result.temporal._stub import Stub, activity_type
from saga_result.temporal._window import checked_size

_LISTENING = 10.0  # The heartbeat timeout that lets an activity hear a cancellation, when its route has none.
_ONCE = RetryPolicy(maximum_attempts=1)


def activity_options(call: Call, route: Route) -> tuple[dict[str, Any], int]:
    """Give the options, and the size of the request as far as it is known."""
    fiber, step, existing = call.fiber, call.step, call.step.engine
    retry, timeout = apply_defaults(call)
    waits = fiber.run.policy.compensate_on_cancel
    cancellation = (
        ActivityCancellationType.WAIT_CANCELLATION_COMPLETED if waits else ActivityCancellationType.TRY_CANCEL
    )
    options: dict[str, Any] = {
        "activity_id": call.info().key,
        "start_to_close_timeout": timedelta(seconds=timeout),
        "cancellation_type": cancellation,
        "summary": fiber.undoing and _summary(action_name(fiber.undoing.entry)),
    }
    heartbeat, size = route.heartbeat, 0
    if isinstance(existing, Existing):
        if call.kwargs:
            raise TypeError(f"the activity {step.name!r} takes its arguments by position only")
        # Temporal cannot be told what alone to retry, and this activity will not say, so the core retries it.
        args = [argument for argument in call.args if type(argument) is not Stub]
        options.update(activity=existing.activity, args=args, result_type=existing.returns, retry_policy=_ONCE)
    else:
        replies_of(step)  # Refuses now what could not be read later.
        request = requests_of(step).pack(call, retry)
        size = checked_size(request, f"the arguments of the step {step.name!r}")
        owner = call.args[0]._instance_name if call.args and type(call.args[0]) is Stub else None
        options.update(activity=activity_type(step.name, owner), args=[request], retry_policy=_policy(retry))
        call.retry = None
        heartbeat = heartbeat or (_LISTENING if waits and step.is_async and not fiber.undoing else None)
    if not route.local:
        beat = heartbeat and timedelta(seconds=checks.seconds("heartbeat", heartbeat, zero=False))
        options.update(task_queue=route.task_queue, heartbeat_timeout=beat)
    return options, size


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
