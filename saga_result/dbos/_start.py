"""Finding out, as a saga starts, which keys it has, and whether it may run at all."""

import re
from typing import Any, NamedTuple

from dbos import StepInfo, WorkflowStatus

from saga_result import RestartRefused
from saga_result._engine import HEADER, Note, note_key, notes_in, remains_in, run_id_after_restart, run_id_from
from saga_result.dbos._database import status_of, steps_of
from saga_result.dbos._notes import (
    DISMISSED,
    HEARING,
    ORIGIN,
    Origin,
    is_forked_copy,
    may_have_run_before,
    moment_of,
    timeline_of,
    written_on,
)

_POSITIONAL = re.compile(r"[0-9a-f]{32}-(h[0-9a-f]{32}|u?\d+(b\d+)?)(-u?\d+(b\d+)?)*")


class Start(NamedTuple):
    run_id: str
    origin: Origin
    note: Note | None
    written: dict[str, Any]
    steps: list[StepInfo]  # Those after the saga's position, if there was any need to read them.


async def start_of(status: WorkflowStatus, position: int) -> Start:
    written, workflow_id = written_on(status), status.workflow_id
    note: Note | None = written.get(note_key(position))
    unknown = ORIGIN not in written and (status.dequeued_at is not None or may_have_run_before(status))
    old = position < written.get(ORIGIN, {}).get("since", 0)
    dismissed = {key.removeprefix(DISMISSED) for key in written if key.startswith(DISMISSED)}
    steps = await steps_of(workflow_id) if note or unknown or old or dismissed else []
    steps = [step for step in steps if step["function_id"] > position]
    if is_forked_copy(status):
        await _check_fork(status, steps)

    # The time tells this workflow from a deleted one of the same id, whose keys a service may still remember.
    run_id = note["run_id"] if note else run_id_from(workflow_id, status.created_at, position)
    own = [each for each in timeline_of(steps) if each.key.startswith(run_id)]
    origin: Origin = written.get(ORIGIN, {"id": workflow_id, "since": 0, "positional": []})
    if ORIGIN not in written and own and _POSITIONAL.fullmatch(own[0].key):
        origin["since"] = position + 1
    elif ORIGIN not in written and not own and may_have_run_before(status) and not status.forked_from:
        origin["positional"] = [position]  # Format 1 wrote nothing before its first step, which may have landed.

    if note is not None or run_id in dismissed:
        progress = max((step["function_id"] for step in steps if is_ours(step)), default=0)
        # A dismissed saga may only be replayed past its end, as happens if its workflow caught the failure.
        at = note["mark"]["at"] if note and "mark" in note else None
        is_dismissed = run_id in dismissed and not (isinstance(at, int) and 0 < at <= progress)
        known = note or {"run_id": run_id, "name": status.name, "label": None}
        run_id = run_id_after_restart(known, workflow_id, begun=bool(own), progress=progress, dismissed=is_dismissed)
    return Start(run_id, origin, note, written, steps)


def is_ours(step: StepInfo) -> bool:
    return step["function_name"] == HEARING or moment_of(step) is not None


async def _check_fork(fork: WorkflowStatus, copied: list[StepInfo]) -> None:
    """A fork has keys of its own, so it must not start while the saga that it was forked from has anything standing."""
    if timeline_of(copied):
        raise RestartRefused(
            "a fork cannot start inside or after a saga, because it has new keys, and no step has run. "
            f"See `saga-result show {fork.forked_from}`, or rewind that workflow"
        )
    source: WorkflowStatus | None = fork
    while source is not None and source.forked_from and is_forked_copy(source):
        source = await status_of(source.forked_from)
    if source is None:
        return
    written, timeline = written_on(source), timeline_of(await steps_of(source.workflow_id, outputs=True))
    notes = notes_in(written).values()
    if source.status == "SUCCESS":  # To fork a workflow that has completed is to ask for its work again.
        unsettled = any("mark" in note for note in notes)
    elif ORIGIN in written:
        undone = {note["run_id"] for note in notes if note.get("wholly_undone")}
        unsettled = not undone >= {written[HEADER]["run_id"], *(each.key[:32] for each in timeline)}
    else:
        remains = remains_in(timeline, None, None, 0)
        unsettled = bool(remains["standing"] or remains["in_doubt"])
    if unsettled:
        raise RestartRefused(
            f"a saga of the workflow {source.workflow_id!r} has not been undone, and a fork would repeat it under new "
            f"keys, so no step has run. See `saga-result show {source.workflow_id}`, or rewind that workflow"
        )
