"""The interpreter: one loop that walks a saga down to its next effect, and carries the outcome back up.

Each turn of the loop makes one move. A saga is entered, which may push a frame, or an outcome is handed to the newest
frame. What is left to do is a list of frames, and not Python's call stack, so depth is free. Whatever is raised on the
way becomes an outcome too, so every frame is left in order and no undo is lost.
"""

from collections.abc import Coroutine
from typing import Any

from returns.result import Success

from saga_result._core import cancellation, pure, scopes
from saga_result._core.block import Handover, hand_over
from saga_result._core.branches import Forked
from saga_result._core.failures import failure_of
from saga_result._core.frames import ENTER, RESUME, Move
from saga_result._core.lane import Lane
from saga_result._core.outcomes import NOTHING, Failed, Outcome
from saga_result._core.rollback import Rollback
from saga_result._core.runner import Runner
from saga_result._core.scopes import Recover
from saga_result._core.steps import run_steps
from saga_result._model.saga import AnySaga, Branches, Compensate, Invoke
from saga_result._stack.pending import Unwind
from saga_result._stack.stack import lay


async def interpret(move: Move, lane: Lane, runner: Runner) -> Outcome:
    """Run a saga in a lane, and give its outcome. What it pushes is left on the lane's stack."""
    frames = lane.frames
    while True:
        try:
            while True:
                if type(move) is Success or type(move) is Failed:
                    if not frames:
                        return move
                    move = RESUME[type(frames[-1])](lane, frames[-1], move)
                    continue
                node = move.source if type(move) is Compensate else move
                if type(node) is Invoke and lane.run.simple:
                    move = await run_steps(move, lane, runner)  # type: ignore[arg-type]
                elif type(move) is Handover:
                    move = await hand_over(move, lane, runner)
                elif (enter := ENTER.get(type(move))) is not None:
                    move = enter(lane, move)
                elif isinstance(move, BaseException):
                    move = failure_of(lane, move)
                elif isinstance(move, Recover):
                    move = await _recover(move, lane, runner)
                else:
                    move = await _effect(move, lane, runner)
        except BaseException as exception:
            move = exception


async def _effect(move: AnySaga, lane: Lane, runner: Runner) -> Move:
    """A step, a group or an unwind, unless something keeps it from starting."""
    move._use()
    if (stop := cancellation.before_effect(lane)) is not None:
        return stop
    work: Coroutine[Any, Any, Move]
    if isinstance(move, Invoke):
        work = run_steps(move, lane, runner)
    elif isinstance(move, Branches):
        work = Forked(lane, move, interpret).run(runner)
    elif isinstance(move, Unwind):
        work = _unwind_pending(move, lane, runner)
    else:
        raise TypeError(f"a {type(move).__name__} cannot be run: sagas come from steps and combinators, not subclasses")
    is_clean_up = lane.shielded and lane.undoing is None  # An undo is protected already, with its whole rollback.
    return await (runner.protect(work, lane.run) if is_clean_up else work)


async def _recover(move: Recover, lane: Lane, runner: Runner) -> Move:
    """Unwind a `lash`, and go on with its function if all of that succeeded."""
    scope, lash, refusal = move
    outcome: Outcome = refusal
    if lane.stack and not cancellation.is_due(lane):
        outcome = await Rollback(lane, refusal.error, interpret).run(runner) or refusal
    if outcome is not refusal or cancellation.is_due(lane):
        outcome = cancellation.overtake(lane, outcome)
    scopes.close(lane, scope)
    return pure.go_on(lash, refusal.error) if outcome is refusal else outcome


async def _unwind_pending(node: Unwind, lane: Lane, runner: Runner) -> Outcome:
    pending = node.pending
    if pending._elsewhere:
        raise TypeError("only the names of these undos left their process: run unwind(pending) where the saga ran")
    runner.guard(lane.run)
    lane.run.pending_undos += len(pending)
    below, lane.stack = lane.stack, pending._stack
    try:
        return cancellation.overtake(lane, await Rollback(lane, pending._cause, interpret).run(runner) or NOTHING)
    finally:
        lane.stack = lay(below, lane.stack)
