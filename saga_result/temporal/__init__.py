"""Run a saga in a Temporal workflow, with each step and undo an activity. It needs the extra `temporal`."""

from saga_result._engine import Moment, StuckSaga, StuckStep
from saga_result.temporal._budget import HistoryLimitError
from saga_result.temporal._operator import Operator
from saga_result.temporal._outcomes import result_of, unwrap_or_fail
from saga_result.temporal._plugin import SagaPlugin
from saga_result.temporal._routes import Route
from saga_result.temporal._runner import run_async
from saga_result.temporal._steps import activity_step, sleep, wait_until, workflow_step
from saga_result.temporal._stub import stub

__all__ = [
    "HistoryLimitError",
    "Moment",
    "Operator",
    "Route",
    "SagaPlugin",
    "StuckSaga",
    "StuckStep",
    "activity_step",
    "result_of",
    "run_async",
    "sleep",
    "stub",
    "unwrap_or_fail",
    "wait_until",
    "workflow_step",
]
