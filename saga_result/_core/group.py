"""Which branch starts when.

A branch starts once all that it needs has succeeded and there is room, the first declared first. A failure keeps the
rest from starting. It never stops a branch that has started.
"""

from collections.abc import Callable, Coroutine, Sequence
from heapq import heappop, heappush
from typing import Any

from saga_result._core.fiber import Fiber
from saga_result._core.runner import Runner

Work = Coroutine[Any, Any, None]


class Group:
    """Hands branches to a runner. `work(index, runner)` runs one, and says whether more may start."""

    def __init__(
        self,
        fiber: Fiber,
        needs: Sequence[Sequence[int]],
        limit: int | None,
        work: Callable[[int, Runner], Coroutine[Any, Any, bool]],
    ) -> None:
        self.limit = limit
        self._fiber = fiber
        self._work = work
        self._running = 0
        self._failed = False
        self._unmet = [len(each) for each in needs]
        self._ready = [index for index, each in enumerate(needs) if not each]
        self._waiting: dict[int, list[int]] = {}
        for index, each in enumerate(needs):
            for need in each:
                self._waiting.setdefault(need, []).append(index)

    def can_start(self) -> bool:
        stopped = self._failed or self._fiber.cancel is not None or self._fiber.run.abort is not None
        return bool(self._ready) and self._running != self.limit and not stopped

    def take(self, runner: Runner) -> Work | None:
        """The next branch that may start now, which will call its steps through `runner`."""
        if not self.can_start():
            return None
        self._running += 1
        return self._run(heappop(self._ready), runner)

    async def _run(self, index: int, runner: Runner) -> None:
        succeeded = False
        try:
            succeeded = await self._work(index, runner)
        finally:
            self._running -= 1
            self._failed |= not succeeded
        for waiter in self._waiting.get(index, ()):
            self._unmet[waiter] -= 1
            if not self._unmet[waiter]:
                heappush(self._ready, waiter)
