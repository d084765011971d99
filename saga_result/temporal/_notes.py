"""How a saga's notes lie in a Temporal workflow's memo, and in the runs of one workflow. This is a stored format.

A reset or a retry starts a new run, which carries the notes forward once it has read them. So the truth about a chain
of runs is in the one whose `Chain.version` is highest.
"""

import json
from collections.abc import Iterable
from datetime import UTC
from typing import Any, NamedTuple, TypedDict

from temporalio.api.enums.v1 import ApplicationErrorCategory, ContinueAsNewInitiator, WorkflowTaskFailedCause
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import HistoryEvent, WorkflowTaskFailedEventAttributes
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from saga_result._engine import HEADER, Decision, Ending, Item, Moment, moment

CHAIN = f"{HEADER}.workflow"
SIGNAL = f"{HEADER}.decision"
INQUIRY = f"{HEADER}.inquire"
LOST_TASKS = f"{HEADER}.lost_tasks"
DISMISSAL = f"{HEADER}.dismissed"  # The type of the workflow that stands for one, since a closed run cannot be changed.
NOBODY = f"{HEADER}.nobody"  # Starts the id of a workflow that does not exist. A signal to it ends a workflow task.
REASON = "saga-result: "  # Starts the reason of an operator's reset. The `Decision` follows, without its value.

# The ids of patches, which make a workflow searchable with no set-up on the server.
BEGUN, BEGUN_LATE, STUCK, STUCK_IN_FORMAT_1 = (
    "saga-result",
    "saga-result-late",
    "saga-result-stuck",
    "saga-result-1-stuck",
)
LOCAL = "saga-result-local"  # The run has local activities, and records its notes before it starts one.
DELAY = "saga-result-delay"  # A step was not retried, because the delay that it asked for was too long.

UNRECORDED: Item = {"name": "local activities that left no record", "key": None}


class Chain(TypedDict):
    base: str  # What the sagas' keys are made from. It is the same in each run of a chain.
    version: int
    writer: str  # The original id of the run that wrote this. A run that continues as new inherits the memo too.


class Noted(NamedTuple):
    run: WorkflowExecution
    written: dict[str, Any]


async def noted(run: WorkflowExecution) -> Noted:
    """A memo that this client's codec cannot read counts as none."""
    written = {}
    for key in run.raw_info.memo.fields:
        if key.startswith(HEADER):
            try:
                written[key] = await run.memo_value(key)
            except Exception:
                return Noted(run, {})
    return Noted(run, {key: note for key, note in written.items() if note is not None})


async def described(client: Client, workflow_id: str, run_id: str | None = None) -> WorkflowExecutionDescription | None:
    try:
        return await client.get_workflow_handle(workflow_id, run_id=run_id).describe()
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND:
            return None
        raise


async def runs_of(client: Client, workflow_id: str, *known: str) -> list[Noted]:
    """Oldest first. A search lags behind, so the current run and the `known` ones are read directly."""
    if (current := await described(client, workflow_id)) is None:
        return []
    runs: dict[str, WorkflowExecution] = {
        run.run_id: run
        async for run in client.list_workflows(f"WorkflowId = {json.dumps(workflow_id, ensure_ascii=False)}")
    }
    stale = [run.run_id for run in runs.values() if run.status is WorkflowExecutionStatus.RUNNING]
    for run_id in {*known, *stale} - {current.run_id}:
        if (run := await described(client, workflow_id, run_id)) is not None:
            runs[run_id] = run
    runs.pop(current.run_id, None)
    return [await noted(run) for run in (*sorted(runs.values(), key=lambda run: run.start_time), current)]


def truth_of(runs: Iterable[Noted], base: str) -> Noted:
    """Among equals, a reset has taken over from the run before it, and a run that continues as new has not."""
    chain = [each for each in runs if each.written.get(CHAIN, {}).get("base") == base]
    continued = WorkflowExecutionStatus.CONTINUED_AS_NEW
    ranked = ((each.written[CHAIN]["version"], each.run.status is continued, index) for index, each in enumerate(chain))
    return chain[max(ranked)[2]]


def dismissal_id(run_id: str) -> str:
    return f"{DISMISSAL}.{run_id}"


async def history_of(client: Client, workflow_id: str, run_id: str) -> list[HistoryEvent]:
    return list((await client.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()).events)


def timeline_of(events: Iterable[HistoryEvent]) -> list[Moment]:
    """It reads no payload of a step's, so it needs no codec."""
    steps: dict[int, tuple[HistoryEvent, str, str, Ending]] = {}
    for event in events:
        kind = event.WhichOneof("attributes") or ""
        details = getattr(event, kind, None)
        if kind == "activity_task_scheduled_event_attributes":
            scheduled = event.activity_task_scheduled_event_attributes
            steps[event.event_id] = (event, scheduled.activity_type.name, scheduled.activity_id, "started")
        elif kind in _ENDINGS and (at := getattr(details, "scheduled_event_id", 0)) in steps:
            steps[at] = (event, steps[at][1], steps[at][2], _ending(getattr(details, "failure", None), _ENDINGS[kind]))
        elif (local := local_activity_in(event)) is not None:
            marker = event.marker_recorded_event_attributes
            ending = _ending(marker.failure, "raised") if marker.HasField("failure") else "done"
            steps[event.event_id] = (event, local["activity_type"], local["activity_id"], ending)
    moments = (moment(event.event_time.ToDatetime(UTC), *rest) for event, *rest in steps.values())  # type: ignore[arg-type]
    return list(filter(None, moments))


def local_activity_in(event: HistoryEvent) -> dict[str, Any] | None:
    marker = event.marker_recorded_event_attributes
    if marker.marker_name != "core_local_activity":
        return None
    data: dict[str, Any] = json.loads(marker.details["data"].payloads[0].data)
    return data


_ENDINGS: dict[str, Ending] = {
    "activity_task_completed_event_attributes": "done",
    "activity_task_failed_event_attributes": "raised",
    "activity_task_timed_out_event_attributes": "raised",
    "activity_task_canceled_event_attributes": "raised",
}


def _ending(failure: Failure | None, otherwise: Ending) -> Ending:
    benign = ApplicationErrorCategory.APPLICATION_ERROR_CATEGORY_BENIGN
    return "refused" if failure is not None and failure.application_failure_info.category == benign else otherwise


def _last_reset(events: list[HistoryEvent]) -> WorkflowTaskFailedEventAttributes | None:
    failures = (event.workflow_task_failed_event_attributes for event in reversed(events))
    reset = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW
    return next((failure for failure in failures if failure.cause == reset), None)


def run_before(events: list[HistoryEvent]) -> str | None:
    if (reset := _last_reset(events)) is not None:
        return reset.base_run_id
    started = events[0].workflow_execution_started_event_attributes
    retried = started.initiator == ContinueAsNewInitiator.CONTINUE_AS_NEW_INITIATOR_RETRY
    return started.continued_execution_run_id if retried else None


def has_lost_a_task(events: list[HistoryEvent], since: int = 0) -> bool:
    """Whether local activities may have left no record: in a task that never completed, or before a restart."""
    started = {event.event_id for event in events[since:] if event.HasField("workflow_task_started_event_attributes")}
    completed = {event.workflow_task_completed_event_attributes.started_event_id for event in events}
    return bool(started - completed) or run_before(events) is not None


def reopened_for(events: list[HistoryEvent]) -> Decision | None:
    """The decision that this run was made for, if an operator's reset made it."""
    reason = reset.failure.message if (reset := _last_reset(events)) else ""
    decision: Decision | None = json.loads(reason.removeprefix(REASON)) if reason.startswith(REASON) else None
    return decision
