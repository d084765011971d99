"""What the earlier runs of a workflow did. Workflow code cannot see them, so after a restart an activity looks."""

import json
from typing import Any, TypedDict

from temporalio import activity
from temporalio.api.enums.v1 import ContinueAsNewInitiator, WorkflowTaskFailedCause
from temporalio.api.history.v1 import HistoryEvent, WorkflowTaskFailedEventAttributes

from saga_result._engine import HEADER, Decision, notes_in, remains_in
from saga_result.temporal._notes import (
    CHAIN,
    INQUIRY,
    REASON,
    described,
    dismissal_id,
    history_of,
    runs_of,
    timeline_of,
    truth_of,
)


class Findings(TypedDict):
    base: str
    written: dict[str, Any]  # The latest notes of the chain.
    dismissed: list[str]
    unsettled: bool  # An earlier run left something standing under format 1, which wrote no notes.
    reopened_for: Decision | None


@activity.defn(name=INQUIRY)
async def inquire() -> Findings:
    client, info = activity.client(), activity.info()
    workflow_id, run_id = str(info.workflow_id), str(info.workflow_run_id)
    events = await history_of(client, workflow_id, run_id)
    reason = reset.failure.message if (reset := _last_reset(events)) else ""
    findings: Findings = {
        "base": _original(events),
        "written": {},
        "dismissed": [],
        "unsettled": False,
        "reopened_for": json.loads(reason.removeprefix(REASON)) if reason.startswith(REASON) else None,
    }
    while (earlier := _run_before(events)) is not None:
        runs = await runs_of(client, workflow_id, earlier)
        if (written := next((each.written for each in runs if each.run.run_id == earlier), None)) is None:
            findings["unsettled"] = True  # It has passed out of retention, so there is no telling.
            break
        events = await history_of(client, workflow_id, earlier)
        if written.get(CHAIN, {}).get("writer") == _original(events):
            findings["base"] = written[CHAIN]["base"]
            findings["written"] = truth_of(runs, findings["base"]).written
            break
        remains = remains_in(timeline_of(events), None, None, 0)
        findings["base"] = _original(events)
        findings["unsettled"] |= bool(remains["standing"] or remains["in_doubt"])
    sagas = [note for note in notes_in(findings["written"]).values() if "mark" in note]
    for saga in (*sagas, *filter(None, [findings["written"].get(HEADER)])):
        if await described(client, dismissal_id(saga["run_id"])):
            findings["dismissed"].append(saga["run_id"])
    return findings


def _original(events: list[HistoryEvent]) -> str:
    return events[0].workflow_execution_started_event_attributes.original_execution_run_id


def _last_reset(events: list[HistoryEvent]) -> WorkflowTaskFailedEventAttributes | None:
    failures = (event.workflow_task_failed_event_attributes for event in reversed(events))
    reset = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW
    return next((failure for failure in failures if failure.cause == reset), None)


def _run_before(events: list[HistoryEvent]) -> str | None:
    if (reset := _last_reset(events)) is not None:
        return reset.base_run_id
    started = events[0].workflow_execution_started_event_attributes
    retried = started.initiator == ContinueAsNewInitiator.CONTINUE_AS_NEW_INITIATOR_RETRY
    return started.continued_execution_run_id if retried else None
