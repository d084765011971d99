from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from saga_result import temporal
    from tests.database.orders import SHOPS, sell


@workflow.defn
class Sell:
    @workflow.run
    async def run(self) -> str:
        return repr(await temporal.run_async(sell(SHOPS[workflow.info().task_queue])))
