"""Branches without tasks, for runners that decide themselves when each step is called.

Each lane runs until it needs its runner, which parks it. When all are parked, a `Desk` answers some of them. So the
order of calls depends on the saga and on those answers, and never on timing.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from contextvars import Context, copy_context
from dataclasses import dataclass
from functools import partial
from types import coroutine
from typing import Any, Generic, NamedTuple, Never, TypeVar

from saga_result._core.group import Group
from saga_result._core.runner import Runner
from saga_result._model.step import Reply

T = TypeVar("T")
Q = TypeVar("Q")  # What a lane parks with.


def drive(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never waits."""
    try:
        work.send(None)
    except StopIteration as stop:
        value: T = stop.value
        return value
    raise RuntimeError("the coroutine waited, and there is no event loop to wake it")


@coroutine
def park(request: object) -> Generator[object, Any, Any]:
    return (yield request)


@dataclass(slots=True)
class Errand(Generic[T]):
    """Real waiting that a lane has to do. No other lane moves meanwhile, so it changes the order of nothing."""

    work: Callable[[], Awaitable[T]]
    result: Callable[[], T] | None = None

    async def run(self) -> None:
        try:
            value = await self.work()
            self.result = lambda: value
        except BaseException as exception:
            self.result = partial(_raise, exception)


async def errand(work: Callable[[], Awaitable[T]]) -> T:
    await park(request := Errand(work))
    assert request.result is not None
    return request.result()


def _raise(exception: BaseException) -> Never:
    raise exception


class Split(NamedTuple):
    """What a lane parks with to have a group run, and the runner for its branches."""

    group: Group[Runner]
    runner: Runner


@dataclass(slots=True, eq=False)
class Parked:
    """The coroutine of a lane. Without a context of its own, it runs in the caller's."""

    work: Coroutine[Any, Any, Any]
    context: Context | None
    parent: Parked | None = None
    split: Split | None = None  # The latest that it has waited for.
    children: int = 0

    def new_context(self) -> Context:
        """The one to call its step in."""
        return copy_context() if self.context is None else self.context.copy()

    def send(self, reply: Reply | None) -> Any:
        return self.work.send(reply) if self.context is None else self.context.run(self.work.send, reply)


class Desk(Generic[Q]):
    """Answers the requests that lanes park with."""

    def submit(self, parked: Parked, request: Q) -> None:
        raise NotImplementedError

    async def collect(self) -> Iterable[tuple[Parked, Reply | None]]:
        """Every lane is parked: answer at least one."""
        raise NotImplementedError

    def room(self) -> int | None:
        """How many more branches may start before those that have started have parked. None is any number."""
        return None


class Turns:
    """Runs a coroutine that parks, with all its branches."""

    def __init__(self, desk: Desk[Any]) -> None:
        self._desk = desk
        self._ready: deque[tuple[Parked, Reply | None]] = deque()
        self._freed: dict[Parked, None] = {}  # Groups that may start more, once every failure of this round is seen.
        self._starved: dict[Parked, None] = {}  # Those that would, if there were room.

    async def run(self, work: Coroutine[Any, Any, T], request: object = None) -> T:
        """With `request`, the coroutine has begun in the caller's context, and has parked with that."""
        if request is None:
            self._ready.append((Parked(work, copy_context()), None))
        else:
            self._park(Parked(work, None), request)
        while True:
            while self._ready or self._freed:
                if not self._ready:
                    self._tend(self._freed.popitem()[0])
                    continue
                parked, reply = self._ready.popleft()
                try:
                    request = parked.send(reply)
                    while isinstance(request, Errand):
                        await request.run()
                        request = parked.send(None)
                except StopIteration as stop:
                    if parked.parent is None:
                        value: T = stop.value
                        return value
                    self._join(parked.parent)
                else:
                    self._park(parked, request)
            if not self._starved or not self._desk.room():
                self._ready.extend(await self._desk.collect())
            if self._starved:
                self._freed[self._starved.popitem()[0]] = None

    def _park(self, parked: Parked, request: object) -> None:
        if isinstance(request, Split):
            parked.split = request
            self._tend(parked)
        else:
            self._desk.submit(parked, request)

    def _join(self, parent: Parked) -> None:
        parent.children -= 1
        if parent.split is not None and parent.split.group.can_start():
            self._freed[parent] = None
        else:
            self._tend(parent)

    def _tend(self, parent: Parked) -> None:
        """Start the branches that can start, and wake the lane once its group is over."""
        assert parent.split is not None
        (group, runner), room = parent.split, self._desk.room()
        self._freed.pop(parent, None)
        self._starved.pop(parent, None)
        for branch in group.take(runner, None if room is None else max(room, 0 if parent.children else 1)):
            parent.children += 1
            self._ready.append((Parked(branch, parent.new_context(), parent), None))
        if not parent.children:
            self._ready.append((parent, None))
        elif group.can_start():
            self._starved[parent] = None
