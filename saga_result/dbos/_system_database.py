"""DBOS's side of an operator: reading the system database's workflows, and reaching them with a rewind or a message."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from dbos import DBOSClient, StepInfo, WorkflowStatus
from dbos import error as errors
from sqlalchemy import text
from sqlalchemy.exc import SQLAlchemyError

from saga_result import OperatorError
from saga_result._engine import (
    HEADER,
    Decision,
    Engine,
    Mark,
    Moment,
    Workflow,
    bound_by,
    notes_in,
    of_saga_types,
    printable,
)
from saga_result.dbos._checkpoints import POLL
from saga_result.dbos._database import batches_of
from saga_result.dbos._notes import (
    ACTIVE,
    DECISION,
    DISMISSED,
    FLIGHT,
    HEARING,
    OPEN,
    STUCK,
    WAITING,
    begun_in,
    is_forked_copy,
    is_ours,
    may_have_run_before,
    timeline_of,
    written_on,
)

_HALTED = {"CANCELLED": "cancelled or timed out", "MAX_RECOVERY_ATTEMPTS_EXCEEDED": "out of recovery attempts"}
_FAILED = [*_HALTED, "ERROR"]
_FLAGGED_IN_SQLITE = f"""SELECT workflow_uuid FROM workflow_status WHERE json_extract(attributes, '$."{STUCK}"')"""
_ENDING = 2.0  # Seconds to wait for a workflow that has left its mark, and may be just about to fail.


class SystemDatabase(Engine):
    def __init__(self, client: DBOSClient) -> None:
        self._client = client
        self._list: Callable[..., list[WorkflowStatus]] = partial(
            client.list_workflows, load_input=False, load_output=False
        )

    @staticmethod
    @contextmanager
    def reaching() -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, errors.DBOSException) as error:
            reason = printable(str(getattr(error, "orig", error)).strip().partition("\n")[0])
            raise OperatorError(f"the DBOS system database cannot be used: {reason}") from error

    async def candidates(self) -> Sequence[Workflow]:
        rows = self._flagged() + self._list(status=_FAILED)
        rows = list({row.workflow_id: row for row in rows if not is_forked_copy(row)}.values())
        noted = [row for row in rows if HEADER in (row.attributes or ())]
        unnoted = [(row.name, row) for row in rows if HEADER not in (row.attributes or ()) and row.status in _FAILED]

        async def ran_a_saga(row: WorkflowStatus) -> bool:
            return any(map(is_ours, self._steps(row.workflow_id)))

        old = await of_saga_types(unnoted, {row.name for row in noted}, ran_a_saga)
        flagged = [row for row in noted if row.attributes and (row.attributes[STUCK] or row.attributes[OPEN])]
        return [self._workflow(row) for row in flagged + old]

    def _flagged(self) -> list[WorkflowStatus]:
        """At least all those that have the flag `STUCK`."""
        with suppress(errors.DBOSException):
            return self._list(attributes={STUCK: True})
        # DBOS will not search SQLite by attribute, and has no public way to run a query. If that changes, read all.
        try:
            with self._client._sys_db.engine.connect() as database:
                ids = list(database.scalars(text(_FLAGGED_IN_SQLITE)))
        except (AttributeError, SQLAlchemyError):
            return self._list()
        return [row for batch in batches_of(ids) for row in self._list(workflow_ids=batch)]

    async def workflows(self, id: str) -> Sequence[Workflow]:
        return [self._workflow(row) for row in self._list(workflow_ids=[id])]

    def _workflow(self, row: WorkflowStatus) -> Workflow:
        written = written_on(row)
        halted = None if row.status in ACTIVE or is_forked_copy(row) else self._halted(row, written)
        since = (row.updated_at or 0) / 1000
        marked = {key: note for key, note in notes_in(written).items() if "mark" in note}
        marks = [note["mark"]["at"] for note in marked.values()]
        decision = stored if (stored := written.get(DECISION)) and stored.get("at") in marks else None
        if decision is not None and row.status not in ACTIVE:
            written |= {key: bound_by([decision], note) for key, note in marked.items()}
        return Workflow(row.workflow_id, row.name, written, row.status in ACTIVE, halted, since, decision)

    def _halted(self, row: WorkflowStatus, written: dict[str, Any]) -> str | None:
        header = written.get(HEADER)
        if header is None:
            return _HALTED.get(row.status, "failed") if row.status in _FAILED else None
        if "halt" in header:
            return _HALTED.get(row.status) or header["halt"]["error"]
        if not header["open"] or row.status not in _FAILED:
            return None
        steps = self._steps(row.workflow_id)
        ours = [step["function_name"] for step in steps if is_ours(step)]
        # A saga that succeeds at the first go writes nothing at its end, so it is still open after that.
        has_note = any(note["run_id"] == header["run_id"] for note in notes_in(written).values())
        is_waiting = bool(ours) and ours[-1].startswith(WAITING)
        went_on = any(header["run_id"] in name for name in ours) and not is_ours(steps[-1])
        # A workflow from a queue shows no sign of a rewind, so look for what a saga that ended would not have left.
        is_cut_short = row.status in _HALTED or may_have_run_before(row) or _was_left_unfinished(written, steps)
        if has_note or is_waiting or (is_cut_short and not went_on):
            return _HALTED.get(row.status, "failed before it got back to the saga")
        return None

    async def timeline(self, workflow: Workflow) -> list[Moment]:
        return timeline_of(self._client.list_workflow_steps(workflow.id))

    async def is_dismissed(self, workflow: Workflow, run_id: str) -> bool:
        return DISMISSED + run_id in workflow.written

    async def went_on(self, workflow: Workflow, mark: Mark) -> bool:
        if workflow.active and mark["parked"]:
            return False
        waits = ("DBOS.recv", "DBOS.sleep") if mark["parked"] else ()
        steps = self._steps(workflow.id)
        later = [step["function_name"] for step in steps if step["function_id"] >= int(mark["at"])]
        # With no checkpoint just before the mark, a rewind has cut the workflow's history short.
        reached = any(step["function_id"] >= int(mark["at"]) - 1 for step in steps)
        intact = mark["at"] != 0 and (workflow.active or reached)
        return not intact or any(name not in (HEARING, *waits) for name in later)

    async def deliver(self, workflow: Workflow, mark: Mark | None, decision: Decision) -> None:
        client, id = self._client, workflow.id
        waits = workflow.active and (mark is None or mark["parked"] or workflow.decision is not None)
        if workflow.active and not waits:
            self._wait_for_its_end(id)
        self._store(workflow, decision)
        if decision["verb"] == "dismiss":  # It must hold even if the workflow is cancelled before it hears.
            await self.dismiss(workflow, decision)
        if not waits:
            self._rewind(id, mark)
        elif mark is not None:
            client.send(id, None, HEARING)

    def _store(self, workflow: Workflow, decision: Decision) -> None:
        """DBOS cannot compare and set. So look, write, let any rival who has looked too write, and look again.

        The pause also outlasts `POLL`, so that a running saga starts no step after its rollback has been stored.
        """

        def stored() -> object:
            return [written_on(row).get(DECISION) for row in self._list(workflow_ids=[workflow.id])]

        mine = {**decision, "nonce": uuid.uuid4().hex}
        if stored() == [workflow.written.get(DECISION)]:
            self._client.update_workflow_attributes(workflow.id, {DECISION: mine}, merge=True)
            time.sleep(2 * POLL)
            if stored() in ([mine], [None]):  # A workflow clears a decision once it has heard it.
                return
        raise OperatorError(f"another operator has just decided on '{printable(workflow.id)}': look again")

    def _rewind(self, id: str, mark: Mark | None) -> None:
        """To the mark, or else to the end, which loses nothing."""
        after_last = max((step["function_id"] for step in self._steps(id)), default=0) + 1
        try:
            self._client.rewind_workflow(id, start_step=int(mark["at"]) if mark else after_last)
        except errors.DBOSException:
            raise OperatorError(f"another operator has just reopened '{printable(id)}'") from None

    def _wait_for_its_end(self, id: str) -> None:
        until = time.monotonic() + _ENDING
        while any(row.status in ACTIVE for row in self._list(workflow_ids=[id])):
            if time.monotonic() > until:
                raise OperatorError(
                    f"the workflow '{printable(id)}' is still running, and can be reopened once it ends"
                )
            time.sleep(POLL)

    async def dismiss(self, workflow: Workflow, decision: Decision) -> None:
        marks = [note for note in notes_in(workflow.written).values() if "mark" in note]
        others = [note for note in marks if DISMISSED + note["run_id"] not in workflow.written]
        still_stuck = any(note["run_id"] != decision["run_id"] for note in others) or workflow.halted is not None
        changes = {DISMISSED + decision["run_id"]: True, STUCK: still_stuck}
        self._client.update_workflow_attributes(workflow.id, changes, merge=True)

    def _steps(self, id: str) -> list[StepInfo]:
        return self._client.list_workflow_steps(id, load_output=False)


def _was_left_unfinished(written: dict[str, Any], steps: list[StepInfo]) -> bool:
    kept = {each.key for each in timeline_of(steps)}
    was_reopened = bool(written.get(DECISION, {}).get("halted"))
    return was_reopened or (FLIGHT in written and any(each["key"] not in kept for each in begun_in(written[FLIGHT])))
