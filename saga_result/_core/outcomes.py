"""How a saga ends, and which failure wins when there are several."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple, final

from returns.result import Success

from saga_result._core.options import Policy
from saga_result._model.dropped import ForgottenYield
from saga_result._model.keys import Place


class Kind(IntEnum):
    """The lowest wins, and among equals the first declared."""

    ABORT = 0
    ROLLBACK = 1  # An undo failed.
    CANCELLATION = 2
    EXCEPTION = 3
    DEADLINE = 4
    REFUSAL = 5


ABORT, ROLLBACK, CANCELLATION, EXCEPTION, DEADLINE, REFUSAL = Kind


@final
class Failed(NamedTuple):
    kind: Kind
    error: Any  # The domain error of a refusal, and otherwise the exception.
    place: Place | None = None  # The step that it came from.
    exceptions: tuple[Exception, ...] = ()  # One of each class. Even those that lost forbid the unwind.
    in_doubt: bool = False  # Whether one of those exceptions left a step in doubt.
    authored: bool = False  # Whether it is a refusal that the saga's author made, with `fail` or `catch`.

    @property
    def is_raised(self) -> bool:
        """Whether the caller gets it as an exception, and not as a `Failure`."""
        return self.kind is not REFUSAL

    @property
    def can_be_caught(self) -> bool:
        """Whether `catch` and `except` may take it. Past a forgotten step, nothing that the saga does is right."""
        return self.kind is EXCEPTION and not any(isinstance(each, ForgottenYield) for each in self.exceptions)

    def all_match(self, kinds: tuple[type[Exception], ...]) -> bool:
        return all(isinstance(exception, kinds) for exception in self.exceptions)

    def unwinds(self, policy: Policy) -> bool:
        """Whether a run that ends in this failure runs its undos."""
        if self.kind <= ROLLBACK or (self.kind is CANCELLATION and not policy.compensate_on_cancel):
            return False
        return not self.exceptions or self.all_match(policy.compensate_on)


Outcome = Success[Any] | Failed

NOTHING: Success[Any] = Success(None)


def authored_refusal(error: object, place: Place | None = None) -> Failed:
    return Failed(REFUSAL, error, place, authored=True)


def winner_of(failures: Sequence[Failed]) -> Failed:
    first = min(failures, key=lambda failed: failed.kind)
    by_class: dict[type, Exception] = {}
    for failed in failures:
        for exception in failed.exceptions:
            by_class.setdefault(type(exception), exception)
    return first._replace(exceptions=tuple(by_class.values()), in_doubt=any(each.in_doubt for each in failures))


def losers_to(winner: Failed, failures: Sequence[Failed]) -> list[Failed]:
    """Those worth a word. A cancellation or a deadline reaches every branch, and is one event."""
    echoes = {ABORT: (ABORT, CANCELLATION), CANCELLATION: (CANCELLATION,), DEADLINE: (DEADLINE,)}.get(winner.kind, ())
    return [failed for failed in failures if failed.error is not winner.error and failed.kind not in echoes]
