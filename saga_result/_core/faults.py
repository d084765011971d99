"""Failures, and the rule for which one wins.

The lowest `Kind` wins, and among equals the first declared. An exception that loses is still remembered, because it
forbids the unwind until the saga's author has spoken for it.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from saga_result._core.options import Policy


class Kind(IntEnum):
    ABORT = 0  # SystemExit, GeneratorExit, an engine's eviction: no step runs after it.
    ROLLBACK = 1
    CANCEL = 2
    EXCEPTION = 3
    REFUSAL = 4  # A domain failure.


ABORT, ROLLBACK, CANCEL, EXCEPTION, REFUSAL = Kind


class Fault:
    """How a saga failed. Any other outcome is the saga's value."""

    __slots__ = ("error", "exceptions", "kind", "step")

    def __init__(self, kind: Kind, error: Any, step: str | None = None) -> None:
        self.kind = kind
        self.error = error
        self.step = step  # None when it came from pure code.
        self.exceptions: tuple[Exception, ...] = (error,) if kind is EXCEPTION else ()  # One of each class.

    def all_match(self, kinds: tuple[type[Exception], ...]) -> bool:
        return all(isinstance(exception, kinds) for exception in self.exceptions)

    def unwinds(self, policy: Policy) -> bool:
        """Whether a run that ends in this fault runs its undos."""
        if self.kind is REFUSAL:
            return True
        allowed = self.kind is EXCEPTION or (self.kind is CANCEL and policy.compensate_on_cancel)
        return allowed and self.all_match(policy.compensate_on)


class Refused(BaseException):
    """A domain failure on its way through a body. It is not an `Exception`, because only `lash` may handle it."""

    fault: Fault


def rank(faults: Sequence[Fault]) -> tuple[Fault, list[Fault]]:
    """Give the winner, and the losers that are worth a word: a cancellation reaches every branch, and is one event."""
    first = min(faults, key=lambda fault: fault.kind)
    winner = Fault(first.kind, first.error, first.step)
    by_class: dict[type, Exception] = {}
    for fault in faults:
        for exception in fault.exceptions:
            by_class.setdefault(type(exception), exception)
    winner.exceptions = tuple(by_class.values())
    echoes = (ABORT, CANCEL) if first.kind in (ABORT, CANCEL) else ()
    return winner, [fault for fault in faults if fault.error is not first.error and fault.kind not in echoes]
