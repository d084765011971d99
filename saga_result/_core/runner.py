"""The seam between the rules and the world."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from saga_result._core.attempt import Call
from saga_result._core.group import Group
from saga_result._core.host import Host
from saga_result._core.lane import Lane
from saga_result._core.outcomes import Outcome
from saga_result._core.report import Ended
from saga_result._core.run import Run
from saga_result._model.saga import AnySaga
from saga_result._model.step import Mode, Reply

T = TypeVar("T")


class Runner(Host):
    """Carries out what the core decides.

    A cancellation that arrives while it waits for something it must not abandon goes to `cancellation.interrupt`.
    """

    direct: Mode | None = None  # The core may call steps of this mode itself, as a plain call or await.
    lane: Lane | None = None  # The run's own, until the run ends.

    async def call(self, call: Call, attempts: Callable[[], Awaitable[Reply]]) -> Reply:
        """Give a call's last reply. A runner that knows it already need not make the attempts."""
        return await attempts()

    async def attempt(self, call: Call) -> Reply:
        """Make one attempt at a step."""
        raise NotImplementedError

    async def finish(self, call: Call, reply: Reply) -> Reply:
        """Await what a step returned when the core called it directly."""
        raise NotImplementedError

    async def pause(self, call: Call, seconds: float) -> None:
        """Wait before the next attempt. A cancellation cuts that short, unless the lane is past raising one."""
        raise NotImplementedError

    async def branches(self, group: Group[Runner]) -> None:
        """Run what `group.take` gives, until it gives nothing and all that it gave has ended."""
        raise NotImplementedError

    async def protect(self, work: Coroutine[Any, Any, T], run: Run) -> T:
        """Run `work` where a cancellation cannot reach it."""
        return await work

    def guard(self, run: Run) -> None:
        """From now to the run's end, keep a signal from being raised in the middle of the core's own code."""

    async def flush(self, run: Run, outcome: Outcome) -> None:
        """The saga has ended. A durable runner makes sure that what it has done cannot be forgotten."""

    async def recover(self, ended: Ended, go_again: Callable[[AnySaga], Awaitable[Ended]]) -> Ended:
        """A durable run has stopped. If it is stuck, an operator may have it go again. Give how it ends for good."""
        return ended
