"""How a saga's notes lie in a DBOS workflow's attributes and checkpoints. This is a stored format.

saga_result.workflow    `Origin`: whose notes these are, since a fork copies them, and which sagas have old keys
saga_result.decision    the operator's latest `Decision`
saga_result.dismissed.<run id>
saga_result.open, saga_result.stuck     flags that PostgreSQL can search by
"""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NotRequired, TypedDict

from dbos import StepInfo, WorkflowStatus

from saga_result._engine import HEADER, Item, Moment, moment

ORIGIN, DECISION, DISMISSED = f"{HEADER}.workflow", f"{HEADER}.decision", f"{HEADER}.dismissed."
OPEN, STUCK = f"{HEADER}.open", f"{HEADER}.stuck"

HEARING = DECISION  # The name of the checkpoint that reads a decision, and the topic that wakes a parked workflow.
ACTIVE = ("PENDING", "ENQUEUED", "DELAYED", "SUSPENDED")

_REQUEUED = "_dbos_internal_queue"  # Where a resume, a rewind or a fork puts a workflow, unless it is told otherwise.


class Origin(TypedDict):
    id: str
    since: int  # Sagas at earlier positions were begun under format 1.
    positional: list[int]  # Those that may have been, and so have its keys.
    last: int  # The position of the latest saga that has ever begun.
    first: NotRequired[Item]  # That saga's first step, which may land before it has a checkpoint.


def is_forked_copy(status: WorkflowStatus) -> bool:
    origin = (status.attributes or {}).get(ORIGIN)
    return bool(status.forked_from) and (not origin or origin["id"] != status.workflow_id)


def written_on(status: WorkflowStatus) -> dict[str, Any]:
    attributes = {} if is_forked_copy(status) else status.attributes or {}
    return {key: note for key, note in attributes.items() if key.startswith(HEADER) and note is not None}


def may_have_run_before(status: WorkflowStatus) -> bool:
    return (status.recovery_attempts or 0) > 1 or is_requeued(status)


def is_requeued(status: WorkflowStatus) -> bool:
    """Whether someone has resumed, rewound or forked it. A recovery after a crash is requeued too, and is counted."""
    return status.queue_name == _REQUEUED and not status.schedule_name and (status.recovery_attempts or 0) <= 1


def timeline_of(steps: Iterable[StepInfo]) -> list[Moment]:
    return list(filter(None, map(moment_of, steps)))


def moment_of(step: StepInfo) -> Moment | None:
    """None for a checkpoint that is no saga's. Without its output, a step reads as started."""
    name, _, key = step["function_name"].rpartition(" ")
    time = datetime.fromtimestamp((step["completed_at_epoch_ms"] or 0) / 1000, UTC)
    try:
        verdict = json.loads(step["output"] or "")["verdict"]
    except (KeyError, TypeError, ValueError):
        return moment(time, name, key, "started")
    return (
        None
        if verdict == "unsent"
        else moment(time, name, key, verdict if verdict in ("done", "refused") else "raised")
    )
