"""Finding out, as a saga starts, which keys it has, and whether it may run at all."""

import re
from typing import Any, NamedTuple

from dbos import StepInfo, WorkflowStatus

from saga_result import RestartRefused
from saga_result._engine import (
    HEADER,
    Item,
    Note,
    is_of_undo,
    note_key,
    notes_in,
    remains_in,
    run_id_after_restart,
    run_id_from,
)
from saga_result.dbos._database import ended_before, status_of, steps_of
from saga_result.dbos._notes import (
    DECISION,
    DISMISSED,
    HEARING,
    ORIGIN,
    Origin,
    is_forked_copy,
    is_requeued,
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
    forgotten: list[Item]
    steps: list[StepInfo]  # Those after the saga's position, if there was any need to read them.


async def start_of(status: WorkflowStatus, position: int) -> Start:
    written, workflow_id = written_on(status), status.workflow_id
    note: Note | None = written.get(note_key(position))
    unknown = ORIGIN not in written and status.dequeued_at is not None
    old = position < written.get(ORIGIN, {}).get("since", 0)
    dismissed = {key.removeprefix(DISMISSED) for key in written if key.startswith(DISMISSED)}
    may_be_rewound = is_requeued(status) or "halt" in written.get(HEADER, ()) or (note is not None and "mark" in note)
    wanted = note or unknown or old or dismissed or may_be_rewound or may_have_run_before(status)
    steps = await steps_of(workflow_id) if wanted else []
    kept = {each.key for each in timeline_of(steps)}
    steps = [step for step in steps if step["function_id"] > position]
    if is_forked_copy(status):
        await _check_fork(status, steps)

    # The time tells this workflow from a deleted one of the same id, whose keys a service may still remember.
    run_id = note["run_id"] if note else run_id_from(workflow_id, status.created_at, position)
    own = [each for each in timeline_of(steps) if each.key.startswith(run_id)]
    origin: Origin = written.get(ORIGIN, {"id": workflow_id, "since": 0, "positional": [], "last": 0})
    if ORIGIN not in written and own and _POSITIONAL.fullmatch(own[0].key):
        origin["since"] = position + 1
    elif ORIGIN not in written and not own and may_have_run_before(status) and not status.forked_from:
        # Format 1 wrote nothing before its first step, which may have landed.
        origin["positional"] = [] if await _is_newer_than_format_1(status) else [position]

    if note is not None or run_id in dismissed:
        progress = max((step["function_id"] for step in steps if is_ours(step)), default=0)
        # A dismissed saga may only be replayed past its end, as happens if its workflow caught the failure.
        at = note["mark"]["at"] if note and "mark" in note else None
        is_dismissed = run_id in dismissed and not (isinstance(at, int) and 0 < at <= progress)
        known = note or {"run_id": run_id, "name": status.name, "label": None}
        run_id = run_id_after_restart(known, workflow_id, begun=bool(own), progress=progress, dismissed=is_dismissed)
    forgotten = []
    if position <= origin["last"] and may_be_rewound and (note is None or note["run_id"] == run_id):
        forgotten = [each for each in _forgotten(run_id, note, written, kept) if not is_of_undo(each["key"] or "")]
    first, vouched = origin.get("first"), written.get(DECISION, {}).get("halted")
    if first and (key := str(first["key"])).startswith(run_id) and key not in kept and not vouched:
        forgotten.append(first)  # A deploy may have put another step before it.
    origin["last"] = max(origin["last"], position)
    return Start(run_id, origin, note, written, forgotten, steps)


async def _is_newer_than_format_1(status: WorkflowStatus) -> bool:
    """Workers of the two formats never run side by side. So it is, if format 2 had run a saga before it was made."""
    return any(HEADER in (each.attributes or ()) for each in await ended_before(status))


def _forgotten(run_id: str, note: Note | None, written: dict[str, Any], kept: set[str]) -> list[Item]:
    """The steps whose checkpoints a rewind may have dropped."""
    header, decision = written[HEADER], written.get(DECISION)
    unknown: Item = {"name": "steps from before the rewind", "key": None}
    halt = header.get("halt") if header["run_id"] == run_id else None
    if note is not None and "mark" in note:
        landed = note["mark"]["in_doubt"] + note["mark"]["standing"]
        return [each for each in landed if each["key"] is not None and each["key"] not in kept]
    if halt is not None:  # What was in flight never had a checkpoint, so that alone is no sign of a rewind.
        lost = [each for each in halt["standing"] if each["key"] is not None and each["key"] not in kept]
        return lost and lost + halt["in_doubt"]
    reopened = decision is not None and decision["run_id"] == run_id and decision.get("halted")
    return [] if note is not None or reopened else [unknown]  # It may have succeeded, which leaves no note.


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
    # To fork a workflow that has completed is to ask for its work again.
    if source.status == "SUCCESS" and (source.completed_at or 0) <= (fork.created_at or 0):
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
