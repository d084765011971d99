"""The heartbeats of one attempt, on the worker, and how their details reach the next attempt."""

import asyncio
import dataclasses
from collections.abc import Sequence
from contextvars import ContextVar

from temporalio import activity, exceptions
from temporalio.common import RawValue
from temporalio.worker import ActivityOutboundInterceptor

from saga_result._engine import HEADER, running_loop
from saga_result.temporal._headers import Briefing

_DETAILS = f"{HEADER}.heartbeat"  # The type of a failure that only carries them.

_current: ContextVar["Heartbeats | None"] = ContextVar("heartbeats", default=None)


class Heartbeats(ActivityOutboundInterceptor):
    """It changes nothing for an activity that it has not been told to `follow`."""

    _info: activity.Info | None = None
    latest: Sequence[object] = ()

    def follow(self, briefing: Briefing) -> None:
        self._loop, info = asyncio.get_running_loop(), super().info()
        self.latest = info.heartbeat_details or briefing.details
        if briefing.earlier is not None:
            info = dataclasses.replace(info, attempt=info.attempt + briefing.earlier, heartbeat_details=self.latest)
        self._info = info
        _current.set(self)

    def info(self) -> activity.Info:
        return self._info or super().info()

    def heartbeat(self, *details: object) -> None:
        if self._info is None:
            super().heartbeat(*details)
            return
        # As they are now: the step may change them before they are sent again.
        self.latest = [RawValue(each) for each in activity.payload_converter().to_payloads(details)]
        if running_loop() is self._loop:
            super().heartbeat(*details)
        else:  # A `def` step is on a thread, which the SDK does not expect of an activity that is `async def`.
            self._loop.call_soon_threadsafe(self.repeat)

    def repeat(self) -> None:
        super().heartbeat(*self.latest)

    def add_to(self, error: Exception) -> None:
        """Temporal gives a workflow the details only with a timeout. So they go as the first cause of this failure."""
        if self.latest and not getattr(error, "non_retryable", False):
            carrier = exceptions.ApplicationError("the details of the last heartbeat", *self.latest, type=_DETAILS)
            carrier.__cause__, error.__cause__ = error.__cause__, carrier


def take_details(failure: BaseException | None) -> Sequence[object]:
    """In the workflow. The failure is left as the activity raised it."""
    if isinstance(failure, exceptions.TimeoutError):
        return failure.last_heartbeat_details
    if failure and isinstance(carrier := failure.__cause__, exceptions.ApplicationError) and carrier.type == _DETAILS:
        failure.__cause__ = carrier.__cause__
        return carrier.details
    return ()


async def keep_beating(timeout: float) -> None:
    """Each heartbeat replaces the details of the last, so these repeat the step's own."""
    heartbeats = _current.get()
    while True:
        await asyncio.sleep(min(1.0, timeout / 4))  # The SDK sends no more of these than it must.
        (heartbeats.repeat if heartbeats else activity.heartbeat)()
