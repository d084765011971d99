"""Branches without threads or tasks, for runners that must control the order of steps.

Each branch runs until it needs a step, and is parked. When all are parked, `perform` is given their calls. So the
order of calls depends on the saga and on what `perform` answers, and never on timing.
"""

from collections import deque
from collections.abc import Coroutine, Generator, Sequence
from contextvars import Context, copy_context
from dataclasses import dataclass
from types import coroutine
from typing import Any

from saga_result._core.calls import Call
from saga_result._core.fiber import Fiber
from saga_result._core.group import Group
from saga_result._core.runner import Runner
from saga_result._model.step import Reply, Verdict


@dataclass(slots=True, eq=False)
class Strand:
    """The run or a branch, as a coroutine. Its steps should be called in a copy of `context`."""

    work: Coroutine[Any, Any, Any]
    context: Context
    parent: "Strand | None" = None
    request: Any = None  # The `Call` or the `Group` that it is waiting for.
    children: int = 0


@coroutine
def _park(request: Call | Group) -> Generator[Any, Any, Any]:
    return (yield request)


class Turns(Runner):
    width: int | None = None  # The limit of a group that has none of its own.

    async def perform(self, parked: Sequence[Strand]) -> Sequence[Reply | None]:
        """Answer the call in each strand's `request`: at least one, with None for those that must wait on."""
        raise NotImplementedError

    async def attempt(self, call: Call) -> Reply:
        reply: Reply = await _park(call)
        return reply

    async def branches(self, group: Group, fiber: Fiber) -> None:
        group.limit = group.limit or self.width
        await _park(group)

    async def drive(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Run a coroutine that uses this runner to its end."""
        ready: deque[tuple[Strand, Reply | None]] = deque([(Strand(work, copy_context()), None)])
        parked: list[Strand] = []
        freed: dict[Strand, None] = {}  # Groups that may start more, once every failure of this round has been seen.

        def tend(strand: Strand) -> None:
            while branch := strand.request.take(self):
                strand.children += 1
                ready.append((Strand(branch, strand.context.copy(), strand), None))
            if not strand.children:
                ready.append((strand, None))

        while True:
            while ready or freed:
                if not ready:
                    tend(freed.popitem()[0])
                    continue
                strand, reply = ready.popleft()
                try:
                    strand.request = strand.context.run(strand.work.send, reply)
                except StopIteration as stop:
                    if strand.parent is None:
                        return stop.value
                    parent = strand.parent
                    parent.children -= 1
                    if parent.request.can_start():
                        freed[parent] = None
                    else:
                        freed.pop(parent, None)
                        tend(parent)
                else:
                    tend(strand) if isinstance(strand.request, Group) else parked.append(strand)
            try:
                replies = await self.perform(parked)
            except BaseException as exception:
                replies = [Reply(Verdict.ABORTED, exception)] * len(parked)
            answered = list(zip(parked, replies, strict=True))
            ready.extend(pair for pair in answered if pair[1] is not None)
            parked = [strand for strand, reply in answered if reply is None]
