from functools import partial

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from saga_result import temporal
    from tests.recovery.services import PLANS, Receipt, follow


@workflow.defn
class Follow:
    @workflow.run
    async def run(self, local: bool) -> Receipt:
        run = partial(temporal.run_async, route=temporal.Route(local=local))
        return temporal.unwrap_or_fail(await follow(PLANS[workflow.info().workflow_id], run))
