"""The Temporal workflows, apart from the rest because the sandbox loads their module for each run."""

from datetime import timedelta
from functools import partial

from temporalio import workflow
from temporalio.exceptions import ActivityError

with workflow.unsafe.imports_passed_through():
    from returns.pipeline import is_successful

    from benchmarks.durable.work import Booking, Job, bookings, by_hand
    from saga_result import temporal


@workflow.defn
class Ours:
    @workflow.run
    async def run(self, job: Job, local: bool) -> bool:
        return is_successful(await temporal.run_async(bookings(job), route=temporal.Route(local=local)))


@workflow.defn
class ByHand:
    @workflow.run
    async def run(self, job: Job) -> bool:
        call = partial(workflow.execute_activity, start_to_close_timeout=timedelta(seconds=60))
        return await by_hand(job, partial(call, "book", result_type=Booking), partial(call, "cancel"), ActivityError)
