"""Running one step: its attempts, its events, and whether it is left in doubt.

A step is in doubt when an attempt raised and none later succeeded. A refusal on a later attempt does not clear the
doubt: "already exists" may be the first attempt's own doing. A `Database` step is the exception, since all its
attempts give one answer.
"""

from contextvars import Token
from functools import partial
from typing import Any

from returns.result import Success

from saga_result._core import cancellation
from saga_result._core.attempt import Call
from saga_result._core.compensating import compensate
from saga_result._core.failures import failure_of
from saga_result._core.frames import RESUME, Move
from saga_result._core.lane import Lane
from saga_result._core.outcomes import DEADLINE, NOTHING, REFUSAL, Failed
from saga_result._core.runner import Runner
from saga_result._core.telling import emit
from saga_result._errors import RollbackError
from saga_result._model.events import State
from saga_result._model.keys import Place, current
from saga_result._model.saga import Compensate, Invoke
from saga_result._model.step import ABORTED, AWAITABLE, DONE, RAISED, REFUSED, TIMED_OUT, UNSENT, Reply, Step

_RUNNING, _SUCCEEDED, _UNDOING, _UNDONE = State.RUNNING, State.DONE, State.UNDOING, State.UNDONE
_FINAL = (DONE, REFUSED)
_enter_step, _leave_step = current.set, current.reset


async def run_steps(move: Invoke | Compensate, lane: Lane, runner: Runner) -> Move:
    """Run a step, and give the next move.

    In a simple run, a step needs no scope if it is the whole action of a `with_compensation`, and a direct one is
    called here and now. The steps that come straight after are run too, to save a coroutine for each.
    """
    run, frames, mode, by_name = lane.run, lane.frames, runner.direct, lane.keys.by_name
    node: Any = move.source if type(move) is Compensate else move
    answer: Any  # What the function gave, then its `Reply` unless that is a `Success`, and then the outcome.
    while True:
        step, attempt, answer, node._unused = node.step, 1, None, 0
        place = Place()
        place.keys, place.name = lane.keys, step.name
        place.position = lane.steps = lane.steps + 1
        if by_name:
            place.position = lane.keys.of_step(place)
        try:
            lane.doing = place
            key = place.key if run.listeners else ""
            if step.mode is mode and run.simple:
                if key:
                    emit(lane, step.name, key, _UNDOING if lane.undoing else _RUNNING, 1)
                token = _enter_step(place)
                try:
                    answer = step.function(*node.args, **node.kwargs) if node.kwargs else step.function(*node.args)
                    answer = await answer if step.is_async else answer
                    if type(answer) is not Success or step.fails is not None:
                        answer = step.returned(answer, step.is_async)
                    _leave_step(token)
                except BaseException as exception:
                    answer = _raised(step, exception, place, token)
            if type(answer) is not Success:
                if answer is None or answer.verdict not in _FINAL:
                    answer, attempt = await _call(lane, runner, node, place, answer)
                if answer.verdict is not DONE:
                    return cancellation.overtake(lane, _failed(lane, step, place, answer, attempt, move is node))
                answer = NOTHING if answer.payload is None else Success(answer.payload)
            if key:
                emit(lane, step.name, key, _UNDONE if lane.undoing else _SUCCEEDED, attempt)
            if lane.scope is not None or lane.undoing is not None:
                _land(lane, step, place, move is node)
            if type(move) is Compensate:
                answer = compensate(lane, move, answer, place)
        except BaseException:  # Only a signal can be raised here. It may have come between the step and its undo.
            lane.doubt(place)
            raise
        finally:
            lane.doing = None
        if not frames or not run.simple:
            return answer  # type: ignore[no-any-return]
        frame = frames[-1]
        move = RESUME[type(frame)](lane, frame, answer)  # type: ignore[assignment]
        node = move.source if type(move) is Compensate else move
        if type(node) is not Invoke or not run.simple:
            return move


def _raised(step: Step, exception: BaseException, place: Place, token: Token[Any]) -> Reply:
    if current.get() is place:  # It is not, if the garbage collector is closing the run from another context.
        _leave_step(token)
    return step.raised(exception)


def _land(lane: Lane, step: Step, place: Place, bare: bool) -> None:
    """Tell the scopes around a step that it has succeeded, or may have."""
    lane.landed += 1
    lane.last = place
    if bare and not step.waits and lane.inside.action is not None:
        lane.inside.action.bare = place
    if lane.undoing is not None:
        lane.undoing.refused.clear()
        if lane.run.has_books:  # A `lash` may have run this undo before, and left the step in doubt.
            lane.run.books.doubts.pop(place.key, None)


async def _call(lane: Lane, runner: Runner, node: Invoke, place: Place, reply: Reply | None) -> tuple[Reply, int]:
    """Give the last reply, and the number of its attempt. `reply` is that of the first, if that has been made."""
    call = Call(lane, node, place)
    try:
        reply = await runner.call(call, partial(_attempts, call, runner, reply))
    except BaseException as exception:  # A signal, or the engine's own trouble. The step may have been made or not.
        return Reply(ABORTED if isinstance(exception, Exception) else RAISED, exception), call.attempt
    if reply.verdict is DONE and cancellation.has_arrived(lane) and not call.step.waits:
        lane.late = place
    return reply, call.attempt


async def _attempts(call: Call, runner: Runner, reply: Reply | None) -> Reply:
    lane, hooked = call.lane, None
    try:
        if reply is not None and reply.verdict is AWAITABLE:
            reply = await runner.finish(call, reply)
        while True:
            if reply is None:
                _emit(lane, call.place, _UNDOING if lane.undoing else _RUNNING, call.attempt)
                if lane.inside.hooks:
                    hooked = next(filter(None, (hook.answer(call.step) for hook in lane.inside.hooks)), None)
                reply = hooked or _objection(call) or await runner.attempt(call)
            if reply.verdict is DONE or (wait := call.wait_before_retry(reply)) is None:
                return reply
            _emit(lane, call.place, State.RETRYING, call.attempt, reply.payload)
            if hooked:
                call.began -= wait  # A test does not sit through the wait, but it counts against `within`.
            elif not _is_stopped(lane):
                await runner.pause(call, wait)
            if _is_stopped(lane):
                return Reply(RAISED, lane.run.abort.error if lane.run.abort else lane.run.cancellation)
            call.attempt, reply = call.attempt + 1, None
    except BaseException as exception:
        return Reply(RAISED, exception)


def _objection(call: Call) -> Reply | None:
    """A store is asked here, because the step may go to a thread that cannot see its caller's transaction."""
    store = call.step.store
    if store is None or call.lane.run.host.durable:  # A replay might get another answer.
        return None
    error = store.objection(call.step.name)
    return None if error is None else Reply(UNSENT, error)


def _is_stopped(lane: Lane) -> bool:
    return lane.run.abort is not None or cancellation.has_arrived(lane)


def _failed(lane: Lane, step: Step, place: Place, reply: Reply, attempt: int, bare: bool) -> Failed:
    """Take a last reply that is no success into the books."""
    verdict, error, _ = reply
    if verdict is REFUSED and step.fails and isinstance(error, RollbackError):
        verdict = RAISED  # Whatever `fails` says, a run inside the step has left something standing.
    declined = verdict in (REFUSED, UNSENT)
    is_final = verdict is REFUSED and step.store is not None
    landed = (attempt > 1 or not declined) and not is_final
    in_doubt = landed and not step.waits
    if landed:
        _land(lane, step, place, bare)
    if is_final and lane.undoing is not None:
        _forget_doubt(lane, place)
    if in_doubt:
        lane.doubt(place)
    elif lane.undoing is not None and verdict is REFUSED:
        lane.undoing.refused.append(place)

    if verdict is REFUSED:
        failed = Failed(REFUSAL, error, place)
    elif verdict is ABORTED:
        failed = cancellation.abort(lane.run, error)
    elif verdict is TIMED_OUT and lane.run.cancellation is not None and cancellation.has_arrived(lane):
        failed = failure_of(lane, lane.run.cancellation, place)  # The cancellation has waited as long as it would.
    elif lane.run.expiry is not None and (error is lane.run.expiry or (verdict is TIMED_OUT and step.waits)):
        failed = Failed(DEADLINE, lane.run.expiry)
    else:
        failed = failure_of(lane, error, place, in_doubt=in_doubt)

    if lane.undoing:
        _emit(lane, place, State.UNDO_FAILED, attempt, failed.error)
        return failed
    if declined or not in_doubt:
        _emit(lane, place, State.REJECTED, attempt, failed.error)
    if in_doubt:
        _emit(lane, place, State.IN_DOUBT, attempt, failed.error)
    return failed


def _forget_doubt(lane: Lane, place: Place) -> None:
    """An earlier try of this undo may have left the step in doubt. Its next try needs a new key all the same."""
    if lane.run.has_books:
        lane.run.books.doubts.pop(place.key, None)
    if lane.keys.home is not None:
        lane.keys.home.renewed().settle(place.key)


def _emit(lane: Lane, place: Place, state: State, attempt: int, error: object = None) -> None:
    if lane.run.listeners:
        emit(lane, place.name, place.key, state, attempt, error)
