"""How a saga's notes lie in a DBOS workflow's attributes and checkpoints. This is a stored format.

saga_result.workflow    `Origin`: whose notes these are, since a fork copies them, and which sagas have old keys
saga_result.flight      `Flight`: the steps that may have started, and may have no checkpoint
saga_result.decision    the operator's latest `Decision`
saga_result.dismissed.<run id>
saga_result.open, saga_result.stuck     flags that PostgreSQL can search by

An attempt's checkpoint is named "<step> <key>". Its answer is JSON text: the output, or else in an `AttemptFailed`.
A wait has two checkpoints, named for `WAITING` and `WAITED` with its key. Between them lie those of `DBOS.recv`.
"""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NotRequired, TypedDict

from dbos import StepInfo, WorkflowStatus

from saga_result._engine import HEADER, Item, Moment, moment

ORIGIN, DECISION, DISMISSED = f"{HEADER}.workflow", f"{HEADER}.decision", f"{HEADER}.dismissed."
OPEN, STUCK, FLIGHT = f"{HEADER}.open", f"{HEADER}.stuck", f"{HEADER}.flight"

HEARING = DECISION  # The name of the checkpoint that reads a decision, and the topic that wakes a parked workflow.
WAITING, WAITED = f"{HEADER}.waiting", f"{HEADER}.waited"
ACTIVE = ("PENDING", "ENQUEUED", "DELAYED", "SUSPENDED")

_REQUEUED = "_dbos_internal_queue"  # Where a resume, a rewind or a fork puts a workflow, unless it is told otherwise.


class Origin(TypedDict):
    id: str
    since: int  # Sagas at earlier positions were begun under format 1.
    positional: list[int]  # Those that may have been, and so have its keys.
    last: int  # The position of the latest saga that has ever begun.
    first: NotRequired[Item]  # That saga's first step. It is no longer written, since `Flight` holds it.


class Begun(TypedDict):
    name: str
    key: str
    follows: NotRequired[str]  # It was only expected, and has not started unless the step of this key succeeded.
    doubted_at: NotRequired[int]  # The checkpoint after which its saga unwound or ended without asking for it again.


class Flight(TypedDict):
    after: int  # The latest checkpoint when this was written, or else the saga's position.
    steps: list[Begun]
    latest: str  # The key of the step that was begun last.
    then: list[tuple[str, str]]  # The steps expected after it: their names, and their keys without the run's id.
    undoing: NotRequired[list[str]]  # The keys of the undos' steps that were begun.


class AttemptFailed(Exception):
    """Holds the answer of an attempt that refused or raised, so that DBOS shows an error. Pickles name this path."""

    def __str__(self) -> str:
        data = json.loads(self.args[0])
        return str(data.get("traceback") or f"refused with {json.dumps(data['payload'])}")


def begun_in(flight: Flight) -> list[Begun]:
    steps, previous = list(flight["steps"]), flight["latest"]
    for name, key in flight["then"]:
        steps.append({"name": name, "key": previous[:32] + key, "follows": previous})
        previous = steps[-1]["key"]
    return steps


def is_forked_copy(status: WorkflowStatus) -> bool:
    origin = (status.attributes or {}).get(ORIGIN)
    return bool(status.forked_from) and (not origin or origin["id"] != status.workflow_id)


def written_on(status: WorkflowStatus) -> dict[str, Any]:
    attributes = {} if is_forked_copy(status) else status.attributes or {}
    return {key: note for key, note in attributes.items() if key.startswith(HEADER) and note is not None}


def may_have_run_before(status: WorkflowStatus) -> bool:
    return (status.recovery_attempts or 0) > 1 or (status.queue_name == _REQUEUED and not status.schedule_name)


def is_ours(step: StepInfo) -> bool:
    return step["function_name"].startswith((HEARING, WAITING, WAITED)) or moment_of(step) is not None


def timeline_of(steps: Iterable[StepInfo]) -> list[Moment]:
    return list(filter(None, map(moment_of, steps)))


def moment_of(step: StepInfo) -> Moment | None:
    """None for a checkpoint that is no attempt. Without its output, a step reads as started."""
    name, _, key = step["function_name"].rpartition(" ")
    if name in (WAITING, WAITED):
        return None
    text = step["error"].args[0] if isinstance(step["error"], AttemptFailed) else step["output"]
    time = datetime.fromtimestamp((step["completed_at_epoch_ms"] or 0) / 1000, UTC)
    try:
        verdict = json.loads(text or "")["verdict"]
    except (KeyError, TypeError, ValueError):
        return moment(time, name, key, "started")
    return (
        None
        if verdict == "unsent"
        else moment(time, name, key, verdict if verdict in ("done", "refused") else "raised")
    )
