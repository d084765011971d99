"""Awaiting a step on an asyncio loop."""

import asyncio

from saga_result._core.attempt import Attempt
from saga_result._model.step import RAISED, TIMED_OUT, Reply


async def finish_timed(attempt: Attempt, reply: Reply) -> Reply:
    """Await what a step returned, for no longer than its timeout."""
    if attempt.timeout is None:
        return await attempt.finish(reply)
    try:
        async with asyncio.timeout(attempt.timeout):
            reply = await attempt.finish(reply)
            if reply.verdict is RAISED and isinstance(reply.payload, asyncio.CancelledError):
                raise reply.payload  # Only the timeout knows whether this cancellation was its own.
    except TimeoutError as expiry:
        error = TimeoutError(f"the step {attempt.step.name!r} did not finish within {attempt.timeout:g} s")
        error.__cause__ = expiry.__cause__
        return Reply(TIMED_OUT, error)
    except asyncio.CancelledError as cancellation:
        return Reply(RAISED, cancellation)
    return reply


def reply_of(task: asyncio.Future[Reply], awaitable: Reply | None) -> Reply:
    """The result of a task of `finish_timed`, which may have been cancelled before its first line, or hit by Ctrl-C."""
    if not task.cancelled():
        return Reply(RAISED, error) if (error := task.exception()) is not None else task.result()
    if awaitable is not None and asyncio.iscoroutine(awaitable.payload):
        awaitable.payload.close()
    return Reply(RAISED, asyncio.CancelledError())


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
