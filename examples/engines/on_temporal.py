import asyncio
import shutil
import uuid

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from temporalio.testing import WorkflowEnvironment
    from temporalio.worker import Worker

    from saga_result import temporal

    from engines import Show
    from transfer_money import Bank, Entry, Transfer


@workflow.defn
class TransferMoney:
    @workflow.run
    async def run(self, order: Transfer) -> Entry:
        saga = temporal.stub(Bank).transfer(order)
        # With a heartbeat, a lost worker is noticed in seconds and not at the step's timeout.
        return temporal.unwrap_or_fail(await temporal.run_async(saga, route=temporal.Route(heartbeat=3)))


async def start_server() -> WorkflowEnvironment:
    """A development server on loopback. The SDK downloads one if `temporal` is not on the PATH."""
    return await WorkflowEnvironment.start_local(
        dev_server_existing_path=shutil.which("temporal"), dev_server_log_level="never"
    )


def run_all(bank: Bank, orders: list[Transfer], show: Show) -> None:
    async def main() -> None:
        plugin = temporal.SagaPlugin(steps=[bank])
        async with (
            await start_server() as server,
            Worker(server.client, task_queue="bank", workflows=[TransferMoney], plugins=[plugin]),
        ):
            for order in orders:
                handle = await server.client.start_workflow(
                    TransferMoney.run, order, id=uuid.uuid4().hex, task_queue="bank"
                )
                show(order, await temporal.result_of(handle, bank.transfer))

    asyncio.run(main())
