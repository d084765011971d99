"""The answers that a durable run has had, so that it can go again after an operator's decision.

A saga is only a description, so it can be run a second time. Each call is then handed its old answer, in the order that
they first came, and only the steps that the operator has reopened are asked anew. No forward step starts until every
old answer has been taken, so a body that does not repeat itself is found out before it can do harm.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import count

from saga_result._core.attempt import Call
from saga_result._core.lane import Lane
from saga_result._engine.durable import is_read
from saga_result._model.step import DONE, REFUSED, Reply

Until = Callable[[Callable[[], bool]], Awaitable[bool]]  # Waits for a condition. False if nothing can make it true.


class Diverged(BaseException):
    """The saga did not ask for the same steps with the same arguments when it was run again."""


@dataclass(slots=True, eq=False)
class Answered:
    call: Call
    key: str
    reply: Reply
    is_read: bool  # Whether anything sees its value.
    order: int
    lanes: list[tuple[Lane, int]]  # For a failure: its lane and those around it, with how many steps each had begun.

    @property
    def is_clean_refusal(self) -> bool:
        return self.reply.verdict is REFUSED and (self.call.attempt == 1 or self.call.step.store is not None)


class Memory:
    def __init__(self) -> None:
        self.answers: dict[str, Answered] = {}  # By first key, since a refusal renews the key of an undo's step.
        self._order = count()
        self._unwound: dict[Lane, int] = {}  # When each lane last ran an undo.

    def remember(self, call: Call, reply: Reply) -> None:
        order, lanes = next(self._order), _outwards(call.lane) if reply.verdict is not DONE else []
        self.answers.pop(call.place.first_key, None)
        self.answers[call.place.first_key] = Answered(call, call.place.key, reply, is_read(call), order, lanes)
        if (unwinding := _unwinding(call.lane)) is not None:
            self._unwound[unwinding] = order

    def failures(self) -> list[Answered]:
        """The calls that neither succeeded nor gave a forward step's plain no."""
        failed = (each for each in self.answers.values() if each.reply.verdict is not DONE)
        return [each for each in failed if each.call.lane.undoing or not each.is_clean_refusal]

    def is_last_word(self, failure: Answered) -> bool:
        """Whether nothing has run on the strength of this failure: no clean-up, no fallback and no undo."""
        own = _unwinding(failure.call.lane)
        return all(
            lane.steps == steps and (lane is own or self._unwound.get(lane, -1) < failure.order)
            for lane, steps in failure.lanes
        )


class Rerun:
    """Answers the calls of a saga that goes again from its start."""

    def __init__(self, old: Memory, reopened: Collection[str], resolved: Mapping[str, Reply], until: Until) -> None:
        self._old, self._reopened, self._resolved, self._until = old.answers, reopened, resolved, until
        self._left = list(reversed(old.answers))

    @property
    def is_recalling(self) -> bool:
        return bool(self._left)

    async def recall(self, call: Call) -> Reply | None:
        """Give the answer, or None if the step is to be called."""
        key, run = call.place.first_key, call.lane.run
        if (old := self._old.get(key)) is not None and self._left:
            if not _same_arguments(old.call, call):
                raise Diverged
            await self._wait(call, lambda: self._left[-1:] == [key])
            self._left.pop()
            if key not in self._reopened:
                call.attempt = old.call.attempt
                return old.reply
        # An undo that had begun is safe to finish whatever the rest does, and other undos may be waiting behind it.
        if old is None or not call.lane.undoing:
            await self._wait(call, lambda: not self._left)
        if run.abort is not None:
            raise Diverged
        return self._resolved.get(key)

    async def _wait(self, call: Call, ready: Callable[[], bool]) -> None:
        run = call.lane.run
        if not ready() and not (await self._until(lambda: ready() or run.abort is not None) and run.abort is None):
            raise Diverged


class Resumed:
    """Answers the calls of undos that go again. Their steps that have had their say are not called a second time."""

    is_recalling = False

    def __init__(self, old: Memory, resolved: Mapping[str, Reply]) -> None:
        self._old, self._resolved = old.answers, resolved

    async def recall(self, call: Call) -> Reply | None:
        old = self._old.get(call.place.first_key)
        if old and (old.reply.verdict is DONE or (old.is_clean_refusal and old.key == call.place.key)):
            return old.reply
        return self._resolved.get(call.place.first_key)


def _outwards(lane: Lane | None) -> list[tuple[Lane, int]]:
    lanes = []
    while lane is not None:
        lanes.append((lane, lane.steps))
        lane = lane.parent
    return lanes


def _unwinding(lane: Lane) -> Lane | None:
    """For the lane of an undo, the one whose stack it is from."""
    outer: Lane | None = lane if lane.undoing else None
    while outer is not None and outer.undoing is not None:
        outer = outer.parent
    return outer


def _same_arguments(old: Call, new: Call) -> bool:
    """A body that draws a new id each time would hand the undo one that the step never saw."""
    if len(old.args) != len(new.args) or old.kwargs.keys() != new.kwargs.keys():
        return False
    pairs = zip((*old.args, *old.kwargs.values()), (*new.args, *map(new.kwargs.get, old.kwargs)), strict=True)
    return new.step.waits or all(_same(one, other) for one, other in pairs)


def _same(one: object, other: object) -> bool:
    if type(one) is type(other) and (one is other or type(one).__eq__ is object.__eq__):
        return True  # A client or a stub that is made anew, and that nothing can tell from the last.
    try:
        return bool(one == other)
    except Exception:
        return False
