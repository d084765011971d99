"""A step as an activity, on the worker."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from saga_result._core.calls import DONE, RAISED, REFUSED, TIMED_OUT, Call
from saga_result._core.fiber import Fiber, Run
from saga_result._errors import RollbackError
from saga_result._local.threaded import Threaded
from saga_result._model.info import StepInfo
from saga_result._model.saga import AnySaga, Invoke
from saga_result._model.step import Reply, step_of
from saga_result._wire.codec import lineage
from saga_result._wire.replies import replies_of
from saga_result.temporal._requests import requests_of
from saga_result.temporal._window import checked_size


def as_activity(name: str, build: Callable[..., AnySaga], local: Threaded) -> Callable[..., Any]:
    step = step_of(build)
    requests, replies = requests_of(step), replies_of(step)

    @activity.defn(name=name)
    async def run(request: dict[str, Any]) -> dict[str, Any]:
        info = activity.info()
        args, kwargs = requests.unpack(request)
        node: Any = build(*args, **kwargs)
        node._used = True
        known = StepInfo(request["run_id"], step.name, info.attempt, request["key"], request["action_key"])
        call = _call(node, known, local)
        # The SDK itself stops a local activity that overruns.
        limit = None if info.is_local else info.start_to_close_timeout
        call.timeout = limit.total_seconds() if limit else None
        beating = info.heartbeat_timeout and asyncio.create_task(_beat(info.heartbeat_timeout.total_seconds()))
        try:
            reply, data = replies.pack(await local.attempt(call), partial(checked_size, what="it"))
        finally:
            if beating:
                beating.cancel()
        data["attempt"] = info.attempt
        if reply.verdict is DONE:
            return data
        if reply.verdict is TIMED_OUT:
            activity.raise_complete_async()  # Say nothing, so that history shows the server's own timeout.
        raise _failure(reply, data, request["retry_on"])

    return run


class _Remote(Fiber):
    """Stands for the workflow's lane, of which the worker knows only what the request says."""

    __slots__ = ("known",)
    known: StepInfo

    def info(self, place: object, attempt: int = 1) -> StepInfo:
        return self.known


def _call(node: Invoke, known: StepInfo, local: Threaded) -> Call:
    run = Run(node, runner := Threaded())
    runner._id = known.run_id
    fiber = _Remote(run, local)
    fiber.known = known
    return Call(node, (fiber, 0, node.step))


async def _beat(timeout: float) -> None:
    while True:
        await asyncio.sleep(min(1.0, timeout / 4))  # The SDK sends no more of these than it must.
        activity.heartbeat()


def _failure(reply: Reply, data: dict[str, Any], retry_on: list[list[str]]) -> ApplicationError:
    error, name = reply.payload, type(reply.payload).__name__
    if reply.verdict is REFUSED:  # Only the details go through the codec, so the message holds no value.
        return ApplicationError(name, data, type=name, non_retryable=True, category=ApplicationErrorCategory.BENIGN)
    retries = reply.verdict is RAISED and not isinstance(error, RollbackError)
    retries = retries and any(kind in retry_on for kind in lineage(type(error)))
    if isinstance(error, ApplicationError):
        failure = ApplicationError(
            error.message,
            *error.details,
            data,
            type=error.type or name,
            non_retryable=error.non_retryable or not retries,
            next_retry_delay=error.next_retry_delay,
            category=error.category,
        )
    else:
        failure = ApplicationError(str(error)[:10_000], data, type=name, non_retryable=not retries)
    failure.__cause__ = None if isinstance(error, RollbackError) else error.__cause__
    return failure.with_traceback(error.__traceback__)
