"""The runner behind `run`. It never suspends, so it needs no event loop until a step or a group does."""

import time
from collections.abc import Coroutine, Generator
from types import coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from saga_result._core.calls import PENDING, Call
from saga_result._core.faults import ABORT, CANCEL, Kind
from saga_result._core.fiber import Fiber
from saga_result._core.group import Group, Work
from saga_result._local.host import Host, backoff, start_timed
from saga_result._model.step import Mode, Reply

if TYPE_CHECKING:
    from saga_result._local.loop import PrivateLoop

T = TypeVar("T")


def drive(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never waits. It may yield another to be run first, which keeps Python's stack flat."""
    waiting: list[Coroutine[Any, Any, Any]] = []
    while True:
        try:
            inner = work.send(None)
        except StopIteration as stop:
            if not waiting:
                value: T = stop.value
                return value
            work = waiting.pop()
        else:
            waiting.append(work)
            work = inner


@coroutine
def _first(work: Work) -> Generator[Work, None, None]:
    yield work


class Blocking(Host):
    direct = Mode.SYNC
    loop: "PrivateLoop | None" = None
    _interrupt: BaseException | None = None  # The first Ctrl-C.
    _protected: Fiber | None = None

    async def attempt(self, call: Call) -> Reply:
        reply = start_timed(call)
        return await self.finish(call, reply) if reply.verdict is PENDING else reply

    async def finish(self, call: Call, reply: Reply) -> Reply:
        return self.on_loop(self.private_loop().runner.finish(call, reply), call.fiber)

    async def pause(self, call: Call, failures: int) -> None:
        until = time.monotonic() + backoff(call, failures)
        while (left := until - time.monotonic()) > 0 and not call.fiber.run.abort:
            try:
                time.sleep(left)
            except KeyboardInterrupt as interrupt:
                if self._protected is None:
                    raise
                self._protected.interrupt(interrupt)

    async def branches(self, group: Group, fiber: Fiber) -> None:
        if group.limit != 1:
            return self.on_loop(self.private_loop().runner.branches(group, fiber), fiber)
        while branch := group.take(self):
            await _first(branch)
        return None

    async def protect(self, work: Coroutine[Any, Any, T], fiber: Fiber) -> T:
        outer = self._protected
        self._protected = outer or fiber
        try:
            return await work
        finally:
            self._protected = outer

    def classify(self, exception: BaseException) -> Kind:
        if isinstance(exception, KeyboardInterrupt):
            self._interrupt = self._interrupt or exception
            return CANCEL if exception is self._interrupt else ABORT
        from asyncio import CancelledError

        return CANCEL if isinstance(exception, CancelledError) else ABORT

    def private_loop(self) -> "PrivateLoop":
        if self.loop is None:
            from saga_result._local.loop import PrivateLoop

            self.loop = PrivateLoop(self.classify)
        return self.loop

    def on_loop(self, work: Coroutine[Any, Any, T], fiber: Fiber) -> T:
        def interrupted(interrupt: BaseException) -> bool:
            (self._protected or fiber).interrupt(interrupt)
            return self._protected is None or fiber.run.abort is not None

        return self.private_loop().run(work, interrupted)
