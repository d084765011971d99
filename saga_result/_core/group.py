"""Which branch starts when: once all that it needs has succeeded and there is room, the first declared first."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from heapq import heappop, heappush
from typing import Any, Generic, TypeVar

from saga_result._core.run import Run

R = TypeVar("R")  # The runner.

Work = Coroutine[Any, Any, None]


class Group(Generic[R]):
    """Hands branches to a runner, for going forward and for unwinding alike.

    `work(index, runner)` runs one, and says whether it succeeded. While `stopped()` is true, no more start.
    """

    def __init__(
        self,
        run: Run,
        needs: Sequence[Sequence[int]],
        limit: int | None,
        work: Callable[[int, R], Coroutine[Any, Any, bool]],
        stopped: Callable[[], bool],
    ) -> None:
        self.run = run
        self.limit = limit
        self._work = work
        self._stopped = stopped
        self._running = 0
        self._unmet = [len(each) for each in needs]
        self._ready = [index for index, each in enumerate(needs) if not each]
        self._waiting: dict[int, list[int]] = {}
        for index, each in enumerate(needs):
            for need in each:
                self._waiting.setdefault(need, []).append(index)

    def can_start(self) -> bool:
        return bool(self._ready) and self._running != self.limit and not self._stopped()

    def take(self, runner: R, most: int | None) -> list[Work]:
        """The branches that may start now, up to `most`. They will call their steps through `runner`."""
        taken: list[Work] = []
        if self.can_start():
            while self._ready and self._running != self.limit and len(taken) != most:
                self._running += 1
                taken.append(self._run(heappop(self._ready), runner))
        return taken

    async def _run(self, index: int, runner: R) -> None:
        try:
            succeeded = await self._work(index, runner)
        finally:
            self._running -= 1
        for waiter in self._waiting.get(index, ()) if succeeded else ():
            self._unmet[waiter] -= 1
            if not self._unmet[waiter]:
                heappush(self._ready, waiter)
