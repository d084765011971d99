"""`pivot`: the point of no return of a whole run."""

from typing import TypeVar

from saga_result._model.misuse import not_a_saga
from saga_result._model.saga import Pivot, Saga

T = TypeVar("T")
E = TypeVar("E")


def pivot(action: Saga[T, E]) -> Saga[T, E]:
    """Mark the point of no return: when `action` succeeds, drop every undo that the run has pushed.

    An exception after it ends the run as "unfinished", which an engine lists as stuck. No deadline applies after it,
    and no operator can roll the run back.

    Args:
        action: The saga that cannot be taken back.

    Returns:
        A saga that ends as `action` does. Running it in a branch or in an undo is a `TypeError`.

    Raises:
        TypeError: `action` is not a saga.

    Examples:
        >>> from saga_result import fail, plain_step, run, succeed
        >>> from saga_result import with_compensation
        >>> paid = with_compensation(succeed("refund"), plain_step(print))
        >>> run(paid.bind(lambda _: pivot(succeed("shipped"))).bind(lambda _: fail("no email")))
        <Failure: no email>
    """
    if not isinstance(action, Saga):
        raise not_a_saga("pivot's action must be a saga", action)
    node = Pivot()
    node.source = action
    return node
