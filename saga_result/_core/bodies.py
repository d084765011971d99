"""Raising a failure inside a `@saga` body.

1. An exception is raised as itself, and the body may handle it.
2. Anything else is raised so that `with` and `finally` run, and resumes when the body exits, however it exits.
3. An `except` takes a group of exceptions only if it would take each one.
4. A clean-up step's refusal does not replace an exception that was on its way out.
"""

from collections.abc import Generator
from typing import Any

from saga_result._core.faults import ABORT, EXCEPTION, REFUSAL, Fault, Refused
from saga_result._core.fiber import Fiber
from saga_result._core.inflight import interrupted_exception
from saga_result._core.scopes import Frame

_MOST_THROWS = 100  # Enough for any nest of `finally` blocks, and an end to a body that swallows aborts in a loop.


class Failing(Frame):
    """Sits under a body that a fault has been raised in, and decides what comes out of it."""

    __slots__ = ("groups", "held", "latest", "throws")

    def __init__(self) -> None:
        self.held: Fault | None = None  # What the body cannot swallow.
        self.latest: Fault | None = None  # The last exception raised in it.
        self.groups: dict[int, tuple[BaseException, Fault]] = {}  # Groups of exceptions, by what stood for each.
        self.throws = 0

    def throw(self, body: Generator[Any, Any, Any], fault: Fault, fiber: Fiber) -> Any:
        """Give the saga that the body yields next, or raise what it ends with."""
        if fault.kind is EXCEPTION:
            self.latest = fault
            if len(fault.exceptions) == 1:
                return body.throw(fault.error)
            exception = _stand_in(fault)
            self.groups[id(exception)] = (exception, fault)
            return body.throw(exception)

        self._hold(fault, fiber)
        if fault.kind is not REFUSAL:
            self.throws += fault.kind is ABORT
            if self.throws > _MOST_THROWS:
                raise fault.error
            return body.throw(fault.error)

        signal = Refused()
        signal.fault = fault
        try:
            return body.throw(signal)
        finally:
            if signal.__context__ is not None and (replaced := interrupted_exception(signal)) is not None:
                self._hold(self._original(fiber.fault(replaced)), fiber)
            del signal  # Its traceback holds this frame, so this would be a cycle that holds the whole run.

    def leave(self, fiber: Fiber, outcome: Any) -> Any:
        if type(outcome) is Fault and outcome.kind is not REFUSAL:  # A refusal was held when it was thrown.
            self._hold(self._original(outcome), fiber)
        return self.held or outcome

    def _hold(self, fault: Fault, fiber: Fiber) -> None:
        self.held = fault if self.held is None or self.held is fault else fiber.run.settle((self.held, fault))

    def _original(self, fault: Fault) -> Fault:
        """The fault that was raised in the body, if this is only its exception coming out again."""
        error = fault.error
        if type(error) is RuntimeError and isinstance(error.__cause__, StopIteration):
            error = error.__cause__  # What Python makes of a StopIteration that passes through a generator.
        if id(error) in self.groups:
            return self.groups[id(error)][1]
        return self.latest if self.latest and self.latest.error is error else fault


def _stand_in(fault: Fault) -> BaseException:
    """An exception that an `except` matches only if it matches every exception of the fault."""
    error: BaseException = fault.error
    for exception in fault.exceptions:
        if fault.all_match((type(exception),)):
            return exception
    shared = [kind for kind in type(error).__mro__ if issubclass(kind, Exception) and fault.all_match((kind,))]
    stand_in: BaseException = Exception("several branches raised")
    if shared[0] is not Exception:
        # Made without the class's own constructor, whose arguments are unknown.
        native = next(kind for kind in shared if kind.__module__ == "builtins" and kind is not ExceptionGroup)
        stand_in = stand_in if issubclass(shared[0], ExceptionGroup) else native.__new__(shared[0], *stand_in.args)
    object.__setattr__(stand_in, "__cause__", error)
    return stand_in
