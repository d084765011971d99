"""What an operator must keep on the server. Each is a workflow that no worker runs, since starting one is atomic."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from temporalio.client import Client
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from saga_result import OperatorError
from saga_result._engine import HEADER, printable, run_id_from
from saga_result.temporal._notes import DISMISSAL, dismissal_id

_LOCK = f"{HEADER}.deciding"
TYPES = (DISMISSAL, _LOCK)
_HELD_FOR = timedelta(seconds=60)  # At most, if the operator is killed.


@asynccontextmanager
async def locked(client: Client, workflow_id: str) -> AsyncIterator[None]:
    """Keep other operators out. The server takes every reset, even a repeated one, and ends the run of the last."""
    try:
        handle = await client.start_workflow(
            _LOCK, id=f"{_LOCK}.{run_id_from(workflow_id)}", task_queue=_LOCK, execution_timeout=_HELD_FOR
        )
    except WorkflowAlreadyStartedError:
        raise OperatorError(
            f"another operator is deciding on '{printable(workflow_id)}': look again in a minute"
        ) from None
    try:
        yield
    finally:
        with suppress(RPCError):  # It ends by itself.
            await handle.terminate(reason="It only kept two operators from deciding at once.")


async def record_dismissal(client: Client, workflow_id: str, run_id: str) -> None:
    with suppress(WorkflowAlreadyStartedError):
        handle = await client.start_workflow(
            DISMISSAL, id=dismissal_id(run_id), task_queue=DISMISSAL, memo={"workflow": workflow_id}
        )
        await handle.terminate(reason="It only records that an operator has dismissed a stuck saga.")
