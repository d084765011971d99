"""Finding out, as a saga starts, which keys it has, and what an earlier execution of its workflow has left it."""

import re
from typing import Any, NamedTuple

from dbos import StepInfo, WorkflowStatus

from saga_result._engine import HEADER, Item, Note, is_of_undo, note_key, run_id_after_restart, run_id_from
from saga_result.dbos._database import ended_before, steps_of
from saga_result.dbos._forks import check_fork
from saga_result.dbos._notes import (
    DECISION,
    DISMISSED,
    FLIGHT,
    ORIGIN,
    Begun,
    Origin,
    begun_in,
    is_forked_copy,
    is_ours,
    may_have_run_before,
    timeline_of,
    written_on,
)

_POSITIONAL = re.compile(r"[0-9a-f]{32}-(h[0-9a-f]{32}|u?\d+(b\d+)?)(-u?\d+(b\d+)?)*")


class Past(NamedTuple):
    """What the system database holds of a workflow, as the saga at `position` starts."""

    status: WorkflowStatus
    position: int
    written: dict[str, Any]
    steps: list[StepInfo]  # Those after the position.
    kept: set[str]  # The keys of all the steps that have a checkpoint.

    @property
    def note(self) -> Note | None:
        return self.written.get(note_key(self.position))

    @property
    def last(self) -> int:
        """The position of the latest saga that has ever begun."""
        return int(self.written.get(ORIGIN, {}).get("last", 0))

    @property
    def may_have_run(self) -> bool:
        return self.position <= self.last or may_have_run_before(self.status)

    @property
    def progress(self) -> int:
        """The latest checkpoint of this saga or a later one."""
        return max((step["function_id"] for step in self.steps if is_ours(step)), default=0)


class Start(NamedTuple):
    past: Past
    run_id: str
    origin: Origin
    forgotten: list[Item]  # The steps whose checkpoints a rewind may have dropped.
    unanswered: list[Begun]  # Those that may have started, and have no checkpoint.


async def start_of(status: WorkflowStatus, position: int) -> Start:
    """Raises `RestartRefused` if the saga must not run."""
    past = await _past_of(status, position)
    if is_forked_copy(status):
        await check_fork(status, past.steps)
    # The time tells this workflow from a deleted one of the same id, whose keys a service may still remember.
    earlier = past.note["run_id"] if past.note else run_id_from(status.workflow_id, status.created_at, position)
    origin, run_id = await _origin(past, earlier), _run_id(past, earlier)
    if run_id != earlier:  # All that it had done is undone.
        return Start(past, run_id, origin, [], [])
    forgotten = [each for each in _forgotten(past, run_id) if not is_of_undo(each["name"], each["key"] or "")]
    return Start(past, run_id, origin, forgotten, _unanswered(past))


async def _past_of(status: WorkflowStatus, position: int) -> Past:
    """Most sagas run for the first time, and need not read any checkpoints."""
    past = Past(status, position, written_on(status), [], set())
    may_be_format_1 = ORIGIN not in past.written and status.dequeued_at is not None
    if not past.may_have_run and not may_be_format_1:
        return past
    steps = await steps_of(status.workflow_id)
    later = [step for step in steps if step["function_id"] > position]
    return past._replace(steps=later, kept={each.key for each in timeline_of(steps)})


async def _origin(past: Past, run_id: str) -> Origin:
    """The stored one, or else a new one that says whether the saga was begun under format 1."""
    status, position = past.status, past.position
    if ORIGIN in past.written:
        stored: Origin = past.written[ORIGIN].copy()
        stored["last"] = max(stored["last"], position)
        return stored
    origin: Origin = {"id": status.workflow_id, "since": 0, "positional": [], "last": position}
    own = [each.key for each in timeline_of(past.steps) if each.key.startswith(run_id)]
    if own and _POSITIONAL.fullmatch(own[0]):
        origin["since"] = position + 1
    elif not own and may_have_run_before(status) and not status.forked_from:
        # Format 1 wrote nothing before its first step, which may have landed.
        origin["positional"] = [] if await _is_newer_than_format_1(status) else [position]
    return origin


async def _is_newer_than_format_1(status: WorkflowStatus) -> bool:
    """Workers of the two formats never run side by side. So it is, if format 2 had run a saga before it was made."""
    return any(HEADER in (each.attributes or ()) for each in await ended_before(status))


def _run_id(past: Past, earlier: str) -> str:
    note, dismissed = past.note, DISMISSED + earlier in past.written
    if note is None and not dismissed:
        return earlier
    # A dismissed saga may only be replayed past its end, as happens if its workflow caught the failure.
    at = note["mark"]["at"] if note and "mark" in note else None
    return run_id_after_restart(
        note or {"run_id": earlier, "name": past.status.name, "label": None},
        past.status.workflow_id,
        begun=any(earlier in step["function_name"] for step in past.steps),
        progress=past.progress,
        dismissed=dismissed and not (isinstance(at, int) and 0 < at <= past.progress),
    )


def _forgotten(past: Past, run_id: str) -> list[Item]:
    if past.position > past.last:
        return []
    note, header = past.note, past.written[HEADER]
    halt = header.get("halt") if header["run_id"] == run_id else None

    def dropped(items: list[Item]) -> list[Item]:
        return [each for each in items if each["key"] is not None and each["key"] not in past.kept]

    if note is not None and "mark" in note:
        return dropped(note["mark"]["in_doubt"] + note["mark"]["standing"])
    if halt is not None:  # What was in flight never had a checkpoint, so that alone is no sign of a rewind.
        lost = dropped(halt["standing"])
        return lost and lost + halt["in_doubt"]
    return [{"name": "steps from before the rewind", "key": None}] if _may_have_shrunk(past, run_id) else []


def _may_have_shrunk(past: Past, run_id: str) -> bool:
    """Whether a rewind may have dropped steps that are older than all those in the `Flight`."""
    note, decision = past.note, past.written.get(DECISION, {})
    if note is not None and (note.get("wholly_undone") or past.position < past.last):
        return False  # Its barrier tells.
    if FLIGHT in past.written:
        return bool(past.written[FLIGHT]["after"] > max(past.position, past.progress))
    # A rewind or a resume starts the count of attempts again.
    reopened = decision.get("halted") and decision["run_id"] == run_id
    return note is None and not reopened and (past.status.recovery_attempts or 0) <= 1


def _unanswered(past: Past) -> list[Begun]:
    if not past.may_have_run or ORIGIN not in past.written:
        return []
    first = past.written[ORIGIN].get("first")
    begun = begun_in(past.written[FLIGHT]) if FLIGHT in past.written else [first] if first else []
    decision = past.written.get(DECISION, {})
    vouched = decision["run_id"] if decision.get("halted") and decision["verb"] == "rollback" else None
    return [
        each for each in begun if "doubted_at" in each or (each["key"] not in past.kept and each["key"][:32] != vouched)
    ]
