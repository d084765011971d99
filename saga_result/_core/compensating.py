"""Building an action's undo, and pushing it."""

from collections.abc import Callable
from typing import Any

from returns.result import Success

from saga_result._core.failures import failure_of
from saga_result._core.lane import Lane
from saga_result._core.outcomes import Failed, Outcome
from saga_result._model.decorators import BUILDERS
from saga_result._model.keys import Place
from saga_result._model.misuse import not_a_saga
from saga_result._model.saga import AnySaga, Compensate, Saga, Succeed, name_of, named
from saga_result._stack.stack import push
from saga_result._stack.undo import Undo, as_built


def compensate(lane: Lane, node: Compensate, outcome: Success[Any], action: Place | str) -> Outcome:
    """The action has succeeded: push its undo."""
    make, value = node.then, outcome.unwrap()
    # Calling a step or a body only notes its arguments, so that can wait for the unwind. Any other function is called
    # at once, because it may read variables that the body goes on to change.
    if getattr(make, "__globals__", None) is not BUILDERS:
        try:
            saga = make(value)
        except BaseException as exception:
            # The function may have had an effect, so this run does not call it again. A later one may.
            failed = failure_of(lane, exception)
            _push_blocked(lane, _stand_in(node, value).bind(make), action, failed)
            return failed
        if not isinstance(saga, Saga):
            error = not_a_saga(f"the undo of {name_of(node)!r} must return a saga", saga)
            return push_missing(lane, node, action, failure_of(lane, error))
        saga._use()
        make, value = as_built, saga
    lane.stack = push(lane.stack, new_undo(lane, make, value, action))
    return outcome


def new_undo(lane: Lane, make: Callable[[Any], AnySaga], value: object, action: Place | str) -> Undo:
    undo = Undo()
    undo.make, undo.value, undo.action = make, value, action
    undo.keys = lane.keys
    undo.position = lane.pushes = lane.pushes + 1
    lane.late = None
    return undo


def push_missing(lane: Lane, node: AnySaga, action: Place | str, failed: Failed) -> Failed:
    """A step has landed, and its undo can never be built. It is in doubt, and the earlier undos must wait for it."""
    lane.run.books.missing.add(_push_blocked(lane, _stand_in(node, None), action, failed))
    if (step := lane.last if isinstance(action, str) else action) is not None:
        lane.doubt(step)
    return failed


def _push_blocked(lane: Lane, saga: AnySaga, action: Place | str, failed: Failed) -> Undo:
    undo = new_undo(lane, as_built, saga, action)
    lane.run.books.blocked[undo] = failed._replace(place=None)
    lane.stack = push(lane.stack, undo)
    return undo


def _stand_in(node: AnySaga, value: object) -> AnySaga:
    saga = named(Succeed(), f"the undo of {name_of(node)}")
    saga.value, saga._unused = value, 0
    return saga
