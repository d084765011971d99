"""Reading and writing the system database from inside a workflow, without spending a checkpoint on it."""

import asyncio
from collections.abc import Callable, Mapping
from contextvars import Context
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

import dbos
from dbos import DBOS, StepInfo, WorkflowStatus
from dbos import error as errors

from saga_result._engine import running_loop

T = TypeVar("T")

_IDS_IN_A_QUERY = 900  # An older SQLite takes 999 parameters.
_SIGNS_OF_SHUTDOWN = ("before DBOS was launched", "No DBOS was created yet", "cannot schedule new futures")


def is_shutdown(exception: BaseException) -> bool:
    """Whether it comes of `DBOS.destroy()`, which has no exception of its own. The workflow then stays `PENDING`."""
    is_of_dbos = type(exception) in (errors.DBOSException, RuntimeError)
    return is_of_dbos and any(sign in str(exception) for sign in _SIGNS_OF_SHUTDOWN)


def can_store_exceptions() -> bool:
    """A serializer of the user's own may not. DBOS has no public way to ask which it has, so if in doubt, say no."""
    try:
        return dbos._dbos._get_dbos_instance()._serializer.name() == "py_pickle"
    except (AttributeError, errors.DBOSException):
        return False


def batches_of(workflows: list[T]) -> list[list[T]]:
    """Each is few enough to name in one query."""
    return [workflows[first : first + _IDS_IN_A_QUERY] for first in range(0, len(workflows), _IDS_IN_A_QUERY)]


async def _outside_the_workflow(query: Callable[[], T]) -> T:
    """In an empty context, DBOS does not know that a workflow is asking."""
    return Context().run(query) if running_loop() is None else await asyncio.to_thread(Context().run, query)


async def statuses_of(workflow_ids: list[str]) -> list[WorkflowStatus]:
    query = partial(DBOS.list_workflows, workflow_ids=workflow_ids, load_input=False, load_output=False)
    return await _outside_the_workflow(query)


async def status_of(workflow_id: str) -> WorkflowStatus | None:
    return next(iter(await statuses_of([workflow_id])), None)


async def ended_before(status: WorkflowStatus) -> list[WorkflowStatus]:
    """Some of the latest workflows of its application version that had ended by the time that this one was made."""
    made = datetime.fromtimestamp((status.created_at or 0) / 1000, UTC).isoformat()
    query = partial(
        DBOS.list_workflows,
        completed_before=made,
        app_version=status.app_version,
        limit=1000,
        sort_desc=True,
        load_input=False,
        load_output=False,
    )
    return await _outside_the_workflow(query)


async def steps_of(workflow_id: str, *, outputs: bool = False) -> list[StepInfo]:
    return await _outside_the_workflow(partial(DBOS.list_workflow_steps, workflow_id, load_output=outputs))


async def merge_attributes(workflow_id: str, attributes: Mapping[str, object]) -> None:
    await _outside_the_workflow(partial(DBOS.update_workflow_attributes, workflow_id, dict(attributes), merge=True))
