"""Run a saga's undo code before the worst day does: every fault at every step, and the culprit named.

`_search` chooses the trials. Each then passes through three rooms: `_trying` runs it, `_judging` says what went wrong
and whose fault that is, and `_reporting` puts it into words. Imports point back along that way, never forward.
"""

from saga_result.testing._check import CheckOptions, check_saga, check_saga_async
from saga_result.testing._inject import inject
from saga_result.testing._journals import assert_undone
from saga_result.testing._reporting.report import Finding, Report, SagaCheckError
from saga_result.testing._strategies import fault_plans
from saga_result.testing._trying.menu import InjectedError
from saga_result.testing._trying.plans import Fault, FaultPlan
from saga_result.testing._trying.points import fault_point
from saga_result.testing._trying.scenario import Scenario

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
    "fault_point",
    "inject",
]
