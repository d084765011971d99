"""What the storm needs of an engine."""

from random import Random
from typing import Any, Protocol

from benchmarks.chaos.bank import Payout


class Engine(Protocol):
    workers: int
    records_each_step: bool  # Local activities do not: several can land and leave no trace.

    def worker(self, number: int) -> list[str]:
        """The arguments to Python that run a worker. It prints a line once it is ready."""

    async def start(self, payout: Payout, dice: Random) -> None: ...

    async def is_active(self, id: str) -> bool: ...

    async def describe(self, id: str) -> str:
        """How the workflow stands, in the engine's own terms."""

    async def halt(self, id: str) -> None:
        """End a workflow, with none of its code run."""

    async def meddle(self, id: str, dice: Random) -> str | None:
        """Stop or restart a workflow by the engine's own means, and say how, with the verb first."""

    async def operator(self, method: str, *args: object, **options: object) -> Any:
        """Call a method of the engine's `Operator`."""
