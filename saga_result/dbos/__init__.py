"""Run a saga in a DBOS workflow, with each attempt of a step or undo a checkpoint. It needs the extra `dbos`."""

from saga_result._engine import Moment, StuckSaga, StuckStep
from saga_result.dbos._operator import Operator
from saga_result.dbos._runner import run, run_async
from saga_result.dbos._waits import recv, sleep

__all__ = ["Moment", "Operator", "StuckSaga", "StuckStep", "recv", "run", "run_async", "sleep"]
