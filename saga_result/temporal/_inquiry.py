"""What a workflow's earlier runs and lost tasks did. Workflow code cannot see them, so an activity looks."""

from collections.abc import Awaitable
from datetime import timedelta
from typing import Any, TypedDict

from temporalio import activity, workflow
from temporalio.api.history.v1 import HistoryEvent
from temporalio.common import RetryPolicy

from saga_result._engine import HEADER, Decision, Item, landed_in, notes_in, remains_in
from saga_result.temporal._notes import (
    CHAIN,
    INQUIRY,
    LOST_TASKS,
    described,
    dismissal_id,
    has_lost_a_task,
    history_of,
    reopened_for,
    run_before,
    runs_of,
    timeline_of,
    truth_of,
)

_PATIENTLY = RetryPolicy(maximum_interval=timedelta(seconds=10))


def ask(inquiry: str, *args: object) -> Awaitable[Any]:
    """From a workflow."""
    return workflow.execute_local_activity(
        inquiry, args=args, start_to_close_timeout=timedelta(seconds=60), retry_policy=_PATIENTLY
    )


class Findings(TypedDict):
    base: str
    written: dict[str, Any]  # The latest notes of the chain.
    landed: list[Item]  # In the runs that have those notes. A reset copies them, and drops the steps after it.
    dismissed: list[str]
    unsettled: bool  # An earlier run left something standing under format 1, which wrote no notes.
    reopened_for: Decision | None


@activity.defn(name=INQUIRY)
async def inquire() -> Findings:
    client, info = activity.client(), activity.info()
    workflow_id, run_id = str(info.workflow_id), str(info.workflow_run_id)
    events = await history_of(client, workflow_id, run_id)
    findings: Findings = {
        "base": _original(events),
        "written": {},
        "landed": [],
        "dismissed": [],
        "unsettled": False,
        "reopened_for": reopened_for(events),
    }
    while (earlier := run_before(events)) is not None:
        runs = await runs_of(client, workflow_id, earlier)
        if (written := next((each.written for each in runs if each.run.run_id == earlier), None)) is None:
            findings["unsettled"] = True  # It has passed out of retention, so there is no telling.
            break
        events = await history_of(client, workflow_id, earlier)
        if written.get(CHAIN, {}).get("writer") == _original(events):
            findings["base"] = written[CHAIN]["base"]
            _, findings["written"] = truth_of(runs, findings["base"])
            # An operator has seen what was in doubt in one run. But a reset may have dropped the record of any step.
            others = [each for each in runs if each.run.run_id != run_id]
            seen = truth_of(others, findings["base"]).run if findings["reopened_for"] is not None else None
            for run in (each.run for each in others if each.written.get(CHAIN) == findings["written"][CHAIN]):
                timeline = timeline_of(
                    events if run.run_id == earlier else await history_of(client, workflow_id, run.run_id)
                )
                findings["landed"] += landed_in(each for each in timeline if each.state == "done" or run is not seen)
            break
        remains = remains_in(timeline_of(events), None, None, 0)
        findings["base"] = _original(events)
        findings["unsettled"] |= bool(remains["standing"] or remains["in_doubt"])
    sagas = [note for note in notes_in(findings["written"]).values() if "mark" in note]
    for saga in (*sagas, *filter(None, [findings["written"].get(HEADER)])):
        if await described(client, dismissal_id(saga["run_id"])):
            findings["dismissed"].append(saga["run_id"])
    return findings


@activity.defn(name=LOST_TASKS)
async def find_lost_task(since: int, until: int) -> bool:
    """Between the starts of two workflow tasks, given by their event ids."""
    info = activity.info()
    events = await history_of(activity.client(), str(info.workflow_id), str(info.workflow_run_id))
    return has_lost_a_task(events[: until - 1], since - 1)


def _original(events: list[HistoryEvent]) -> str:
    return events[0].workflow_execution_started_event_attributes.original_execution_run_id
