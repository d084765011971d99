"""What every engine's runner has in common."""

from saga_result._core.attempt import Call
from saga_result._local.machine import Machine
from saga_result._model.retry import Retry

STEP_RETRY = Retry(on=Exception, attempts=5)  # About 15 seconds of waiting.
UNDO_RETRY = Retry(on=Exception, attempts=20)  # About 14 minutes: nobody is left to undo an undo.
TIMEOUT = 60.0


class Durable(Machine):
    durable = True


def apply_defaults(call: Call) -> tuple[Retry, float]:
    """Give a step what it gets on an engine when neither it nor the run says otherwise."""
    call.retry = call.retry or (UNDO_RETRY if call.lane.undoing else STEP_RETRY)
    call.timeout = call.timeout or TIMEOUT
    return call.retry, call.timeout


def can_be_stopped(call: Call) -> bool:
    """Whether a deadline or an operator's rollback applies to it. Not to an undo, to clean-up or after a pivot."""
    return not call.lane.shielded and not call.lane.cleaning and call.lane.run.pivot is None


def is_read(call: Call) -> bool:
    """Whether anything sees the step's value. Nothing does if it is a whole undo, so that need not be stored."""
    lane = call.lane
    return (
        lane.undoing is None or bool(lane.frames) or (lane.parent is not None and lane.parent.undoing is lane.undoing)
    )


def undoes_main_lane(call: Call) -> bool:
    """Whether it is of an undo that no branch is running for itself, so that no forward step runs beside it."""
    lane = call.lane
    while lane.undoing is not None and lane.parent is not None:
        lane = lane.parent
    return call.lane.undoing is not None and lane.parent is None
