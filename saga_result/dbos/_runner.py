"""`run` and `run_async`."""

from contextlib import closing
from typing import TypeVar, Unpack

from dbos import DBOS
from returns.result import Result

from saga_result import Options, Saga
from saga_result._engine import (
    OnThisThread,
    Outcome,
    claim,
    deliver_picklable,
    drive,
    header_for,
    refuse_cancel_option,
    running_loop,
)
from saga_result.dbos._checkpoints import Checkpoints
from saga_result.dbos._database import status_of
from saga_result.dbos._slots import Slots
from saga_result.dbos._start import start_of

T = TypeVar("T")
E = TypeVar("E")


def run(saga: Saga[T, E], /, *, park: bool = False, **options: Unpack[Options]) -> Result[T, E]:
    """Run a saga inside a `def` function under `@DBOS.workflow()`. Steps need no registration.

    The workflow may return the `Result`. Whoever holds its handle gets that, or the exception.

    Args:
        saga: What to run.
        park: Whether a stuck saga waits in its workflow for an `Operator`'s decision. Otherwise it raises, and a
            decision reopens the workflow.
        **options: As for `saga_result.run`, except `compensate_on_cancel`.

    Returns:
        `Success` with the saga's value, or `Failure` with its domain error once every undo has run.

    Raises:
        RollbackError: An undo failed, or was held back.
        RolledBack: An operator rolled the saga back.
        DeadlineExceeded: The `deadline` passed, and the saga was unwound.
        RestartRefused: The workflow was rewound or forked, and the saga cannot safely run again. No step ran.
        RuntimeError: It was called outside a workflow, inside a step, or in an `async def` workflow.
        ValueError: `compensate_on_cancel=True` was given. DBOS runs no step in a cancelled workflow.
        Exception: Whatever a body raised, or a step on its last attempt. By default nothing is undone.
    """
    if running_loop() is not None:
        claim(saga, "only a saga can be run")
        raise RuntimeError("dbos.run would block the event loop: in an async workflow, await dbos.run_async(saga)")
    with closing(OnThisThread()) as blocking:
        return deliver_picklable(drive(_execute(saga, park, options, blocking)))


async def run_async(saga: Saga[T, E], /, *, park: bool = False, **options: Unpack[Options]) -> Result[T, E]:
    """Run a saga inside an `async def` function under `@DBOS.workflow()`. In all else it is like `run`.

    Args:
        saga: What to run.
        park: Whether a stuck saga waits in its workflow for an `Operator`'s decision.
        **options: As for `saga_result.run`, except `compensate_on_cancel`.

    Returns:
        `Success` with the saga's value, or `Failure` with its domain error once every undo has run.

    Raises:
        asyncio.CancelledError: Its task was cancelled, which undoes nothing. If the workflow then ends, the saga is
            listed as stuck.
        Exception: All that `run` raises.
    """
    return deliver_picklable(await _execute(saga, park, options, None))


async def _execute(saga: Saga[object, object], park: bool, options: Options, blocking: OnThisThread | None) -> Outcome:
    claim(saga, "only a saga can be run")
    refuse_cancel_option(options, "DBOS", "use dbos.Operator(client).roll_back(id)")
    workflow_id = DBOS.workflow_id
    if workflow_id is None or DBOS.step_id is not None:
        where = "outside a workflow" if workflow_id is None else "inside a step"
        raise RuntimeError(
            f"a saga run {where} would not be checkpointed: call this from a function under @DBOS.workflow(), "
            "or use saga_result.run to run it in memory"
        )
    position = DBOS.reserve_step().step_id
    if (status := await status_of(workflow_id)) is None:
        raise RuntimeError(f"the workflow {workflow_id!r} has been deleted from the system database")
    start = await start_of(status, position)
    with closing(Slots(blocking)) as slots:
        runner = Checkpoints(start, header_for(start.run_id, saga, options), slots, parks=park)
        return await runner.execute(saga, options)
