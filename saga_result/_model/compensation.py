"""The combinators that push and drop undos."""

from collections.abc import Callable
from typing import Never, TypeVar

from saga_result._model.database import as_fence, is_fence_of
from saga_result._model.dropped import MustRun, moments
from saga_result._model.misuse import claim, described, not_a_saga
from saga_result._model.saga import Commit, Compensate, Precompensate, RollbackCause, Saga, first_of, named

T = TypeVar("T")
E = TypeVar("E")


def with_compensation(action: Saga[T, E], undo: Callable[[T], Saga[object, object]]) -> Saga[T, E]:
    """Give an action an undo, which is pushed when the action succeeds.

    Args:
        action: The saga to run. The undo goes on top of those that it pushes itself.
        undo: Takes the action's value, and gives the saga that reverses it. It is called as soon as the action
            succeeds, and that saga runs only in an unwind.

    Returns:
        A saga that ends as `action` does.

    Raises:
        TypeError: `action` is not a saga, or `undo` is not a function.

    Examples:
        >>> from saga_result import fail, plain_step, run, succeed
        >>> say = plain_step(print)
        >>> held = with_compensation(succeed("seat 4A"), lambda seat: say("release", seat))
        >>> run(held.bind(lambda _: fail("declined")))
        release seat 4A
        <Failure: declined>
    """
    if not isinstance(action, Saga):
        raise not_a_saga("with_compensation's action must be a saga", action)
    if not callable(undo):
        action._use()
        raise TypeError(
            f"with_compensation's undo must be a function from the action's value to a saga, got {described(undo)}: "
            "pass the step uncalled, or write `lambda value: undo(...)`"
        )
    node = Compensate()
    node.source = action
    node.then = undo
    return node


def with_precompensation(action: Saga[T, E], undo: Saga[object, object], *, fenced: bool = False) -> Saga[T, E]:
    """Give an action an undo that is pushed as it starts, because its reply can be lost.

    The undo is dropped if the action refuses with none of its steps done or in doubt. So an "already exists" never
    deletes what was there.

    A request can still land after an undo that found nothing, so a step that raised stays in doubt unless the undo is a
    fence. A `Database` step that undoes another of the same `Database` is a fence without being told.

    Args:
        action: The saga to run.
        undo: The saga that reverses it. It must cope with an action that never took effect. `step_info().action_key`
            tells it what to look for.
        fenced: Your word that the undo also blocks a late arrival of the action. Then running it settles the doubt.

    Returns:
        A saga that ends as `action` does.

    Raises:
        TypeError: `action` or `undo` is not a saga.
    """
    if not isinstance(action, Saga) or not isinstance(undo, Saga):
        claim(action, "with_precompensation's action must be a saga")
        claim(undo, "with_precompensation's undo must be a saga")
    undo._use()
    if isinstance(first := first_of(action), MustRun) and first._unused:
        first._unused = next(moments)  # The undo was built after it, and the two are one thing to drop.
    if is_fence_of(undo, action):
        undo, fenced = as_fence(undo), True
    node = Precompensate()
    node.source, node.undo, node.fenced = action, undo, fenced
    return node


def commit(action: Saga[T, E]) -> Saga[T, E]:
    """Keep one part of a saga: when `action` succeeds, drop the undos that it pushed.

    Earlier undos stay on the stack. To drop those too, use `pivot`.

    Args:
        action: The part that is to outlast a later failure.

    Returns:
        A saga that ends as `action` does.

    Raises:
        TypeError: `action` is not a saga.

    Examples:
        >>> from saga_result import fail, plain_step, run, succeed
        >>> run(commit(with_compensation(succeed("paid"), plain_step(print))).bind(lambda _: fail("no email")))
        <Failure: no email>
    """
    if not isinstance(action, Saga):
        raise not_a_saga("commit's action must be a saga", action)
    node = Commit()
    node.source = action
    return node


def rollback_cause() -> Saga[object, Never]:
    """Ask, in an undo, what set off the unwind.

    Returns:
        A saga that gives the domain error or the exception. Running it outside an undo is a `TypeError`.

    Examples:
        >>> from saga_result import fail, plain_step, run, succeed
        >>> undo = rollback_cause().bind(lambda cause: plain_step(print)("because:", cause))
        >>> run(with_compensation(succeed(1), lambda _: undo).bind(lambda _: fail("declined")))
        because: declined
        <Failure: declined>
    """
    return named(RollbackCause(), "rollback_cause")
