"""`fault_point`: a place inside a step where the checker also crashes."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(slots=True)
class Points:
    """The fault points of one delivery."""

    fatal: int = 0  # The number of the one that raises, counting from 1.
    exception: BaseException | None = None
    passed: int = 0


current: ContextVar[Points | None] = ContextVar("saga_result.testing.points", default=None)


def fault_point() -> None:
    """Mark a place, in a step or in a fake that a step calls, where `check_saga` also crashes.

    Put one between two writes, or before the effect of a fake service. Outside a check it does nothing.

    Raises:
        InjectedError: In the trials that crash here. Some raise a class that the saga handles in its place.

    Examples:
        >>> from saga_result import plain_step
        >>> from saga_result.testing import SagaCheckError, Scenario, check_saga
        >>> def setup():
        ...     orders, lines = set(), set()
        ...
        ...     def save(order):
        ...         if order not in orders:
        ...             orders.add(order)
        ...             fault_point()
        ...             lines.add(order)
        ...
        ...     return Scenario(plain_step(save, name="save")(7), snapshot=lambda: (orders, lines))
        >>> try:
        ...     check_saga(setup)
        ... except SagaCheckError as error:
        ...     error.findings[0].problem
        'is not atomic: a crash at its fault point 1 leaves it half done'
    """
    points = current.get()
    if points is not None:
        points.passed += 1
        if points.passed == points.fatal and points.exception is not None:
            raise points.exception
