"""`run_async`."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TypeVar, Unpack

from returns.result import Result
from temporalio import workflow

from saga_result import Options, RestartRefused, Saga
from saga_result._engine import Failed, checks, claim, deliver, execute, step_of
from saga_result.temporal._budget import EVENTS, Budget
from saga_result.temporal._outcomes import as_failure, continued_too_soon
from saga_result.temporal._reopening import Reopening
from saga_result.temporal._routes import Route

T = TypeVar("T")
E = TypeVar("E")
S = TypeVar("S")  # Any step. A mapping is invariant in its keys, so no one type would take every table of routes.

_REMOTE = Route()


async def run_async(
    saga: Saga[T, E],
    /,
    *,
    route: Route = _REMOTE,
    routes: Mapping[S, Route] = MappingProxyType({}),
    history_limit: int = EVENTS,
    park: bool = False,
    **options: Unpack[Options],
) -> Result[T, E]:
    """Run a saga inside a workflow, with each step and undo an activity.

    A declared failure unwinds and gives `Failure`. Anything else undoes nothing unless you ask, and Temporal's own
    failure is raised. `routes` says where particular steps run, and `route` where the rest do. `history_limit` is the
    server's limit on events, if yours is not the default. If the saga is stuck, it is marked for an `Operator`, and
    with `park=True` the workflow waits for a decision before it goes on.
    """
    claim(saga, "only a saga can be run")
    if not workflow.in_workflow():
        raise RuntimeError("temporal.run_async works only in a workflow: use saga_result.run_async anywhere else")
    by_name = {step_of(step).name: each for step, each in routes.items()}
    runner = Reopening(route, by_name, Budget(checks.count("history_limit", history_limit)))
    try:
        await runner.prepare(saga, options, parks=park)
    except RestartRefused as refusal:
        raise as_failure(refusal, runner.original) from None
    outcome = await execute(saga, runner, options)
    if not isinstance(outcome, Failed) or not outcome.is_raised:
        return deliver(outcome)
    if isinstance(outcome.error, workflow.ContinueAsNewError) and runner.was_stuck:
        raise continued_too_soon()
    raise runner.original(outcome.error) or as_failure(outcome.error, runner.original)
