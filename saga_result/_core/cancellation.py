"""When a run stops for a reason outside its steps: a cancellation, an abort or its deadline.

A cancellation belongs to the run, and each lane goes through these states:

    calm ──interrupt()──▶ arrived ──at a safe point──▶ raised
                           │   ▲
                           ▼   │ the undo is pushed, or GRACE runs out
                            owed

arrived  The runner has been cancelled. A running step is interrupted, or waited for: see `patience`.
owed     An action has a bare step. To stop now would cost that step its undo, so the action goes on to its end.
raised   The lane's outcome has become the cancellation. Any further step is clean-up, and nothing interrupts it.
         The lane of an undo starts here.

The safe points are `before_effect`, `before_body` and `overtake`. Between them a value passes freely, so that every
`with_compensation` and `commit` which it completes does its work.

An abort can come in any state, and takes effect at the next safe point, owed or not.
"""

from math import inf

from saga_result._core.host import WARNING
from saga_result._core.lane import Lane
from saga_result._core.outcomes import ABORT, CANCELLATION, DEADLINE, Failed, Outcome
from saga_result._core.run import Run
from saga_result._model.keys import Place
from saga_result._model.step import Step
from saga_result._model.text import printable

GRACE = 30.0  # Seconds that a cancellation or a deadline waits, so that a step does not lose its undo.


def interrupt(run: Run, exception: BaseException) -> None:
    """Note a cancellation or an abort. It is safe to call at any moment, from a signal handler too."""
    run.simple = False
    if not run.host.is_cancellation(exception):
        abort(run, exception)
    elif run.cancellation is None:
        run.cancellation, run.cancelled_at = exception, run.host.clock()
        run.host.cancelled()


def abort(run: Run, exception: BaseException) -> Failed:
    run.simple = False
    if run.abort is None:
        run.abort = Failed(ABORT, exception)
    return run.abort


def expire(run: Run, seconds: float, error: Exception) -> None:
    """After so long, start no new step: unwind, and end in `error`. The state is known between steps."""
    run.simple, run.deadline, run.expiry = False, run.host.clock() + seconds, error


def caught(lane: Lane, exception: BaseException, place: Place | None) -> Failed:
    """Something that is no `Exception` was raised in the lane itself, so it cannot wait for a safe point."""
    interrupt(lane.run, exception)
    return lane.run.abort or _raise(lane, place)


def has_arrived(lane: Lane) -> bool:
    return lane.run.cancellation is not None and not lane.shielded


def is_due(lane: Lane) -> bool:
    """Whether the lane must start nothing more."""
    run = lane.run
    return run.abort is not None or (has_arrived(lane) and not _is_owed(lane, run.cancelled_at))


def patience(lane: Lane, step: Step, timeout: float | None) -> float:
    """How long a cancellation should wait for this step before it interrupts it."""
    action = lane.inside.action
    if has_arrived(lane):
        return inf  # The lane is owed, and `Call` has given the step a timeout.
    has_undo = action is not None and action.needs_value and not step.waits and not lane.shielded
    if not has_undo or not lane.run.policy.compensate_on_cancel or lane.run.host.format_1:
        return 0.0
    return GRACE if timeout is None else inf  # A timeout ends the wait by itself.


def time_left(lane: Lane) -> float:
    """Until the deadline. It does not bind undos or clean-up."""
    run = lane.run
    return inf if run.deadline is None or lane.shielded or lane.cleaning else run.deadline - run.host.clock()


def before_effect(lane: Lane) -> Failed | None:
    """Give the failure that keeps a step or a group from starting, if there is one."""
    run = lane.run
    if is_due(lane):
        return run.abort or _raise(lane, None)
    if run.deadline is not None and time_left(lane) <= 0 and not _is_owed(lane, run.deadline):
        return Failed(DEADLINE, run.expiry)
    return None


def before_body(lane: Lane, outcome: Outcome) -> Outcome:
    """Raise a cancellation at the `yield from` that it interrupted, so that the body's `finally` runs as usual."""
    inside = lane.inside
    # The step may have been the last of a `commit`, which only the body's end can show.
    may_complete = inside.committing and lane.late is not None
    if lane.run.host.format_1:  # There, a value passed through the bodies of any action or commit.
        may_complete = inside.committing or inside.action is not None
    return overtake(lane, outcome) if is_due(lane) and (lane.run.abort or not may_complete) else outcome


def overtake(lane: Lane, outcome: Outcome) -> Outcome:
    """Let a cancellation or an abort take the place of an outcome, owed or not."""
    run = lane.run
    if run.abort is None and not has_arrived(lane):
        return outcome
    stop = run.abort or _raise(lane, None)
    return run.settle((stop, outcome)) if type(outcome) is Failed else stop


def _raise(lane: Lane, place: Place | None) -> Failed:
    run, late = lane.run, lane.late
    lane.shielded, lane.late = True, None
    if late is not None and run.policy.compensate_on_cancel:
        run.log(WARNING, f"{printable(late.name)} succeeded after the cancellation, and has no undo")
    return Failed(CANCELLATION, run.cancellation, place)


def _is_owed(lane: Lane, since: float) -> bool:
    action, host = lane.inside.action, lane.run.host
    while action is not None and not (action.needs_value and action.bare):
        action = action.outer
    return action is not None and not host.format_1 and host.clock() < since + GRACE
