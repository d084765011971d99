"""The runner for engines that number a workflow's steps in the order that they are called.

Branches advance in rounds: each runs up to its next step, those steps run at once, and all are waited for. So the order
of calls never depends on timing, and a replay hands each branch its own results. Each attempt is stored by itself, so a
retry budget outlives a crash.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from contextvars import Context
from typing import Any, NamedTuple

from returns.result import Result

from saga_result._core.attempt import Call
from saga_result._core.cancellation import abort
from saga_result._core.execute import deliver, execute
from saga_result._core.group import Group
from saga_result._core.options import Options
from saga_result._core.outcomes import Failed, Outcome
from saga_result._core.runner import Runner
from saga_result._core.turns import Desk, Parked, Split, Turns, park
from saga_result._engine.calling import Caller, record
from saga_result._engine.durable import Durable, apply_defaults
from saga_result._model.saga import AnySaga
from saga_result._model.step import ABORTED, UNSENT, Reply
from saga_result._wire.codec import make_picklable
from saga_result._wire.replies import replies_of

_WIDTH = 32  # The limit of a group that has none of its own.


class StepTraceback(Exception):
    """Where a step raised. It is the `__cause__` of the exception, as that is rebuilt from what was stored."""


class Turn(NamedTuple):
    """One attempt of a round."""

    call: Call
    wait: float
    context: Context  # The one to make it in.


Condition = Callable[[], bool]


class Rounds(Durable, Desk[tuple[Call, float] | Condition]):
    def __init__(self) -> None:
        super().__init__()
        self._conditions: dict[Parked, Condition] = {}
        self._round: dict[Parked, Turn] = {}
        self._waits: dict[Call, float] = {}
        self._began: float | None = None
        self._elapsed = 0.0

    async def perform(self, turns: Sequence[Turn]) -> Sequence[Reply]:
        """Answer each with `Reply(DONE, text)`, where `text` is what `self.record` gave, now or before a crash."""
        raise NotImplementedError

    async def record(self, turn: Turn, caller: Caller) -> str:
        return json.dumps(await record(turn.call, turn.wait, caller))

    async def execute(self, saga: AnySaga, options: Options) -> Outcome:
        return await Turns(self).run(execute(saga, self, options))

    def clock(self) -> float:
        """Only what is stored can be read again on replay, so time passes when an attempt ends."""
        return self._elapsed

    def time_of_clock(self) -> float | None:
        """The moment that `clock` stands at, in seconds since the epoch. None until an attempt has ended."""
        return self._began and self._began + self._elapsed

    async def attempt(self, call: Call) -> Reply:
        if not call.step.waits:
            apply_defaults(call)
        try:
            replies = replies_of(call.step, bool(call.lane.undoing))
        except TypeError as error:
            return Reply(UNSENT, error)
        stored: Reply = await park((call, self._waits.pop(call, 0.0)))
        if stored.verdict is ABORTED:
            return stored
        try:  # A live run reads what was stored too, so that it sees just what a recovery would.
            data = json.loads(stored.payload)
            reply = replies.unpack(data)
        except Exception as error:
            return Reply(ABORTED, error)
        return self.read(call, data, reply)

    def read(self, call: Call, data: dict[str, Any], reply: Reply) -> Reply:
        """Take in what was stored beside a reply."""
        self.format_1 |= data["version"] == 1
        if data.get("last"):
            call.retry = None
        if "time" in data:
            began, ended = data["time"]
            self._began = self._began or began
            self._elapsed = max(self._elapsed, ended - self._began)
        make_picklable(reply.payload)  # It may be wrapped in the workflow's outcome.
        if "traceback" in data:
            object.__setattr__(reply.payload, "__cause__", StepTraceback(f"\n{data['traceback']}"))
        return reply

    async def pause(self, call: Call, seconds: float) -> None:
        self._waits[call] = seconds

    async def branches(self, group: Group[Runner]) -> None:
        group.limit = group.limit or _WIDTH
        await park(Split(group, self))

    async def until(self, ready: Condition) -> bool:
        """Let the other lanes run until `ready()`. Give False if none of them is left to make it true."""
        await park(ready)
        return ready()

    def submit(self, parked: Parked, request: tuple[Call, float] | Condition) -> None:
        if isinstance(request, tuple):
            self._round[parked] = Turn(*request, parked.new_context())
        else:
            self._conditions[parked] = request

    async def collect(self) -> Iterable[tuple[Parked, Reply | None]]:
        woken = [parked for parked, ready in self._conditions.items() if ready()]
        if woken or not self._round:
            woken = woken or list(self._conditions)
            for parked in woken:
                del self._conditions[parked]
            return [(parked, None) for parked in woken]
        turns, self._round = self._round, {}
        try:
            replies = await self.perform(list(turns.values()))
        except BaseException as exception:
            replies = [Reply(ABORTED, exception)] * len(turns)
        return zip(turns, replies, strict=True)


def aborted(call: Call, exception: BaseException) -> Reply:
    """The engine failed or let go. Say so at once, so that no branch of this round starts another step."""
    abort(call.lane.run, exception)
    return Reply(ABORTED, exception)


def refuse_cancel_option(options: Options, engine: str, instead: str) -> None:
    if options.get("compensate_on_cancel"):
        raise ValueError(
            f"compensate_on_cancel=True cannot be honoured: {engine} runs no step after a workflow is cancelled. "
            f"To stop a saga and roll it back, {instead}"
        )


def deliver_picklable(outcome: Outcome) -> Result[Any, Any]:
    """`deliver`, for a caller whose own outcome the engine will pickle."""
    if isinstance(outcome, Failed):
        make_picklable(outcome.error)
    return deliver(outcome)
