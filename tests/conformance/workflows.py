import asyncio
from functools import partial

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from saga_result import temporal
    from tests.conformance.play import play


@workflow.defn
class Play:
    @workflow.run
    async def run(self, case_id: str, local: bool) -> None:
        this = await play(case_id, partial(temporal.run_async, route=temporal.Route(local=local)))
        if isinstance(this.error, asyncio.CancelledError):
            raise this.error
