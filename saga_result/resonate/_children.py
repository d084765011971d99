"""The runner inside a function: each attempt is a durable child.

A saga's keys come from its place among the function's children, which Resonate tells only through a child's id. So the
first child is made before the saga starts, and is given its step afterwards. It also keeps Resonate from taking a
function whose saga has no step for a step itself, and retrying its failure for hours.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from inspect import Parameter, Signature
from logging import ERROR, INFO, WARNING
from typing import Any

from resonate.context import Context
from resonate.error import PlatformError, ServerError, Suspended
from resonate.ids import join_id
from resonate.retry import Never as NoRetries

from saga_result import DeadlineExceeded, Options, Saga
from saga_result._engine import (
    ABORTED,
    DONE,
    UNSENT,
    Call,
    Caller,
    OnLoop,
    Outcome,
    Reply,
    Rounds,
    Turn,
    aborted,
    can_be_stopped,
    expire,
    log_what_stands,
    record,
    run_id_from,
)
from saga_result.resonate._steps import SLEEP, Timer, child

_AS_LONG_AS_THE_ROOT = timedelta(days=36_500)  # Resonate cuts a child's time down to its parent's.
_NOT_THE_OWNER = 409  # The server says the same of a lost lease, and of a function that was cancelled or timed out.

# The SDK may decode every earlier answer again at each step, so an answer is kept short.
_as_json = json.JSONEncoder(separators=(",", ":")).encode
_running: dict[Context, list["Children"]] = {}


class Children(Rounds):
    """Close it when the run ends."""

    def __init__(self, ctx: Context) -> None:
        super().__init__()
        self._ctx, self._info, self._caller = ctx, ctx.info, OnLoop()
        self._run = ctx.options(timeout=_AS_LONG_AS_THE_ROOT, retry_policy=NoRetries()).run
        self._first_turn: asyncio.Future[Turn | None] = asyncio.Future()
        self._first = self._run(_Child("saga", self._make_first))
        self._latest = 0.0  # When the latest stored attempt ended.
        self._fate: str | None = None  # Why the function may never go on, once that is so.
        self._is_alone = True
        others = _running.setdefault(ctx, [])
        for each in others:
            each._is_alone = self._is_alone = False
        others.append(self)

    async def execute(self, saga: Saga[Any, Any], options: Options) -> Outcome:
        position = int((await self._first.id()).removeprefix(join_id(self._info.id, "")))
        if not self._is_alone:
            raise RuntimeError(
                "two sagas were run at once on one Context, and a replay could swap their answers: run them one after "
                "the other, join them with parallel(), or give each a function of its own with ctx.run"
            )
        # The deadline tells this function from an earlier one of the same id; the position, two sagas within it.
        self._id = run_id_from(self._info.id, self._info.timeout_at, position - 1)
        return await super().execute(saga, options)

    async def close(self) -> None:
        self._caller.close()
        _running[self._ctx].remove(self)
        if not _running[self._ctx]:
            del _running[self._ctx]
        if not self._first_turn.done():
            self._first_turn.set_result(None)
            await self._first

    # Steps.

    async def perform(self, turns: Sequence[Turn]) -> Sequence[Reply]:
        replies = []
        for turn, started in zip(turns, [self._start(turn) for turn in turns], strict=True):
            try:
                replies.append(Reply(DONE, await started))
            except BaseException as exception:
                self._let_go(turn.call, exception)
                replies.append(aborted(turn.call, exception))
        return replies

    def _start(self, turn: Turn) -> Awaitable[str | None]:
        if self._first_turn.done():
            return turn.context.run(self._run, _Child(turn.call.step.name, lambda: self.record(turn, self._caller)))
        self._first_turn.set_result(turn)
        return self._first

    async def _make_first(self) -> str | None:
        if (turn := await self._first_turn) is None:
            return None
        turn.context.run(child.set, child.get())
        return await asyncio.create_task(self.record(turn, self._caller), context=turn.context)

    async def record(self, turn: Turn, caller: Caller) -> str:
        call = turn.call
        if call.step is SLEEP:
            data = await record(call, turn.wait, timer := Timer(call, self._latest))
            data["time"][0] -= timer.seconds  # This pass began when the timer ended, and the deadline counts the wait.
        else:
            data = await record(call, turn.wait, caller)
        data["step"] = call.step.name
        return _as_json(data)

    def read(self, call: Call, data: dict[str, Any], reply: Reply) -> Reply:
        if (name := data.get("step", call.step.name)) != call.step.name:  # Earlier versions did not store it.
            changed = (
                f"the replay of the Resonate function {self._info.id!r} came to the step {call.step.name!r}, where it "
                f"had run {name!r}, so that step and later ones may stand: make the body deterministic, and let sagas "
                "in flight end before a deploy changes their steps"
            )
            return Reply(ABORTED, RuntimeError(changed))
        if "time" in data:
            self._latest = max(self._latest, data["time"][1])
        if call.step is SLEEP and isinstance(reply.payload, DeadlineExceeded) and can_be_stopped(call):
            expire(call.lane.run, 0, reply.payload)
            reply = Reply(UNSENT, reply.payload)
        return super().read(call, data, reply)

    # Stopping.

    def _let_go(self, call: Call, exception: BaseException) -> None:
        """No code runs for a function that is cancelled or times out while it waits, so say now what would stand."""
        causes = exception.causes if isinstance(exception, PlatformError) else ()
        function = f"the Resonate function {self._info.id!r}"
        if time.time() * 1000 >= self._info.timeout_at:
            self._fate = f"{function} has timed out, and never goes on"
        elif any(isinstance(each, ServerError) and each.code == _NOT_THE_OWNER for each in causes):
            self._fate = f"{function} was cancelled or went to another worker: undo nothing unless it was cancelled"
        elif self.lane is not None and self.suspends(exception):
            level, news = self._pause_of(call, exception)
            log_what_stands(self.lane, level, f"{news}, and goes on when {function} does", even_if_nothing=False)

    def _pause_of(self, call: Call, exception: BaseException) -> tuple[int, str]:
        if not isinstance(exception, Suspended):
            return WARNING, "was interrupted"
        if call.step is SLEEP and Timer(call, time.time()).outlasts(self._ctx):  # The stored times did not show it.
            return WARNING, "is suspended in a sleep that may outlast its function"
        return (WARNING, "is suspended in its rollback") if call.lane.undoing else (INFO, "is suspended")

    def suspends(self, exception: BaseException) -> bool:
        return self._fate is None and isinstance(exception, Suspended | PlatformError | asyncio.CancelledError)

    def log(self, level: int, message: str, fields: Mapping[str, object]) -> None:
        if level == ERROR and self._fate is not None:
            message = f"{message}; {self._fate}"
        super().log(level, message, {**fields, "saga_workflow_id": self._info.id})


class _Child:
    # Resonate reads the signature of every child that it is given, and one that is ready costs it much less.
    __signature__ = Signature([Parameter("ctx", Parameter.POSITIONAL_ONLY)])

    def __init__(self, name: str, work: Callable[[], Awaitable[str | None]]) -> None:
        self.__name__, self._work = name, work

    def __call__(self, ctx: Context) -> Awaitable[str | None]:
        child.set(ctx)
        return self._work()
