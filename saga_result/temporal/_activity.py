"""A step as an activity, on the worker."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from saga_result import RollbackError, Saga
from saga_result._engine import DONE, REFUSED, TIMED_OUT, RemoteAttempt, Reply, replies_of, requests_of, step_of
from saga_result.temporal._heartbeats import keep_beating
from saga_result.temporal._outcomes import delay_in
from saga_result.temporal._window import checked_size


def as_activity(name: str, build: Callable[..., Saga[object, object]]) -> Callable[..., Any]:
    requests_of(step_of(build)), replies_of(step_of(build))  # These refuse a step whose annotations will not do.

    @activity.defn(name=name)
    async def run(request: dict[str, Any]) -> dict[str, Any]:
        info, began = activity.info(), time.monotonic()
        # The SDK itself stops a local activity that overruns.
        limit = None if info.is_local else info.start_to_close_timeout
        attempt = RemoteAttempt(build, request, info.attempt, limit.total_seconds() if limit else None)
        beating = info.heartbeat_timeout and asyncio.create_task(keep_beating(info.heartbeat_timeout.total_seconds()))
        try:
            reply, data = await attempt.make(partial(checked_size, what="it"))
        finally:
            if beating:
                beating.cancel()
        if reply.verdict is DONE:
            return data
        elapsed = (info.started_time - info.scheduled_time).total_seconds() + time.monotonic() - began
        retried = attempt.is_retried(reply, elapsed, delay_in(reply.payload))
        if reply.verdict is TIMED_OUT and retried:
            activity.raise_complete_async()  # Say nothing, so that history shows the server's own timeout.
        raise _failure(reply, data, retried)

    return run


def _failure(reply: Reply, data: dict[str, Any], retries: bool) -> ApplicationError:
    error, name = reply.payload, type(reply.payload).__name__
    if reply.verdict is REFUSED:  # Only the details go through the codec, so the message holds no value.
        return ApplicationError(name, data, type=name, non_retryable=True, category=ApplicationErrorCategory.BENIGN)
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
