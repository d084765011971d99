"""The moves that call no step: entering a node, which may push a frame, and handing an outcome to the newest frame."""

from collections.abc import Callable
from typing import Any

from returns.result import Success

from saga_result._core import block, bodies, pure, scopes
from saga_result._core.lane import Lane
from saga_result._core.outcomes import Outcome, authored_refusal
from saga_result._core.surroundings import Scope
from saga_result._model import saga as nodes

Move = nodes.AnySaga | Outcome | scopes.Recover | block.Handover | BaseException


def _succeed(lane: Lane, node: nodes.Succeed) -> Outcome:
    node._unused = 0
    return Success(node.value)


def _fail(lane: Lane, node: nodes.Fail) -> Outcome:
    node._unused = 0
    return authored_refusal(node.error)


def _rollback_cause(lane: Lane, node: nodes.RollbackCause) -> Outcome:
    node._unused = 0
    if lane.undoing is None:
        raise TypeError("rollback_cause() has an answer only inside an undo: elsewhere, use .lash to see a failure")
    return Success(lane.undoing.cause)


ENTER: dict[type, Callable[[Lane, Any], Move]] = {
    nodes.Succeed: _succeed,
    nodes.Fail: _fail,
    nodes.RollbackCause: _rollback_cause,
    nodes.Body: bodies.enter,
    block.Block: block.enter,
    **dict.fromkeys(pure.NODES, pure.enter),
    **dict.fromkeys(scopes.NODES, scopes.enter),
}

RESUME: dict[type, Callable[[Lane, Any, Outcome], Move]] = {
    bodies.Running: bodies.resume,
    block.Open: block.resume,
    Scope: scopes.resume,
    nodes.Bind: pure.resume_bind,
    nodes.BindResult: pure.resume_bind_result,
    nodes.Map: pure.resume_map,
    nodes.Alt: pure.resume_alt,
}
