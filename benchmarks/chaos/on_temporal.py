"""The storm on Temporal. As a program, it is a worker."""

import asyncio
import os
import shutil
import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from random import Random
from typing import Any

from temporalio import workflow
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import RetryPolicy
from temporalio.service import RPCError
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Worker

from benchmarks.chaos.bank import Payout
from benchmarks.chaos.payout import OPTIONS, STEPS, Receipt, pay_out, release_for
from saga_result import temporal


@workflow.defn(sandboxed=False)  # It reads its release from outside, which is what a deploy amounts to.
class PayOut:
    @workflow.run
    async def run(self, payout: Payout, local: bool) -> Receipt:
        result = await temporal.run_async(
            pay_out(payout, release_for(payout)),
            route=temporal.Route(local=local),
            park=payout.parks,
            compensate_on_cancel=payout.variant,
            **OPTIONS,
        )
        return temporal.unwrap_or_fail(result)


async def serve(address: str) -> None:
    async with Worker(
        await Client.connect(address),
        task_queue="payouts",
        workflows=[PayOut],
        build_id=os.environ["CHAOS_RELEASE"],
        plugins=[temporal.SagaPlugin(steps=STEPS.values())],
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
    ):
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)  # It ends when the storm does, however that ends.
        os._exit(0)


@asynccontextmanager
async def connected(*, local: bool) -> AsyncIterator["OnTemporal"]:
    """A server of its own, since the verdict is on everything that the namespace lists."""
    async with await WorkflowEnvironment.start_local(
        dev_server_existing_path=shutil.which("temporal"), dev_server_log_level="never"
    ) as server:
        yield OnTemporal(server.client, local)


class OnTemporal:
    workers = 2

    def __init__(self, client: Client, local: bool) -> None:
        self._client, self._operator, self._local = client, temporal.Operator(client), local
        self.records_each_step = not local

    def worker(self, number: int) -> list[str]:
        return ["-m", __name__, self._client.service_client.config.target_host]

    async def start(self, payout: Payout, dice: Random) -> None:
        again = RetryPolicy(initial_interval=timedelta(seconds=0.2), backoff_coefficient=1, maximum_attempts=3)
        await self._client.start_workflow(
            PayOut.run,
            args=[payout, self._local],
            id=payout.id,
            task_queue="payouts",
            task_timeout=timedelta(seconds=3),
            retry_policy=again if dice.random() < 0.3 else None,
        )

    async def is_active(self, id: str) -> bool:
        return (await self._client.get_workflow_handle(id).describe()).status is WorkflowExecutionStatus.RUNNING

    async def describe(self, id: str) -> str:
        handle = self._client.get_workflow_handle(id)
        run, events = await handle.describe(), (await handle.fetch_history()).events
        last = ", ".join(str(each.WhichOneof("attributes")).removesuffix("_event_attributes") for each in events[-4:])
        attempt = run.raw_description.pending_workflow_task.attempt
        return f"{run.status.name}, task attempt {attempt}, last events: {last}; {await run.memo()}"

    async def halt(self, id: str) -> None:
        with suppress(RPCError):  # It has just ended.
            await self._client.get_workflow_handle(id).terminate()

    async def meddle(self, id: str, dice: Random) -> str | None:
        handle = self._client.get_workflow_handle(id)
        try:
            run_id = (await handle.describe()).run_id
            events = (await self._client.get_workflow_handle(id, run_id=run_id).fetch_history()).events
            tasks = [each.event_id for each in events if each.HasField("workflow_task_completed_event_attributes")]
            if await self.is_active(id) and (verb := dice.choice(["terminate", "cancel", None])):
                await getattr(self._client.get_workflow_handle(id, run_id=run_id), verb)()
                return verb
            if not tasks:
                return None
            request = ResetWorkflowExecutionRequest(
                namespace=self._client.namespace,
                workflow_execution=WorkflowExecution(workflow_id=id, run_id=run_id),
                reason="chaos",
                workflow_task_finish_event_id=(at := dice.choice([tasks[0], dice.choice(tasks)])),
                request_id=uuid.uuid4().hex,
            )
            await self._client.workflow_service.reset_workflow_execution(request)
        except RPCError:  # Its status has just changed.
            return None
        return f"reset to {at} of {len(events)}"

    async def operator(self, method: str, *args: object, **options: object) -> Any:
        return await getattr(self._operator, method)(*args, **options)


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
