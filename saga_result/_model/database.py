"""What the rules know of `Database` steps: which store they share, and when one is the fence of another."""

from collections.abc import Hashable
from contextvars import ContextVar
from copy import copy
from typing import Any

from saga_result._model.saga import Alt, AnySaga, BindResult, Catch, Intercept, Invoke, Map

# The keyword that makes a call a fence. As an argument it goes wherever the call does: to a worker, or into
# `UndoStack.dumps`. So it is part of those stored formats.
AS_FENCE = "_saga_fence"

# The checker gives every trial the same keys, so it sets this to keep one trial from finding the answers of another.
key_prefix: ContextVar[str] = ContextVar("saga_result.key_prefix", default="")

_ADD_NO_STEP = (Map, Alt, BindResult, Catch, Intercept)


def is_fence_of(undo: AnySaga, action: AnySaga) -> bool:
    """Whether each is one step, and both keep their keys in one table."""
    table = _table_of(action)
    return table is not None and table == _table_of(undo)


def as_fence(undo: AnySaga) -> AnySaga:
    """The same undo, told to run only if its action has landed, and to bar that action if it has not."""
    return _marked(undo, {AS_FENCE: True})


def without_fence(undo: AnySaga) -> AnySaga:
    """The undo of an action that is known to have succeeded. It must run even if the action's key has been pruned."""
    return undo if _table_of(undo) is None else _marked(undo, {})


def _table_of(saga: AnySaga) -> Hashable:
    while isinstance(saga, _ADD_NO_STEP):
        saga = saga.source
    return saga.step.store.table if isinstance(saga, Invoke) and saga.step.store is not None else None


def _marked(undo: AnySaga, mark: dict[str, bool]) -> AnySaga:
    top = copy(undo)
    node: Any = top
    while not isinstance(node, Invoke):
        node.source = copy(node.source)
        node = node.source
    node.kwargs = {name: value for name, value in node.kwargs.items() if name != AS_FENCE} | mark
    return top
