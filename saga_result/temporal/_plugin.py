"""`SagaPlugin`: registers steps on a worker, and sets up its sandbox."""

import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from temporalio.common import HeaderCodecBehavior
from temporalio.exceptions import ApplicationError, FailureError
from temporalio.plugin import SimplePlugin
from temporalio.worker import (
    ExecuteWorkflowInput,
    HandleSignalInput,
    HandleUpdateInput,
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
from saga_result.temporal._worker import ThisWorker


class SagaPlugin(SimplePlugin):
    """Registers steps on a worker, and sets up its sandbox. Give it to a `Worker` or a `Replayer`, in `plugins=[...]`.

    Every worker that runs a saga's workflow or its activities needs one, even with no steps.

    Args:
        steps: The steps and undos that the worker runs, each as an activity of the step's name. Give a function, a
            method bound to its instance, or an instance to register all of its steps.
        instances: Several instances of one class, each under the name that its `stub` is given.

    Raises:
        ValueError: Two steps have the same name.
        TypeError: Something given is not a step, a method has no instance, or a step's annotations are missing or
            name what cannot be stored.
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
        self._steps = by_name.keys()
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
        interceptors = config.get("interceptors") or []
        worker = next(
            (each for each in interceptors if isinstance(each, ThisWorker)), None
        )  # Several plugins share it.
        if worker is None:
            config["interceptors"] = [*interceptors, worker := ThisWorker()]
        client = config["client"].config(active_config=True)
        has_codec = client["data_converter"].payload_codec is not None
        worker.exposes_headers = has_codec and client["header_codec_behavior"] is HeaderCodecBehavior.NO_CODEC
        worker.takes_activities = not config.get("no_remote_activities")
        worker.steps.update(self._steps)
        return config


class _Interceptor(Interceptor):
    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        return _FailAfterUndos


class _FailAfterUndos(WorkflowInboundInterceptor):
    """A bug fails only the workflow task, so that a deploy can mend it. But no mended code could replay the undos that
    have run for that bug. So if one of those exceptions leaves the workflow, it fails the workflow,
    or the update that it leaves.
    """

    async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
        return await _failing_after_undos(super().execute_workflow(input))

    async def handle_update_handler(self, input: HandleUpdateInput) -> Any:
        return await _failing_after_undos(super().handle_update_handler(input))

    async def handle_signal(self, input: HandleSignalInput) -> None:
        await _failing_after_undos(super().handle_signal(input))


async def _failing_after_undos(work: Awaitable[Any]) -> Any:
    try:
        return await work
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
