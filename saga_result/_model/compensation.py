"""The combinators that push and drop undos."""

from collections.abc import Callable
from typing import Any, Never, TypeVar

from saga_result._model.saga import (
    AnySaga,
    Chain,
    Commit,
    Compensate,
    Inspect,
    Precompensate,
    Saga,
    claim,
    described,
    leaf,
    not_a_saga,
    succeed,
)

T = TypeVar("T")
E = TypeVar("E")


def with_compensation(action: Saga[T, E], undo: Callable[[T], Saga[object, object]]) -> Saga[T, E]:
    """When `action` succeeds with a value, build `undo(value)` and push it, on top of what `action` itself pushed.

    >>> from saga_result import fail, plain_step, run
    >>> say = plain_step(print)
    >>> run(with_compensation(succeed("seat 4A"), lambda seat: say("release", seat)).bind(lambda _: fail("declined")))
    release seat 4A
    <Failure: declined>
    """
    if not isinstance(action, Saga):
        raise not_a_saga("with_compensation's action must be a saga", action)
    action._used = True
    if not callable(undo):
        raise TypeError(
            f"with_compensation's undo must be a function from the action's value to a saga, got {described(undo)}: "
            "pass the step uncalled, or write `lambda value: undo(...)`"
        )
    node = Compensate()
    node._used = False
    node.source = action
    node.then = undo
    return node


def with_precompensation(action: Saga[T, E], undo: Saga[object, object]) -> Saga[T, E]:
    """Push `undo` as `action` starts, for an action whose reply can be lost.

    The undo must cope with an action that never took effect; `step_info().action_key` tells it what to look for.
    It is dropped if `action` refuses with none of its steps done or in doubt, so that an "already exists" never
    deletes what was there.
    """
    claim(action, "with_precompensation's action must be a saga")
    claim(undo, "with_precompensation's undo must be a saga")
    return _scope(Precompensate, action, undo)


def commit(action: Saga[T, E]) -> Saga[T, E]:
    """A point of no return: when `action` succeeds, drop the undos that it pushed.

    >>> from saga_result import fail, plain_step, run
    >>> run(commit(with_compensation(succeed("paid"), plain_step(print))).bind(lambda _: fail("no email")))
    <Failure: no email>
    """
    claim(action, "commit's action must be a saga")
    return _scope(Commit, action, None)


def rollback_cause() -> Saga[object, Never]:
    """In an undo, give what set off the unwind: the domain error, or the exception.

    >>> from saga_result import fail, plain_step, run
    >>> undo = rollback_cause().bind(lambda cause: plain_step(print)("because:", cause))
    >>> run(with_compensation(succeed(1), lambda _: undo).bind(lambda _: fail("declined")))
    because: declined
    <Failure: declined>
    """
    return leaf(Inspect(), "rollback_cause", _cause)


def _cause(fiber: Any) -> AnySaga:
    if fiber.undoing is None:
        raise TypeError("rollback_cause() has an answer only inside an undo: elsewhere, use .lash to see a failure")
    return succeed(fiber.undoing.cause)


def _scope(kind: type[Chain], action: AnySaga, undo: AnySaga | None) -> AnySaga:
    node = kind()
    node._used = False
    node.source = action
    node.then = undo
    return node
