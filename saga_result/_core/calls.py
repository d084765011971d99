"""Calling one step: its attempts, its events, and whether it is left in doubt.

A step is in doubt when an attempt raised and none later succeeded. A refusal on a later attempt does not clear the
doubt: "already exists" may be the first attempt's own doing.
"""

from typing import Any

from saga_result._core.faults import REFUSAL, Fault
from saga_result._core.fiber import Fiber, Place
from saga_result._errors import RollbackError
from saga_result._model.events import State
from saga_result._model.info import StepInfo, current
from saga_result._model.saga import Invoke
from saga_result._model.step import Reply, Verdict

DONE, REFUSED, RAISED, TIMED_OUT, BROKEN, UNSENT, ABORTED, PENDING = Verdict
RUNNING, SUCCEEDED, UNDOING, UNDONE = State.RUNNING, State.DONE, State.UNDOING, State.UNDONE


class Call:
    """One step on its way through a runner. An engine may fill in `retry` and `timeout`, and report `attempt`."""

    __slots__ = ("args", "attempt", "fiber", "kwargs", "place", "retry", "step", "timeout")

    def __init__(self, node: Invoke, place: Place) -> None:
        self.place = place
        self.fiber = place[0]
        self.step = node.step
        self.args = node.args
        self.kwargs = node.kwargs
        self.retry = node.step.retry or self.fiber.run.policy.retry
        self.timeout = node.step.timeout
        self.attempt = 1

    def info(self) -> StepInfo:
        return self.fiber.info(self.place, self.attempt)

    def start(self) -> Reply:
        """Call the function here and now. If the reply is `PENDING`, `finish` awaits it."""
        token = current.set(self.place if self.attempt == 1 else self.info())
        try:
            return self.step.returned(self.step.function(*self.args, **self.kwargs))
        except BaseException as exception:
            return self.step.raised(exception)
        finally:
            current.reset(token)

    async def finish(self, reply: Reply) -> Reply:
        token = current.set(self.place if self.attempt == 1 else self.info())
        try:
            while reply.verdict is PENDING:
                reply = self.step.returned(await reply.payload)
        except GeneratorExit:  # The garbage collector may be closing this, from a context where the token is void.
            raise
        except BaseException as exception:
            reply = self.step.raised(exception)
        current.reset(token)
        return reply

    def may_retry(self, reply: Reply) -> bool:
        retry, (verdict, error) = self.retry, reply
        if retry is None or verdict not in (RAISED, TIMED_OUT) or self.attempt >= retry.attempts:
            return False
        if verdict is TIMED_OUT and self.fiber.runner.durable:
            return True
        return isinstance(error, retry.on) and not isinstance(error, RollbackError)


async def perform(call: Call, reply: Reply | None = None) -> Any:
    """Run a step to its outcome. `reply` is that of a first attempt, if the interpreter has made it directly."""
    fiber = call.fiber
    run, runner = fiber.run, fiber.runner
    try:
        if reply is not None and reply.verdict is PENDING:
            reply = await runner.finish(call, reply)
        while reply is None or (reply.verdict is not DONE and call.may_retry(reply)):
            if reply is not None:
                _emit(call.place, State.RETRYING, call.attempt, reply.payload)
                if fiber.cancel is None and run.abort is None:
                    await runner.pause(call, call.attempt)
                if stop := fiber.stopped():
                    reply = Reply(RAISED, stop.error)
                    break
                call.attempt += 1
            _emit(call.place, UNDOING if fiber.undoing else RUNNING, call.attempt)
            reply = (run.intercept and run.intercept(call)) or await runner.attempt(call)
    except BaseException as exception:
        reply = Reply(RAISED, exception)
    return conclude(call.place, reply, call.attempt)


def conclude(place: Place, reply: Reply, attempt: int = 1) -> Any:
    """Take a step's last reply into the books, and give its value or its `Fault`."""
    fiber, number, step = place
    run, (verdict, payload) = fiber.run, reply
    in_doubt = verdict is not DONE and (attempt > 1 or verdict not in (REFUSED, UNSENT))
    if verdict is DONE or in_doubt:
        fiber.landed += 1
        fiber.last = place
    if verdict is DONE:
        _emit(place, UNDONE if fiber.undoing else SUCCEEDED, attempt)
        return payload

    if verdict is REFUSED:
        fault = Fault(REFUSAL, payload, step.name)
    else:
        fault = fiber.abort(payload) if verdict is ABORTED else fiber.fault(payload, step.name)
    if in_doubt:
        if run.doubts is None:
            run.doubts = {}
        if fiber.doubts is None:
            fiber.doubts = []
        run.doubts[fiber.key(number)] = step.name
        fiber.doubts.append(fiber.key(number))
    if run.observers:
        if fiber.undoing:
            _emit(place, State.UNDO_FAILED, attempt, fault.error)
        else:
            if verdict in (REFUSED, UNSENT):
                _emit(place, State.REJECTED, attempt, fault.error)
            if in_doubt:
                _emit(place, State.IN_DOUBT, attempt, fault.error)
    return fault


def _emit(place: Place, state: State, attempt: int, error: object = None) -> None:
    fiber: Fiber = place[0]
    if fiber.run.observers:
        fiber.emit(place[2].name, fiber.key(place[1]), state, attempt, error)
