"""The one exception that a run raises of its own."""

from collections.abc import Sequence
from typing import NamedTuple

from saga_result._model.text import listing, type_name
from saga_result._stack import UndoStack


class UndoFailure(NamedTuple):
    """One undo that failed: the name of its step, and the exception or the domain error."""

    step: str
    error: object


class UndoRefused(Exception):
    """Shows an undo's `Failure` in a traceback."""


class RollbackError(Exception):
    """An undo failed, so the saga is neither done nor undone.

    `cause` is what set off the unwind, `failures` has each failed undo's `step` and `error`, and `pending` is all that
    is still not undone. `run(unwind(error.pending))` tries again, under the same keys.
    """

    def __init__(self, cause: object, failures: Sequence[UndoFailure], pending: UndoStack) -> None:
        failed = listing(f"{failure.step} ({type_name(failure.error)})" for failure in failures)
        Exception.__init__(self, f"the rollback after {type_name(cause)} is incomplete; undos that failed: {failed}")
        self._cause = cause
        self.failures = tuple(failures)
        self.pending = pending
        if failures:
            self.__cause__ = BaseExceptionGroup("the undos that failed", [_shown(failure) for failure in failures])

    def __reduce__(self) -> tuple[object, ...]:
        return RollbackError, (self.cause, self.failures, self.pending)

    @property
    def cause(self) -> object:
        return self._cause


def _shown(failure: UndoFailure) -> BaseException:
    if isinstance(failure.error, BaseException):
        return failure.error
    try:
        error = repr(failure.error)
    except Exception:  # As a detached ORM object's can. It must not cost the caller the pending undos.
        error = f"<{type_name(failure.error)}>"
    return UndoRefused(f"{failure.step!r} returned Failure({error})")
