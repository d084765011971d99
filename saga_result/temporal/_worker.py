"""What `SagaPlugin` does around the activities of one worker, and what it lets that worker's workflows know of it."""

from typing import Any

from temporalio import activity, workflow
from temporalio.worker import (
    ActivityInboundInterceptor,
    ActivityOutboundInterceptor,
    ExecuteActivityInput,
    Interceptor,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

from saga_result.temporal._headers import Briefer, briefing_in
from saga_result.temporal._heartbeats import Heartbeats
from saga_result.temporal._spans import inside


class ThisWorker(Interceptor):
    """Another worker may replay the workflow. So this may shape an activity's options, but never the commands."""

    def __init__(self) -> None:
        self.steps: set[str] = set()
        self.takes_activities = False
        self.exposes_headers = False  # Its client has a codec, which leaves headers out.

    @staticmethod
    def of_workflow() -> "ThisWorker":
        worker: ThisWorker = workflow.extern_functions().get(__name__, ThisWorker)()
        return worker

    def lacks(self, activity_type: str, task_queue: str | None) -> bool:
        """Whether it takes the activities of that queue, and could not run this one."""
        is_own_queue = task_queue in (None, workflow.info().task_queue)
        return self.takes_activities and is_own_queue and activity_type not in self.steps

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        input.unsafe_extern_functions[__name__] = lambda: self
        return _InWorkflow

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _InActivity(next, activity.info().activity_type in self.steps)


class _InWorkflow(WorkflowInboundInterceptor):
    def init(self, outbound: WorkflowOutboundInterceptor) -> None:
        super().init(Briefer(outbound))


class _InActivity(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, is_step: bool) -> None:
        super().__init__(next)
        self._is_step = is_step

    def init(self, outbound: ActivityOutboundInterceptor) -> None:
        self._heartbeats = Heartbeats(outbound)
        super().init(self._heartbeats)

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        briefing = briefing_in(input.headers)
        is_retried_by_workflow = briefing.earlier is not None
        if self._is_step or is_retried_by_workflow:
            self._heartbeats.follow(briefing)
        try:
            with inside(briefing.span):
                return await super().execute_activity(input)
        except Exception as error:
            if is_retried_by_workflow:
                self._heartbeats.add_to(error)
            raise
