"""Turning whatever was raised in a lane into its outcome."""

from saga_result._core import cancellation
from saga_result._core.lane import Lane
from saga_result._core.outcomes import EXCEPTION, ROLLBACK, Failed
from saga_result._errors import RollbackError
from saga_result._model.keys import Place
from saga_result._stack.stack import lay


def failure_of(lane: Lane, exception: BaseException, place: Place | None = None, *, in_doubt: bool = False) -> Failed:
    if not isinstance(exception, Exception):
        return cancellation.caught(lane, exception, place)
    if (tracer := lane.run.host.tracer) is not None:
        tracer.raised(exception)
    if not isinstance(exception, RollbackError):
        return Failed(EXCEPTION, exception, place, (exception,), in_doubt)
    rollbacks = lane.run.books.rollbacks
    if lane.undoing is None and exception not in rollbacks:
        # It comes from a run inside a step. What that run left standing was built on this one's steps.
        lane.stack = lay(lane.stack, exception.pending._stack)
        rollbacks.append(exception)
    return Failed(ROLLBACK, exception, place)
