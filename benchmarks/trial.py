"""One seeded run for the load script: a random saga, the faults that it meets, and the audit of its effects."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Generator, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from random import Random
from types import coroutine
from typing import Any, NamedTuple

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from saga_result import (
    Graph,
    Journal,
    Retry,
    RollbackError,
    Saga,
    Steps,
    commit,
    parallel,
    plain_step,
    run_async,
    saga,
    step,
    step_info,
    succeed,
    unwind,
    with_compensation,
    with_precompensation,
)

RETRY = Retry(on=ConnectionError, attempts=2, initial=0)
ENDINGS = "succeeded", "refused", "raised", "cancelled", "rollback failed"

# What a step does, written once for `def` and `async def`. It yields wherever other work may cut in.
Work = Generator[None, None, Result[None, str] | None]


class Fault(Enum):
    NONE = auto()
    FLAKY = auto()  # Raises on its first attempt only.
    REFUSE = auto()
    CRASH = auto()  # Raises before its effect.
    LOSE_REPLY = auto()  # Raises after its effect.
    CANCEL = auto()  # Has the run cancelled, twice, while it works.


ACTION_ODDS = {Fault.NONE: 78, Fault.FLAKY: 6, Fault.REFUSE: 8, Fault.CRASH: 2, Fault.LOSE_REPLY: 2, Fault.CANCEL: 4}
UNDO_ODDS = {Fault.NONE: 84, Fault.FLAKY: 6, Fault.REFUSE: 2, Fault.CRASH: 2, Fault.CANCEL: 6}


class Crash(Exception):
    pass


class Mix(NamedTuple):
    most_stages: int
    def_share: float  # Of the steps and undos; the rest are `async def`.


@dataclass
class Effect:
    """What one action and its undo really did, recorded apart from the library's own books."""

    name: str
    action_fault: Fault
    undo_fault: Fault
    precompensated: bool = False
    committed: bool = False
    abandoned: bool = False  # A `lash` recovered from its scope.
    landed: int = 0
    replied: bool = False
    undos: int = 0
    undone_early: bool = False

    @property
    def stands(self) -> bool:
        return self.landed > 0 and self.undos == 0


class Trial:
    """The seed fixes the saga and its faults. The order of threads is still the machine's."""

    def __init__(self, seed: str, mix: Mix, gate: Callable[[], Awaitable[object]]) -> None:
        self.seed = seed
        self.effects: list[Effect] = []
        self.ending = ""
        self._random, self._mix, self._gate = Random(seed), mix, gate
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[Result[None, str]] | None = None
        self._journal = Journal()
        self._compensate_on_cancel = self._random.random() < 0.5
        self._cancelled = self._refused = self._crashed = self._mended = False

    async def play(self) -> list[str]:
        """Run the saga and then whatever it left pending. Give the problems found."""
        options: dict[str, Any] = {"compensate_on_cancel": self._compensate_on_cancel, "retry": RETRY}
        self._task = asyncio.create_task(run_async(self._body(), observers=[self._journal], **options))
        await asyncio.wait([self._task])
        self.ending = _ending(self._task)
        problems = [*self._audit_run()]
        self._mended = True
        if self._journal.pending:
            await run_async(unwind(self._journal.pending))
        problems += self._audit_effects()
        return [f"run {self.seed} ({self.ending}): {problem}" for problem in problems]

    @saga
    def _body(self) -> Steps[None, str]:
        yield from _start(self)
        for _ in range(self._random.randint(1, self._mix.most_stages)):
            yield from self._stage()

    async def start(self) -> None:
        await self._gate()
        if self._random.random() < 0.1:  # A cancellation from outside, which may come between steps too.
            self._cancel_after(self._random.randint(1, 12))

    def _cancel_after(self, turns: int) -> None:
        if turns:
            self._loop.call_soon_threadsafe(self._cancel_after, turns - 1)
        elif self._task is not None and self._task.cancel():
            self._cancelled = True

    def _stage(self) -> Saga[Any, str]:
        shapes = self._compensated, self._committed, self._parallel, self._graph, self._recovered
        return self._random.choices(shapes, (60, 8, 16, 8, 8))[0]()

    def _effect(self) -> Effect:
        action, undo = (self._random.choices([*odds], [*odds.values()])[0] for odds in (ACTION_ODDS, UNDO_ODDS))
        self.effects.append(Effect(f"effect {len(self.effects)}", action, undo))
        return self.effects[-1]

    def _compensated(self, committed: bool = False) -> Saga[Any, str]:
        effect = self._effect()
        effect.committed, effect.precompensated = committed, not committed and self._random.random() < 0.25
        act, undo = (_blocking if self._random.random() < self._mix.def_share else _awaiting for _ in range(2))
        action = step(act, name=effect.name)(self._act, effect)  # The journal tells what is in doubt by name.
        if effect.precompensated:
            return with_precompensation(action, _UNDOS[undo](self._undo, effect))
        return with_compensation(action, lambda _: _UNDOS[undo](self._undo, effect))

    def _committed(self) -> Saga[Any, str]:
        return commit(self._compensated(committed=True))

    def _parallel(self) -> Saga[Any, str]:
        branches = [self._compensated() for _ in range(self._random.randint(2, 3))]
        return parallel(*branches, limit=self._random.choice((None, None, 1, 2)))

    def _graph(self) -> Saga[Any, str]:
        graph = Graph[str]()
        roots = [graph.add(name, self._compensated()) for name in ("left", "right")]
        return graph.build(graph.add("join", self._compensated(), after=roots))

    def _recovered(self) -> Saga[Any, str]:
        first = len(self.effects)
        scope, inside = self._parallel(), self.effects[first:]

        def recover(_: str) -> Saga[None, str]:
            for effect in inside:
                effect.abandoned = True
            return succeed(None)

        return scope.lash(recover)

    def _meet(self, fault: Fault) -> Work:
        """What comes before an effect. It gives a `Failure`, or None to go on."""
        if fault is Fault.CANCEL:
            self._cancel_after(1)
            self._cancel_after(3)
        yield
        if fault is Fault.FLAKY and step_info().attempt == 1:
            raise ConnectionError
        if fault is Fault.CRASH:
            self._crashed = True
            raise Crash
        if fault is Fault.REFUSE:
            self._refused = True
            return Failure("refused")
        return None

    def _act(self, effect: Effect) -> Work:
        if refusal := (yield from self._meet(effect.action_fault)):
            return refusal
        effect.landed += 1
        effect.undone_early = effect.undos > 0
        yield
        if effect.action_fault is Fault.LOSE_REPLY:
            self._crashed = True
            raise Crash
        effect.replied = True
        return Success(None)

    def _undo(self, effect: Effect) -> Work:
        if refusal := (yield from self._meet(Fault.NONE if self._mended else effect.undo_fault)):
            return refusal
        effect.undos += 1
        return None

    def _audit_run(self) -> Iterator[str]:
        """How the run ended, and whether it unwound when it should have, before anything pending is run."""
        if self.ending not in ENDINGS:
            yield "no fault explains this ending"
        if self._cancelled and self.ending not in ("cancelled", "rollback failed"):
            yield "a cancellation was swallowed"
        # An exception that a cancellation outranks still forbids the unwind.
        unwinds = self.ending == "cancelled" and self._compensate_on_cancel and not self._crashed
        # A step that is cancelled between its attempts has no undo, and that holds the earlier ones back.
        flaky = (each for each in self.effects if each.action_fault is Fault.FLAKY and not each.precompensated)
        unwinds = unwinds and not any(effect.name in self._journal.in_doubt for effect in flaky)
        if self._journal.pending and (unwinds or self.ending in ("succeeded", "refused")):
            yield f"it left {self._journal.pending}"
        asked = self._refused or (self._cancelled and self._compensate_on_cancel)
        if not asked and any(effect.undos for effect in self.effects):
            yield "it unwound, and nothing asked it to"

    def _audit_effects(self) -> Iterator[str]:
        for effect in self.effects:
            kept = effect.committed or (self.ending == "succeeded" and not effect.abandoned)
            # Only a step that never replied, and had no undo pushed ahead of it, may be left to the operator.
            excused = effect.name in self._journal.in_doubt and not effect.replied and not effect.precompensated
            if effect.landed > 1 or effect.undos > 1:
                yield f"repeated: {effect}"
            elif effect.undone_early or (effect.undos and not effect.landed and not effect.precompensated):
                yield f"undone before it landed: {effect}"
            elif kept and effect.undos:
                yield f"undone, though committed: {effect}"
            elif effect.stands and not (excused or (kept and effect.replied)):
                yield f"its undo was lost: {effect}"


def _blocking(work: Callable[[Effect], Work], effect: Effect) -> Result[None, str] | None:
    turns = work(effect)
    while True:
        try:
            next(turns)
        except StopIteration as stop:
            return stop.value
        time.sleep(0)


async def _awaiting(work: Callable[[Effect], Work], effect: Effect) -> Result[None, str] | None:
    return await _turns(work(effect))


@coroutine
def _turns(work: Work) -> Work:
    return (yield from work)  # A bare yield gives the event loop one turn.


_UNDOS = {function: step(function, name="undo") for function in (_blocking, _awaiting)}
_start = plain_step(Trial.start)


def _ending(task: asyncio.Task[Result[None, str]]) -> str:
    if task.cancelled():
        return "cancelled"
    error = task.exception()
    if error is None:
        return "succeeded" if is_successful(task.result()) else "refused"
    return {Crash: "raised", RollbackError: "rollback failed"}.get(type(error), repr(error))
