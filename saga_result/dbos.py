"""Run a saga in a DBOS workflow, with each attempt of a step or undo a checkpoint. It needs the extra `dbos`."""

import asyncio
from collections.abc import Sequence
from contextvars import Context
from functools import partial
from typing import TypeVar, Unpack

from dbos import DBOS, StepOptions, StepReservation, WorkflowStatus
from dbos import error as errors
from returns.result import Result

from saga_result._core.calls import DONE, Call
from saga_result._core.execute import execute
from saga_result._core.options import Options
from saga_result._core.turns import Strand
from saga_result._engine.rounds import Rounds, aborted, deliver_picklable, record, refuse_cancel_option
from saga_result._local.blocking import Blocking, drive
from saga_result._local.threads import FOR_A_LOOP, Threads
from saga_result._model.saga import AnySaga, Saga, claim
from saga_result._model.step import Reply

__all__ = ["run", "run_async"]

T = TypeVar("T")
E = TypeVar("E")


def run(saga: Saga[T, E], /, **options: Unpack[Options]) -> Result[T, E]:
    """Run a saga inside a `def` function under `@DBOS.workflow()`. Steps need no registration.

    The workflow may return the `Result`: whoever holds its handle gets that, or the `RollbackError`.
    """
    if asyncio._get_running_loop() is not None:
        claim(saga, "only a saga can be run")
        raise RuntimeError("dbos.run would block the event loop: in an async workflow, await dbos.run_async(saga)")
    blocking = Blocking()
    try:
        return deliver_picklable(drive(_execute(saga, options, blocking)))
    finally:
        if blocking.loop is not None:
            blocking.loop.close()


async def run_async(saga: Saga[T, E], /, **options: Unpack[Options]) -> Result[T, E]:
    """`run`, inside an `async def` workflow. Cancelling its task undoes nothing, and the workflow can resume."""
    return deliver_picklable(await _execute(saga, options, None))


async def _execute(saga: AnySaga, options: Options, blocking: Blocking | None) -> object:
    claim(saga, "only a saga can be run")
    refuse_cancel_option(options, "DBOS")
    workflow_id = DBOS.workflow_id
    if workflow_id is None or DBOS.step_id is not None:
        where = "outside a workflow" if workflow_id is None else "inside a step"
        raise RuntimeError(
            f"a saga run {where} would not be checkpointed: call this from a function under @DBOS.workflow(), "
            "or use saga_result.run to run it in memory"
        )
    position = DBOS.reserve_step().step_id
    runner = _Checkpoints(await _status(workflow_id), position, blocking)
    try:
        return await runner.drive(execute(saga, runner, options))
    finally:
        runner.threaded.close()


async def _status(workflow_id: str) -> WorkflowStatus:
    """Read it in an empty context, where DBOS does not spend a checkpoint on the read."""
    query = partial(DBOS.list_workflows, workflow_ids=[workflow_id], load_input=False, load_output=False)
    read = partial(Context().run, query)
    found = read() if asyncio._get_running_loop() is None else await asyncio.to_thread(read)
    if not found:
        raise RuntimeError(f"the workflow {workflow_id!r} has been deleted from the system database")
    return found[0]


class _Checkpoints(Rounds):
    def __init__(self, workflow: WorkflowStatus, position: int, blocking: Blocking | None) -> None:
        # The time tells this workflow from a deleted one of the same id, whose keys a service may still remember.
        super().__init__(workflow.workflow_id, workflow.created_at, position)
        self._workflow_id = workflow.workflow_id
        self._blocking = blocking
        self._taken_over = False

    def suspends(self, exception: BaseException) -> bool:
        return self._taken_over or isinstance(exception, errors.DBOSWorkflowSuspendedError)

    async def perform(self, parked: Sequence[Strand]) -> Sequence[Reply]:
        slots = [(strand, DBOS.reserve_step()) for strand in parked]
        blocking, (strand, slot) = self._blocking, slots[0]
        call: Call = strand.request
        if blocking is None:
            replies = await self._at_once(slots)
        elif len(slots) > 1:
            replies = blocking.on_loop(self._at_once(slots), call.fiber)
        else:
            try:
                text = strand.context.copy().run(slot.run, _named(call), lambda: drive(record(call, blocking)))
                replies = [Reply(DONE, text)]
            except BaseException as exception:
                replies = [aborted(call, exception)]
        # DBOS says the same when the workflow was cancelled, and when another process is going on with it.
        if any(isinstance(reply.payload, errors.DBOSWorkflowConflictIDError) for reply in replies):
            self._taken_over = (await _status(self._workflow_id)).status != "CANCELLED"
        return replies

    async def _at_once(self, slots: list[tuple[Strand, StepReservation]]) -> list[Reply]:
        loop, holders = asyncio.get_running_loop(), Threads(FOR_A_LOOP // 2)

        async def checkpoint(call: Call, slot: StepReservation) -> Reply:
            attempt = partial(record, call, self.threaded)
            try:
                if self._blocking is None:
                    return Reply(DONE, await slot.run_async(_named(call), attempt))
                # Not `run_async`: it needs a thread of DBOS's own, and `def` workflows may be holding them all.
                on_loop = lambda: asyncio.run_coroutine_threadsafe(attempt(), loop).result()  # noqa: E731
                stored = holders.submit(partial(slot.run, _named(call), on_loop))
                await self.threaded.outwait(stored, call.fiber, lambda: None)
                return Reply(DONE, stored.result())
            except BaseException as exception:
                return aborted(call, exception)

        tasks = [asyncio.create_task(checkpoint(s.request, slot), context=s.context.copy()) for s, slot in slots]
        for task in tasks:
            await self.threaded.outwait(task, slots[0][0].request.fiber, lambda: [each.cancel() for each in tasks])
        holders.release()
        return [task.result() for task in tasks]


def _named(call: Call) -> StepOptions:
    """With the key in its name, a checkpoint that is replayed to the wrong step is an error and not a wrong value."""
    return {"name": f"{call.step.name} {call.fiber.key(call.place[1])}"}
