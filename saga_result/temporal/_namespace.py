"""Temporal's side of an operator: reading a namespace's workflows, and reaching them with a reset or a signal."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import Any

from temporalio.api.common.v1 import WorkflowExecution as Execution
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.common import SearchAttributeKey
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from saga_result import OperatorError
from saga_result._engine import (
    HEADER,
    Decision,
    Decisions,
    Engine,
    Mark,
    Moment,
    Note,
    Workflow,
    bound_by,
    notes_in,
    of_saga_types,
    printable,
    remains_in,
    run_id_from,
)
from saga_result.temporal import _notes as notes
from saga_result.temporal import _records as records
from saga_result.temporal._notes import CHAIN, Noted, described, history_of, local_activity_in, timeline_of

_HALTED = {
    Status.TERMINATED: "terminated",
    Status.TIMED_OUT: "timed out",
    Status.FAILED: "failed",
    Status.CANCELED: "cancelled",
    Status.CONTINUED_AS_NEW: "continued as new",
    Status.COMPLETED: "completed without waiting for it",
}
_MARKED = f"TemporalChangeVersion IN ('{notes.STUCK}', '{notes.STUCK_IN_FORMAT_1}')"
_UNFINISHED = f"TemporalChangeVersion IN ('{notes.BEGUN}', '{notes.BEGUN_LATE}') AND ExecutionStatus IN "
_UNFINISHED += "('Running', 'ContinuedAsNew')"
_FAILED = "ExecutionStatus IN ('Failed', 'Canceled', 'Terminated', 'TimedOut')"
_ACTS = {
    "activity_task_scheduled_event_attributes",
    "start_child_workflow_execution_initiated_event_attributes",
    "signal_external_workflow_execution_initiated_event_attributes",
    "nexus_operation_scheduled_event_attributes",
    "workflow_execution_continued_as_new_event_attributes",
}
_PATCHES = SearchAttributeKey.for_keyword_list("TemporalChangeVersion")
_AT_ONCE = 16  # Requests to the server.


@asynccontextmanager
async def connect(address: str) -> AsyncIterator[Decisions]:
    """For the operator's command. The namespace, TLS and API key come from Temporal's own settings."""
    try:
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = address
        client = await Client.connect(**config)
    except (RuntimeError, ValueError) as error:
        reason = printable(str(error).partition("\n")[0])[:200]
        raise OperatorError(f"Temporal cannot be reached at '{printable(address)}': {reason}") from error
    yield Decisions(Namespace(client))


class Namespace(Engine):
    def __init__(self, client: Client) -> None:
        self._client = client

    @staticmethod
    @contextmanager
    def reaching() -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            raise OperatorError(f"Temporal did not do what it was asked: {printable(error.message)}") from error

    async def candidates(self) -> Sequence[Workflow]:
        client, types, unnoted = self._client, set(), []
        ids: dict[str, None] = {}
        async for run in client.list_workflows(f"({_MARKED}) OR ({_UNFINISHED}) OR ({_FAILED})"):
            written = (await notes.noted(run)).written
            if HEADER not in written:
                unnoted += [(run.workflow_type, run)] * (run.workflow_type not in records.TYPES)
                continue
            types.add(run.workflow_type)
            if written[HEADER]["open"] or _marked(written):
                ids[run.id] = None

        async def ran_a_saga(run: WorkflowExecution) -> bool:
            return bool(timeline_of(await history_of(client, run.id, run.run_id)))

        ids |= dict.fromkeys(run.id for run in await of_saga_types(unnoted, types, ran_a_saga))
        room = asyncio.Semaphore(_AT_ONCE)

        async def read(id: str) -> Sequence[Workflow]:
            async with room:
                return await self._chains(id, decisions=False)

        return [workflow for chains in await asyncio.gather(*map(read, ids)) for workflow in chains]

    async def workflows(self, id: str) -> Sequence[Workflow]:
        return await self._chains(id, decisions=True)

    async def _chains(self, id: str, *, decisions: bool) -> list[Workflow]:
        runs = await notes.runs_of(self._client, id)
        if not runs:
            return []
        current = runs[-1]
        bases = dict.fromkeys(_base(each) for each in runs if CHAIN in each.written)
        truths = [notes.truth_of(runs, base) for base in bases]
        if not truths:  # Format 1, or no saga at all.
            truths = [next((each for each in reversed(runs) if not _was_refused(each)), current)]
        return [await self._workflow(truth, current, decisions) for truth in truths]

    async def _workflow(self, truth: Noted, current: Noted, decisions: bool) -> Workflow:
        run, written = truth
        assert isinstance(current.run, WorkflowExecutionDescription)
        task = current.run.raw_description.pending_workflow_task
        attempt, events = task.attempt, []
        running = current.run.status is Status.RUNNING
        if running and (decisions or task.HasField("scheduled_time") or truth is not current):
            events = await history_of(self._client, run.id, current.run.run_id)
        # A reset or a retry has the chain's notes only once it has written one of its own.
        follows = running and truth is not current and notes.run_before(events) is not None
        follows = follows and (CHAIN not in current.written or _base(current) == _base(truth))
        active = running and (truth is current or follows)
        if follows and HEADER in written:
            written = _taken_over(written, by_operator=notes.reopened_for(events) is not None)
        if active:
            halted = "its workflow task keeps failing" if _keeps_failing(events, attempt) else None
        else:
            ended_well = HEADER not in written and run.status in (Status.COMPLETED, Status.CONTINUED_AS_NEW)
            halted, events = None if ended_well or run.status is None else _HALTED.get(run.status), []
        since = (run.close_time or run.start_time).timestamp()
        if halted and written.get(HEADER, {}).get("open") and await self._has_lost_steps(run):
            halt = {**remains_in([], None, halted, since), "in_doubt": [notes.UNRECORDED]}
            written = {**written, HEADER: {**written[HEADER], "halt": halt}}
        if current.run.status in (Status.TERMINATED, Status.TIMED_OUT) and _marked(written):
            unheard = await self._signals(await history_of(self._client, run.id, current.run.run_id))
            written = {**written, **{key: bound_by(unheard, note) for key, note in _marked(written).items()}}
        marks: list[tuple[str | None, int | None]]
        marks = [(note["run_id"], note["mark"]["serial"]) for note in _marked(written).values()]
        marks = marks or [(written.get(HEADER, {}).get("run_id"), None)]
        decided = await self._signals(events)
        if events and task.HasField("started_time") and (reason := notes.reopened_for(events)) is not None:
            decided.append(reason)  # A signal is not in the history until the task that it arrived in has ended.
        decision = next((each for each in decided if (each["run_id"], each["serial"]) in marks), None)
        return Workflow(run.id, run.workflow_type, written, active, halted, since, decision, run.run_id)

    async def _has_lost_steps(self, run: WorkflowExecution) -> bool:
        is_local = notes.LOCAL in _patches(run)
        return is_local and notes.has_lost_a_task(await history_of(self._client, run.id, run.run_id))

    async def _signals(self, events: list[HistoryEvent]) -> list[Decision]:
        signals = (event.workflow_execution_signaled_event_attributes for event in events)
        decode = self._client.data_converter.decode
        return [(await decode(each.input.payloads))[0] for each in signals if each.signal_name == notes.SIGNAL]

    async def timeline(self, workflow: Workflow) -> list[Moment]:
        return timeline_of(await history_of(self._client, workflow.id, str(workflow.run)))

    async def is_dismissed(self, workflow: Workflow, run_id: str) -> bool:
        return await described(self._client, notes.dismissal_id(run_id)) is not None

    async def went_on(self, workflow: Workflow, mark: Mark) -> bool:
        run_id, length = str(mark["at"]).split()
        if workflow.active and mark["parked"]:
            return False
        if (run := await described(self._client, workflow.id, run_id)) is None or run.status is Status.RUNNING:
            return True
        return any(map(_acts, (await history_of(self._client, workflow.id, run_id))[int(length) :]))

    async def deliver(self, workflow: Workflow, mark: Mark | None, decision: Decision) -> None:
        client, named = self._client, f"'{printable(workflow.id)}'"
        async with nullcontext() if workflow.active else self._alone(workflow, decision):
            current = await described(client, workflow.id)
            assert current is not None
            run_id = current.run_id
            if not workflow.active:
                if current.status is Status.RUNNING:  # A reset would terminate it.
                    raise OperatorError(f"another run with the id {named} is under way: look again once it has ended")
                run_id = await self._reset(workflow, mark, decision, current.run_id)
        try:
            await client.get_workflow_handle(workflow.id, run_id=run_id).signal(notes.SIGNAL, decision)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
            if mark is not None or workflow.active:  # Otherwise the reset's own reason has told it.
                raise OperatorError(f"the workflow {named} has just ended, so the decision was not taken") from None
        if mark is not None:
            signals = await self._signals(await history_of(client, workflow.id, run_id))
            rivals = [
                each for each in signals if (each["run_id"], each["serial"]) == (decision["run_id"], mark["serial"])
            ]
            if rivals and rivals[0]["verb"] != decision["verb"]:
                raise OperatorError(f"another operator has just decided on {rivals[0]['verb']} for {named}")

    async def _reset(self, workflow: Workflow, mark: Mark | None, decision: Decision, current: str) -> str:
        """To the task that left the mark, or else to the last, which loses nothing that was recorded."""
        if mark is not None:
            run_id, started = str(mark["at"]).split()
        else:
            run_id = str(workflow.run)
            started = str(_last_task(await history_of(self._client, workflow.id, run_id)))
        request = ResetWorkflowExecutionRequest(
            namespace=self._client.namespace,
            workflow_execution=Execution(workflow_id=workflow.id, run_id=run_id),
            reason=notes.REASON + json.dumps({key: each for key, each in decision.items() if key != "value"}),
            workflow_task_finish_event_id=int(started) + 1,
            request_id=run_id_from(current, decision["run_id"]),
        )
        return (await self._client.workflow_service.reset_workflow_execution(request)).run_id

    async def dismiss(self, workflow: Workflow, decision: Decision) -> None:
        async with self._alone(workflow, decision):
            await records.record_dismissal(self._client, workflow.id, decision["run_id"])

    @asynccontextmanager
    async def _alone(self, seen: Workflow, decision: Decision) -> AsyncIterator[None]:
        """Hold the lock, once it is sure that nobody has decided since the workflow was read."""
        async with records.locked(self._client, seen.id):
            now = await self._chains(seen.id, decisions=False)
            unchanged = any((each.run, each.active) == (seen.run, seen.active) for each in now)
            if not unchanged or await self.is_dismissed(seen, decision["run_id"]):
                raise OperatorError(f"the workflow '{printable(seen.id)}' has just changed: look again")
            yield


def _base(noted: Noted) -> str:
    return str(noted.written.get(CHAIN, {}).get("base"))


def _marked(written: dict[str, Any]) -> dict[str, Note]:
    return {key: note for key, note in notes_in(written).items() if "mark" in note}


def _taken_over(written: dict[str, Any], *, by_operator: bool) -> dict[str, Any]:
    """The notes of a run that another is going on from. An operator's waits at the mark, and any other is under way."""
    if by_operator and (marked := _marked(written)):
        return {**written, **{key: {**note, "mark": {**note["mark"], "parked": True}} for key, note in marked.items()}}
    return {HEADER: {**written[HEADER], "open": True}}


def _was_refused(noted: Noted) -> bool:
    """A run that restarts one of format 1 is refused before it writes anything, and must not hide that one."""
    return notes.BEGUN in _patches(noted.run)


def _patches(run: WorkflowExecution) -> Sequence[str]:
    return run.typed_search_attributes.get(_PATCHES) or ()


def _acts(event: HistoryEvent) -> bool:
    local = local_activity_in(event)
    only_looks = local is None or local["activity_type"] in (notes.INQUIRY, notes.LOST_TASKS)
    return event.WhichOneof("attributes") in _ACTS or not only_looks


def _keeps_failing(events: list[HistoryEvent], attempt: int) -> bool:
    """Only a task's first attempt is in the history, and a reset or one lost worker counts as an attempt too."""
    if attempt > 2:
        return True
    for event in reversed(events):
        if event.HasField("workflow_task_completed_event_attributes"):
            return False
        if event.HasField("workflow_task_failed_event_attributes"):
            return not event.workflow_task_failed_event_attributes.base_run_id  # That is a reset.
    return False


def _last_task(events: list[HistoryEvent]) -> int:
    kinds = ("workflow_task_scheduled_event_attributes", "workflow_task_started_event_attributes")
    return next(event.event_id for event in reversed(events) if event.WhichOneof("attributes") in kinds)
