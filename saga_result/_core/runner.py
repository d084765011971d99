"""The seam between the rules and the world."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from saga_result._core.faults import ABORT, Kind
from saga_result._model.step import Mode, Reply

if TYPE_CHECKING:
    from saga_result._core.calls import Call
    from saga_result._core.fiber import Fiber
    from saga_result._core.group import Group

T = TypeVar("T")

WARNING, ERROR = 30, 40  # The levels of `logging`, which is slow to import.


class Runner:
    """Carries out what the core decides.

    A cancellation that arrives while a runner waits for something it must not abandon is handed to
    `fiber.interrupt`, and the core raises it at the next safe point.
    """

    direct: Mode | None = None  # The core may call steps of this mode itself, as a plain call or await.
    durable = False  # An engine cannot tell a slow step from a lost worker, so it retries every timeout.

    async def attempt(self, call: Call) -> Reply:
        """Make one attempt at a step."""
        raise NotImplementedError

    async def finish(self, call: Call, reply: Reply) -> Reply:
        """Await what a step returned when the core called it directly."""
        return await call.finish(reply)

    async def pause(self, call: Call, failures: int) -> None:
        """Wait before the next attempt, after so many have failed."""
        raise NotImplementedError

    async def branches(self, group: Group, fiber: Fiber) -> None:
        """Run what `group.take` gives, until it gives nothing and all that it gave has ended."""
        raise NotImplementedError

    async def protect(self, work: Coroutine[Any, Any, T], fiber: Fiber) -> T:
        """Run `work` where a cancellation cannot reach it."""
        return await work

    async def flush(self, fiber: Fiber) -> None:
        """The saga has ended. A durable runner makes sure that what it has done cannot be forgotten."""

    def classify(self, exception: BaseException) -> Kind:
        """Say whether what is not an `Exception` is a real cancellation, or an abort."""
        return ABORT

    def suspends(self, exception: BaseException) -> bool:
        """Whether an abort means that the engine will go on with this run later, so that nothing is left standing."""
        return False

    def replaying(self) -> bool:
        """Whether the engine is going over what has been logged and observed before."""
        return False

    def run_id(self) -> str:
        """32 hexadecimal digits: unique to the run, and the same on every call and every replay."""
        raise NotImplementedError

    def now(self) -> float:
        raise NotImplementedError

    def log(self, level: int, message: str) -> None:
        raise NotImplementedError
