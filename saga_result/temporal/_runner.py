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

    A declared failure unwinds. Anything else undoes nothing unless you ask, and a saga that is left stuck is marked for
    an `Operator`.

    Args:
        saga: The saga to run.
        route: Where the steps run that `routes` does not name.
        routes: Where particular steps run. The keys are step functions, such as `Shop.charge`.
        history_limit: The server's limit on a workflow's events, if yours is not the default.
        park: Whether a stuck saga keeps its workflow open, and waits for an operator's decision.
        **options: The `Options` that every runner takes.

    Returns:
        `Success` with the saga's value, or `Failure` with its domain error once the undos have run.

    Raises:
        ActivityError: A step raised or timed out on its last attempt. This is Temporal's own failure.
        ApplicationError: A step could not be sent or is not registered, or `continue_as_new` left steps standing.
        RollbackError: An undo failed.
        DeadlineExceeded: The `deadline` passed.
        RolledBack: An operator rolled the saga back.
        RestartRefused: The workflow was reset or retried, and going on could repeat an effect or an undo.
        HistoryLimitError: Another step would have left no room in the history for the rollback.
        RuntimeError: It was called outside a workflow.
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
