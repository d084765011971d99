"""Run a saga's undo code before the worst day does: every fault at every step, and the culprit named."""

from saga_result.testing._check import CheckOptions, check_saga, check_saga_async
from saga_result.testing._inject import inject
from saga_result.testing._journals import assert_undone
from saga_result.testing._menu import InjectedError
from saga_result.testing._plans import Fault, FaultPlan
from saga_result.testing._report import Finding, Report, SagaCheckError
from saga_result.testing._scenario import Scenario
from saga_result.testing._strategies import fault_plans

__all__ = [
    "CheckOptions",
    "Fault",
    "FaultPlan",
    "Finding",
    "InjectedError",
    "Report",
    "SagaCheckError",
    "Scenario",
    "assert_undone",
    "check_saga",
    "check_saga_async",
    "fault_plans",
    "inject",
]
