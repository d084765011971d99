"""The runner inside a workflow."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing
from contextvars import Context
from functools import partial
from typing import TypeVar, Unpack

from dbos import DBOS, StepOptions, StepReservation, WorkflowStatus
from dbos import error as errors
from returns.result import Result

from saga_result import Options, Saga
from saga_result._engine import (
    DONE,
    Call,
    OnLoop,
    OnThisThread,
    Outcome,
    Reply,
    Rounds,
    Turn,
    aborted,
    claim,
    deliver_picklable,
    drive,
    refuse_cancel_option,
    run_id_from,
    running_loop,
)

T = TypeVar("T")
E = TypeVar("E")


def run(saga: Saga[T, E], /, **options: Unpack[Options]) -> Result[T, E]:
    """Run a saga inside a `def` function under `@DBOS.workflow()`. Steps need no registration.

    The workflow may return the `Result`: whoever holds its handle gets that, or the `RollbackError`.
    """
    if running_loop() is not None:
        claim(saga, "only a saga can be run")
        raise RuntimeError("dbos.run would block the event loop: in an async workflow, await dbos.run_async(saga)")
    with closing(OnThisThread()) as blocking:
        return deliver_picklable(drive(_execute(saga, options, blocking)))


async def run_async(saga: Saga[T, E], /, **options: Unpack[Options]) -> Result[T, E]:
    """`run`, inside an `async def` workflow. Cancelling its task undoes nothing, and the workflow can resume."""
    return deliver_picklable(await _execute(saga, options, None))


async def _execute(saga: Saga[object, object], options: Options, blocking: OnThisThread | None) -> Outcome:
    claim(saga, "only a saga can be run")
    refuse_cancel_option(options, "DBOS", "have a step check for a stop request and return a Failure")
    workflow_id = DBOS.workflow_id
    if workflow_id is None or DBOS.step_id is not None:
        where = "outside a workflow" if workflow_id is None else "inside a step"
        raise RuntimeError(
            f"a saga run {where} would not be checkpointed: call this from a function under @DBOS.workflow(), "
            "or use saga_result.run to run it in memory"
        )
    position = DBOS.reserve_step().step_id
    runner = _Checkpoints(await _status(workflow_id), position, blocking)
    with closing(runner.on_loop), closing(runner.holders):
        return await runner.execute(saga, options)


async def _status(workflow_id: str) -> WorkflowStatus:
    """Read it in an empty context, where DBOS does not spend a checkpoint on the read."""
    query = partial(DBOS.list_workflows, workflow_ids=[workflow_id], load_input=False, load_output=False)
    read = partial(Context().run, query)
    found = read() if running_loop() is None else await asyncio.to_thread(read)
    if not found:
        raise RuntimeError(f"the workflow {workflow_id!r} has been deleted from the system database")
    return found[0]


class _Checkpoints(Rounds):
    def __init__(self, workflow: WorkflowStatus, position: int, blocking: OnThisThread | None) -> None:
        super().__init__()
        # The time tells this workflow from a deleted one of the same id, whose keys a service may still remember.
        self._id = run_id_from(workflow.workflow_id, workflow.created_at, position)
        self.on_loop, self.holders = OnLoop(), OnLoop()
        self._workflow_id = workflow.workflow_id
        self._blocking = blocking
        self._taken_over = False

    def suspends(self, exception: BaseException) -> bool:
        return self._taken_over or isinstance(exception, errors.DBOSWorkflowSuspendedError)

    async def perform(self, turns: Sequence[Turn]) -> Sequence[Reply]:
        slots, blocking = [(turn, DBOS.reserve_step()) for turn in turns], self._blocking
        if blocking is None:
            replies = await self._at_once(slots)
        elif len(slots) > 1:
            replies = blocking.wait(self._at_once(slots), turns[0].call.interrupt)
        else:
            replies = [turns[0].context.run(_checkpoint, *slots[0], lambda: drive(self.record(turns[0], blocking)))]
        # DBOS says the same when the workflow was cancelled, and when another process is going on with it.
        if any(isinstance(reply.payload, errors.DBOSWorkflowConflictIDError) for reply in replies):
            self._taken_over = (await _status(self._workflow_id)).status != "CANCELLED"
        return replies

    async def _at_once(self, slots: list[tuple[Turn, StepReservation]]) -> list[Reply]:
        tasks = [asyncio.create_task(self._one(turn, slot), context=turn.context) for turn, slot in slots]

        def cancelled(cancellation: BaseException) -> None:
            slots[0][0].call.interrupt(cancellation)
            for task in tasks:
                task.cancel()

        for task in tasks:
            await self.on_loop.wait_through(task, cancelled)
        return [task.result() for task in tasks]

    async def _one(self, turn: Turn, slot: StepReservation) -> Reply:
        attempt, loop = partial(self.record, turn, self.on_loop), asyncio.get_running_loop()
        try:
            if self._blocking is None:
                return Reply(DONE, await slot.run_async(_named(turn.call), attempt))
            # Not `run_async`: it needs a thread of DBOS's own, and `def` workflows may be holding them all.
            held = partial(_checkpoint, turn, slot, lambda: asyncio.run_coroutine_threadsafe(attempt(), loop).result())
            _, stored = self.holders.on_thread(held, urgent=True)
            await self.holders.wait_through(stored, turn.call.interrupt)
            return stored.result()
        except BaseException as exception:
            return aborted(turn.call, exception)


def _checkpoint(turn: Turn, slot: StepReservation, attempt: Callable[[], str]) -> Reply:
    try:
        return Reply(DONE, slot.run(_named(turn.call), attempt))
    except BaseException as exception:
        return aborted(turn.call, exception)


def _named(call: Call) -> StepOptions:
    """With the key in its name, a checkpoint that is replayed to the wrong step is an error and not a wrong value."""
    return {"name": f"{call.step.name} {call.place.key}"}
