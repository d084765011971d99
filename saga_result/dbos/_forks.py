"""Whether the fork of a workflow may run a saga."""

from dbos import StepInfo, WorkflowStatus

from saga_result import RestartRefused
from saga_result._engine import HEADER, notes_in, remains_in
from saga_result.dbos._database import status_of, steps_of
from saga_result.dbos._notes import ORIGIN, is_forked_copy, is_ours, timeline_of, written_on


async def check_fork(fork: WorkflowStatus, copied: list[StepInfo]) -> None:
    """A fork has keys of its own, so it must not start while the saga that it was forked from has anything standing."""
    if any(map(is_ours, copied)):
        raise RestartRefused(
            "a fork cannot start inside or after a saga, because it has new keys, and no step has run. "
            f"See `saga-result show {fork.forked_from}`, or rewind that workflow"
        )
    source: WorkflowStatus | None = fork
    while source is not None and source.forked_from and is_forked_copy(source):
        source = await status_of(source.forked_from)
    if source is not None and await _is_unsettled(source, fork):
        raise RestartRefused(
            f"a saga of the workflow {source.workflow_id!r} has not been undone, and a fork would repeat it under new "
            f"keys, so no step has run. See `saga-result show {source.workflow_id}`, or rewind that workflow"
        )


async def _is_unsettled(source: WorkflowStatus, fork: WorkflowStatus) -> bool:
    written, timeline = written_on(source), timeline_of(await steps_of(source.workflow_id, outputs=True))
    notes = notes_in(written).values()
    # To fork a workflow that has completed is to ask for its work again.
    if source.status == "SUCCESS" and (source.completed_at or 0) <= (fork.created_at or 0):
        return any("mark" in note for note in notes)
    if ORIGIN in written:
        undone = {note["run_id"] for note in notes if note.get("wholly_undone")}
        return not undone >= {written[HEADER]["run_id"], *(each.key[:32] for each in timeline)}
    remains = remains_in(timeline, None, None, 0)
    return bool(remains["standing"] or remains["in_doubt"])
