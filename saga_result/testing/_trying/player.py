"""The checker's runner. It calls no step: it takes a run as far as its next calls, and waits to be answered."""

import sys
from collections.abc import Coroutine, Iterable, Mapping
from typing import Any, NamedTuple

from saga_result._core import block
from saga_result._core.attempt import Call
from saga_result._core.execute import execute
from saga_result._core.group import Group
from saga_result._core.host import Tracer
from saga_result._core.observer import Observer, RunEnd
from saga_result._core.options import Options
from saga_result._core.outcomes import ABORT, Failed, Outcome
from saga_result._core.runner import Runner
from saga_result._core.turns import Desk, Parked, Split, Turns, park
from saga_result._model.saga import AnySaga
from saga_result._model.step import ABORTED, Reply
from saga_result.testing._trying.plans import position_in, run_id_of

Answers = Iterable[tuple[Parked, Any]]


class Request(NamedTuple):
    """A call that waits for its answer."""

    parked: Parked
    call: Call
    position: str


class Evicted(BaseException):
    """Passes through the bodies of a run that is given up."""


class _Ending(Observer):
    end: RunEnd | None = None

    def on_end(self, end: RunEnd) -> None:
        self.end = end


class Player(Runner, Desk[Call | block.Turn]):
    """Plays one saga once. `waiting` holds a request for each lane that needs a step, and is empty at the end."""

    def __init__(self, letter: str, tracer: Tracer) -> None:
        self.tracer = tracer
        self.waiting: list[Request] = []
        self.turn: tuple[Parked, block.Turn] | None = None  # Set while it waits for the block of a `SagaScope`.
        self.outcome: Outcome | None = None
        self.time = 0.0  # Steps take none. Only waits move it.
        self._letter = letter
        self._ending = _Ending()
        self._work: Coroutine[Any, Any, Outcome] | None = None

    @property
    def end(self) -> RunEnd:
        assert self._ending.end is not None
        return self._ending.end

    def start(self, saga: AnySaga, options: Options) -> None:
        observed: Options = {**options, "observers": (*options.get("observers", ()), self._ending)}
        self._work = Turns(self).run(execute(saga, self, observed))
        self._go_on(None)

    def answer(self, request: Request, reply: Reply) -> None:
        self.waiting.remove(request)
        self._go_on([(request.parked, reply)])

    def resume(self, request: block.Request, *, abandoned: bool = False) -> None:
        """Go on with what the block has asked for."""
        assert self.turn is not None
        (parked, _), self.turn = self.turn, None
        self._go_on([(parked, request)], abandoned=abandoned)

    def abandon(self) -> None:
        """End the run as an engine's eviction would: its bodies are left, and no further step runs."""
        eviction = Evicted()
        while self.waiting:
            stopped, self.waiting = self.waiting, []
            self._go_on([(each.parked, Reply(ABORTED, eviction)) for each in stopped], abandoned=True)
        if self.turn is not None:
            self.resume(block.Request(None, eviction), abandoned=True)

    def _go_on(self, answers: Answers | None, *, abandoned: bool = False) -> None:
        assert self._work is not None
        try:
            self._work.send(answers)
        except StopIteration as stop:
            self.outcome = outcome = stop.value
        else:
            return
        if type(outcome) is Failed and outcome.kind is ABORT and not abandoned:
            raise outcome.error

    def submit(self, parked: Parked, request: Call | block.Turn) -> None:
        if isinstance(request, block.Turn):
            self.turn = parked, request
            return
        place = request.place  # Its key may have been renewed, and its position never is.
        self.waiting.append(
            Request(parked, request, position_in(self._letter, f"{place.keys.prefix}-{place.position}"))
        )

    async def collect(self) -> Answers:
        answers: Answers = await park(None)
        return answers

    async def attempt(self, call: Call) -> Reply:
        reply: Reply = await park(call)
        return reply

    async def branches(self, group: Group[Runner]) -> None:
        await park(Split(group, self))

    async def pause(self, call: Call, seconds: float) -> None:
        self.time += seconds

    def clock(self) -> float:
        return self.time

    now = clock

    def is_cancellation(self, exception: BaseException) -> bool:
        asyncio: Any = sys.modules.get("asyncio")
        return asyncio is not None and isinstance(exception, asyncio.CancelledError)

    def run_id(self) -> str:
        return run_id_of(self._letter)

    def log(self, level: int, message: str, fields: Mapping[str, object]) -> None:
        """What the faults leave standing is no news."""
