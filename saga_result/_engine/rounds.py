"""The runner for engines that number a workflow's steps in the order that they are called.

Branches advance in rounds: each runs up to its next step, those steps run at once, and all are waited for. So the order
of calls never depends on timing, and a replay hands each branch its own results. Each attempt is stored by itself, so a
retry budget outlives a crash.
"""

import asyncio
import json
import traceback
from hashlib import sha256
from typing import Any

from returns.result import Result

from saga_result._core.calls import ABORTED, DONE, RAISED, REFUSED, UNSENT, Call
from saga_result._core.execute import deliver
from saga_result._core.faults import REFUSAL, Fault
from saga_result._core.options import Options
from saga_result._core.runner import Runner
from saga_result._core.turns import Turns
from saga_result._engine.defaults import apply_defaults
from saga_result._errors import RollbackError
from saga_result._local.host import Host
from saga_result._local.threaded import Threaded
from saga_result._model.step import Reply
from saga_result._wire.codec import make_picklable
from saga_result._wire.replies import replies_of


class StepTraceback(Exception):
    """Where a step raised. It is the `__cause__` of the exception, as that is rebuilt from what was stored."""


class Rounds(Turns, Host):
    """`perform` answers each call with `Reply(DONE, text)`, where `text` is what `record` gave, now or before."""

    durable = True
    width = 32

    def __init__(self, *identity: object) -> None:
        self._id = sha256(json.dumps(identity).encode()).hexdigest()[:32]
        self.threaded = Threaded()  # Runs the steps themselves. Close it when the run ends.

    async def attempt(self, call: Call) -> Reply:
        apply_defaults(call)
        try:
            replies = replies_of(call.step, bool(call.fiber.undoing))
        except TypeError as error:
            return Reply(UNSENT, error)
        stored = await super().attempt(call)
        if stored.verdict is ABORTED:
            return stored
        try:  # A live run reads what was stored too, so that it sees just what a recovery would.
            data = json.loads(stored.payload)
            reply = replies.unpack(data)
        except Exception as error:
            return Reply(ABORTED, error)
        make_picklable(reply.payload)  # It may be wrapped in the workflow's outcome.
        if "traceback" in data:
            object.__setattr__(reply.payload, "__cause__", StepTraceback(f"\n{data['traceback']}"))
        return reply

    async def pause(self, call: Call, failures: int) -> None:
        """The wait is part of the next attempt, so that a replay skips it."""


def aborted(call: Call, exception: BaseException) -> Reply:
    """The engine failed or let go. Say so at once, so that no branch of this round starts another step."""
    call.fiber.abort(exception)
    return Reply(ABORTED, exception)


async def record(call: Call, local: Runner) -> str:
    """Make one attempt in this process, and give the text to store."""
    if call.attempt > 1:
        await local.pause(call, call.attempt - 1)
    reply = await local.attempt(call)
    if isinstance(reply.payload, asyncio.CancelledError) and not _is_cancelled(call):
        stray = RuntimeError(f"the step {call.step.name!r} awaited something that had been cancelled")
        stray.__cause__ = reply.payload  # Raised as it is, the engine would take it for a shutdown, and wait for ever.
        reply = Reply(RAISED, stray)
    reply, data = replies_of(call.step, bool(call.fiber.undoing)).pack(reply)
    if reply.verdict not in (DONE, REFUSED):
        data["traceback"] = "".join(traceback.format_exception(reply.payload))[-16_384:]
    return json.dumps(data)


def _is_cancelled(call: Call) -> bool:
    task = asyncio._get_running_loop() and asyncio.current_task()
    return bool(call.fiber.run.abort or (task and task.cancelling()))


def refuse_cancel_option(options: Options, engine: str) -> None:
    if options.get("compensate_on_cancel"):
        raise ValueError(
            f"compensate_on_cancel=True cannot be honoured: {engine} runs no step after a workflow is cancelled. "
            "To stop a saga and roll it back, have a step check for a stop request and return a Failure"
        )


def deliver_picklable(outcome: Any) -> Result[Any, Any]:
    """`deliver`, for a caller whose own outcome the engine will pickle. A bug in a body is left as it is."""
    if type(outcome) is Fault and (outcome.kind is REFUSAL or isinstance(outcome.error, RollbackError)):
        make_picklable(outcome.error)
    return deliver(outcome)
