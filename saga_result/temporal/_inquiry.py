"""What the earlier runs of a workflow did. Workflow code cannot see them, so after a restart an activity looks."""

from typing import Any, TypedDict

from temporalio import activity
from temporalio.api.history.v1 import HistoryEvent

from saga_result._engine import HEADER, Decision, Item, landed_in, notes_in, remains_in
from saga_result.temporal._notes import (
    CHAIN,
    INQUIRY,
    described,
    dismissal_id,
    history_of,
    reopened_for,
    run_before,
    runs_of,
    timeline_of,
    truth_of,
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


def _original(events: list[HistoryEvent]) -> str:
    return events[0].workflow_execution_started_event_attributes.original_execution_run_id
