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
    """When `action` succeeds with a value, build `undo(value)` and push it, on top of what `action` itself pushed.

    >>> from saga_result import fail, plain_step, run, succeed
    >>> say = plain_step(print)
    >>> run(with_compensation(succeed("seat 4A"), lambda seat: say("release", seat)).bind(lambda _: fail("declined")))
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
    """Push `undo` as `action` starts, for an action whose reply can be lost.

    The undo must cope with an action that never took effect; `step_info().action_key` tells it what to look for.
    It is dropped if `action` refuses with none of its steps done or in doubt, so that an "already exists" never
    deletes what was there.

    A request can still land after an undo that found nothing, so a step that raised stays in doubt. `fenced=True` is
    your word that the undo also blocks such a late arrival: then running it settles the doubt. A `Database` step
    that undoes another of the same `Database` is such a fence without being told.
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
    """A point of no return: when `action` succeeds, drop the undos that it pushed.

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
    """In an undo, give what set off the unwind: the domain error, or the exception.

    >>> from saga_result import fail, plain_step, run, succeed
    >>> undo = rollback_cause().bind(lambda cause: plain_step(print)("because:", cause))
    >>> run(with_compensation(succeed(1), lambda _: undo).bind(lambda _: fail("declined")))
    because: declined
    <Failure: declined>
    """
    return named(RollbackCause(), "rollback_cause")
