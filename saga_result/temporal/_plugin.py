"""`SagaPlugin`: registers steps on a worker, and sets up its sandbox."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from temporalio.exceptions import ApplicationError, FailureError
from temporalio.plugin import SimplePlugin
from temporalio.worker import (
    ExecuteWorkflowInput,
    Interceptor,
    WorkerConfig,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowRunner,
)
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from saga_result._engine import check_bound, step_of, steps_in
from saga_result.temporal._activity import as_activity
from saga_result.temporal._inquiry import find_lost_task, inquire
from saga_result.temporal._keeper import Keeper
from saga_result.temporal._stub import activity_type


class SagaPlugin(SimplePlugin):
    """Give this to a `Worker`, or to a `Replayer`, in `plugins=[...]`.

    `steps` are the steps and undos that the worker runs, each as an activity of the step's name. Give a method bound to
    its instance, or give the instance to register all of its steps. `instances` does the same for several of one
    class, each under the name that its `stub` is given. Two steps of one name are refused, and so is a step without
    annotations.
    """

    def __init__(self, *, steps: Iterable[object] = (), instances: Mapping[str, object] | None = None) -> None:
        by_name: dict[str, Callable[..., Any]] = {}
        owners = [*((None, each) for each in steps), *(instances or {}).items()]
        for owner, build in ((owner, found) for owner, given in owners for found in steps_in(given)):
            step = step_of(build)
            if step.engine is not None:  # An existing activity, or a step that runs in the workflow.
                continue
            name = activity_type(step.name, owner)
            if by_name.setdefault(name, build) != build:
                raise ValueError(
                    f"two steps are named {name!r}: give one another name with @step(name=...), or name two instances "
                    "of one class in SagaPlugin(instances={...})"
                )
            check_bound(build)
        super().__init__(
            "saga_result.SagaPlugin",
            activities=[as_activity(name, build) for name, build in by_name.items()],
            workflow_runner=_sandbox,
            interceptors=[_Interceptor()],
        )

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        config = super().configure_worker(config)
        activities = config.get("activities") or []
        if config.get("workflows") and inquire not in activities:
            # They are only ever local. A worker with no other activity must not start taking those of its task queue.
            config["no_remote_activities"] = config.get("no_remote_activities", False) or not activities
            config["activities"] = [*activities, inquire, find_lost_task]
        return config


class _Interceptor(Interceptor):
    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        return _FailAfterUndos


class _FailAfterUndos(WorkflowInboundInterceptor):
    """A bug fails only the workflow task, so that a deploy can mend it. But no mended code could replay the undos that
    have run for that bug. So if one of those exceptions leaves the workflow, it fails the workflow.
    """

    async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
        try:
            return await super().execute_workflow(input)
        except Exception as error:
            keeper = Keeper.existing()
            if isinstance(error, FailureError) or keeper is None or not any(error is each for each in keeper.unwound):
                raise
            raise ApplicationError(str(error), type=type(error).__name__, non_retryable=True) from error


def _sandbox(runner: WorkflowRunner | None) -> WorkflowRunner:
    """Loaded anew for each workflow, these would cost more than the workflow, and there would be two `Failure`s."""
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    restrictions = runner.restrictions.with_passthrough_modules("returns", "saga_result", "typing_extensions")
    return dataclasses.replace(runner, restrictions=restrictions)
