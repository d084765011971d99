"""What a step gets from Resonate: its own context, and a durable timer."""

import asyncio
from contextvars import ContextVar
from datetime import timedelta
from math import inf
from typing import Never

from resonate.context import Context

from saga_result import DeadlineExceeded, Saga, step
from saga_result._engine import DONE, RAISED, TIMED_OUT, Call, Reply, checks, step_of

child: ContextVar[Context] = ContextVar("saga_result.resonate")


def context() -> Context:
    """Give an `async def` step its own `Context`, to wait on a promise or call another worker.

    Returns:
        The context of the child that is making this attempt.

    Raises:
        RuntimeError: It was called outside a step that `resonate.run_async` is running.
    """
    if (ctx := child.get(None)) is None:
        raise RuntimeError("resonate.context() works only inside a step that resonate.run_async is running")
    return ctx


def sleep(duration: float | timedelta) -> Saga[None, Never]:
    """Wait on a durable timer. The function is suspended meanwhile, and the saga's `deadline` cuts the wait short.

    Args:
        duration: Seconds, or a `timedelta`. If the function would time out first, the saga does not wait: it rolls
            back, and raises `DeadlineExceeded`.

    Returns:
        A saga of one step, which succeeds with `None`.

    Raises:
        TypeError: `duration` is neither a number nor a `timedelta`.
        ValueError: It is negative, or not finite.
    """
    return _sleep(checks.seconds("the duration", duration, zero=True))


@step(name="sleep")
async def _sleep(seconds: float) -> None:
    await context().sleep(timedelta(seconds=seconds))


SLEEP = step_of(_sleep)
SLEEP.waits = True


class Timer:
    """Calls one `sleep`, within the saga's deadline and the function's timeout.

    The step runs again when its timer ends, and must decide as it did before. So it goes by stored times only.
    """

    def __init__(self, call: Call, not_before: float) -> None:
        self._not_before = not_before
        self._asked: float = call.args[0]
        self.seconds = min(self._asked, call.timeout or inf)  # A wait's timeout is what is left of the deadline.

    def outlasts(self, ctx: Context) -> bool:
        return self._not_before + self.seconds >= ctx.info.timeout_at / 1000

    async def attempt(self, call: object) -> Reply:
        if self.outlasts(context()):
            late = f"the Resonate function would time out during a sleep of {self.seconds:g} s, and never go on"
            return Reply(RAISED, DeadlineExceeded(f"{late}: start it with a longer options(timeout=...)"))
        await SLEEP.function(self.seconds)
        if self.seconds < self._asked:
            return Reply(TIMED_OUT, TimeoutError("the saga's deadline came first"))
        return Reply(DONE, None)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
