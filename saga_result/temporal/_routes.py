"""Where a step's activity runs."""

from dataclasses import dataclass
from datetime import timedelta

from saga_result._engine import checks


@dataclass(frozen=True, kw_only=True)
class Route:
    """Where a step's activity runs, and how it is watched.

    Attributes:
        task_queue: The queue of the workers that run the step. By default it is the workflow's own.
        heartbeat: The heartbeat timeout, as seconds or a `timedelta`. A lost worker is noticed that soon, and an
            `async def` step hears a cancellation. The worker sends the heartbeats, except for an `activity_step`.
        local: Whether the step is a local activity, which is faster but is recorded later.

    Raises:
        ValueError: A local route has a queue or a heartbeat, or `heartbeat` is not above zero.

    Examples:
        >>> Route(task_queue="payments", heartbeat=10).local
        False
    """

    task_queue: str | None = None
    heartbeat: float | timedelta | None = None
    local: bool = False

    def __post_init__(self) -> None:
        if self.local and (self.task_queue is not None or self.heartbeat is not None):
            raise ValueError("a local activity runs in the workflow's worker, so it has no task_queue and no heartbeat")
        if self.task_queue is not None:
            checks.name("task_queue", self.task_queue)
        if self.heartbeat is not None:
            checks.seconds("heartbeat", self.heartbeat, zero=False)
