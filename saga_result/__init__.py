"""Typed sagas: operations that span several services, and are undone when one of them says no."""

from saga_result._core.observer import Observer, RunEnd, RunStart
from saga_result._core.options import Options
from saga_result._errors import DeadlineExceeded, OperatorError, RestartRefused, RollbackError, RolledBack
from saga_result._journal.journal import Journal
from saga_result._local import run, run_async
from saga_result._local.draining import drain
from saga_result._local.scope import SagaScope
from saga_result._model.compensation import commit, rollback_cause, with_compensation, with_precompensation
from saga_result._model.decorators import plain_step, saga, step
from saga_result._model.events import Event, State
from saga_result._model.graph import Graph, Node
from saga_result._model.keys import StepInfo, step_info
from saga_result._model.parallel import parallel
from saga_result._model.pivot import pivot
from saga_result._model.retry import Retry
from saga_result._model.saga import Saga, Steps, fail, from_result, succeed
from saga_result._stack.pending import UndoStack, unwind

__all__ = [
    "DeadlineExceeded",
    "Event",
    "Graph",
    "Journal",
    "Node",
    "Observer",
    "OperatorError",
    "Options",
    "RestartRefused",
    "Retry",
    "RollbackError",
    "RolledBack",
    "RunEnd",
    "RunStart",
    "Saga",
    "SagaScope",
    "State",
    "StepInfo",
    "Steps",
    "UndoStack",
    "commit",
    "drain",
    "fail",
    "from_result",
    "parallel",
    "pivot",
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
