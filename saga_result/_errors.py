"""The exceptions that a run raises of its own. Stored data names this module."""

from collections.abc import Sequence
from typing import NamedTuple

from saga_result._model.text import listing, type_name
from saga_result._stack.pending import UndoStack, by_name_only, undo_names


class UndoFailure(NamedTuple):
    """One undo that failed: the name of its step, and the exception or the domain error."""

    step: str
    error: object


class UndoRefusal(UndoFailure):
    """One that refused. Its error is a value, even if it is an exception."""

    __slots__ = ()


class UndoRefused(Exception):
    """Stands for an undo's `Failure` in a traceback. It has only the error's type, as tracebacks end up in logs."""


class RollbackError(Exception):
    """An undo failed, so the saga is neither done nor undone. `run(unwind(error.pending))` tries again.

    Attributes:
        cause: What set off the unwind: the domain error, or the exception.
        failures: For each undo that failed, the name of its `step` and its `error`.
        pending: All that is still not undone: the undos that failed, and those that they held back.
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
        """Engines and process pools pickle it as a report, so only the names of its undos go along."""
        return RollbackError, (self.cause, self.failures, by_name_only(undo_names(self.pending)))

    def __copy__(self) -> "RollbackError":
        return RollbackError(self.cause, self.failures, self.pending)

    def __deepcopy__(self, memo: object) -> "RollbackError":
        return self.__copy__()

    @property
    def cause(self) -> object:
        return self._cause


def _shown(failure: UndoFailure) -> BaseException:
    if isinstance(failure.error, BaseException) and not isinstance(failure, UndoRefusal):
        return failure.error
    return UndoRefused(f"{failure.step!r} refused with {type_name(failure.error)}")


class DeadlineExceeded(TimeoutError):
    """The run's `deadline` passed between two steps, so the next one was not started and the run was unwound."""


class RolledBack(Exception):
    """An operator has rolled the saga back, and every undo has run."""


class RestartRefused(Exception):
    """An engine ran a workflow again from a point where its saga would repeat an effect, or build on an undone one."""


class OperatorError(Exception):
    """An `Operator` did not do what it was asked, and has changed nothing. The message is one line, and says why."""
