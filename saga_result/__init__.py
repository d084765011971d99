"""Typed sagas: operations that span several services, and are undone when one of them says no."""

from saga_result._compensation import commit, rollback_cause, with_compensation, with_precompensation
from saga_result._decorators import plain_step, saga, step
from saga_result._errors import RollbackError
from saga_result._events import Event, State
from saga_result._graph import Graph, Node
from saga_result._info import StepInfo, step_info
from saga_result._journal import Journal
from saga_result._local import run, run_async
from saga_result._options import Options
from saga_result._parallel import parallel
from saga_result._retry import Retry
from saga_result._saga import Saga, Steps, fail, from_result, succeed
from saga_result._stack import UndoStack, unwind

__all__ = [
    "Event",
    "Graph",
    "Journal",
    "Node",
    "Options",
    "Retry",
    "RollbackError",
    "Saga",
    "State",
    "StepInfo",
    "Steps",
    "UndoStack",
    "commit",
    "fail",
    "from_result",
    "parallel",
    "plain_step",
    "rollback_cause",
    "run",
    "run_async",
    "saga",
    "step",
    "step_info",
    "succeed",
    "unwind",
    "with_compensation",
    "with_precompensation",
]
