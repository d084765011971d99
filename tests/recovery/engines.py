"""Each engine behind the same few calls."""

import inspect
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress

from dbos import DBOS, DBOSClient, SetWorkflowID
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError
from temporalio.worker import Replayer

from saga_result import OperatorError, dbos, temporal
from saga_result._core.turns import drive
from tests.conformance.runners import ONCE, blocking, launched, temporal_worker
from tests.recovery.services import PLANS, STEPS, No, Plan, follow
from tests.recovery.workflows import Follow


def eventually(find, what="it"):
    """Engines carry decisions out, and update their searches, in their own time."""
    until = time.monotonic() + 45
    while not (found := find()):
        assert time.monotonic() < until, f"{what} never happened"
        time.sleep(0.05)
    return found


class Engine:
    def start(self, saga=None, *, on_error="raise", engine_options=None, **options):
        id = uuid.uuid4().hex
        PLANS[id] = Plan(saga or Plan.saga, {"retry": ONCE, **options}, on_error)
        self.launch(id, **engine_options or {})
        return id

    def strand(self, saga=None, **options):
        id = self.start(saga, **options)
        self.outcome(id)
        return id

    def listed(self, id):
        return [saga for saga in self.operator.stuck() if saga.id == id]

    def find(self, id):
        return eventually(lambda: self.listed(id), "being listed")[-1]

    def is_settled(self, id):
        with suppress(OperatorError):
            self.operator.show(id)
            return False
        return not self.listed(id)


class Dbos(Engine):
    def __init__(self, url, is_async):
        @DBOS.workflow(name="follow")
        def follow_blocking():
            return drive(follow(PLANS[DBOS.workflow_id.partition("+")[0]], blocking(dbos.run)))

        @DBOS.workflow(name="follow_async")
        async def follow_async():
            return await follow(PLANS[DBOS.workflow_id.partition("+")[0]], dbos.run_async)

        self.url, self.workflow = url, follow_async if is_async else follow_blocking
        self.arguments = ["--dbos", url]

    def launch(self, id):
        with SetWorkflowID(id):
            DBOS.start_workflow(self.workflow)

    def outcome(self, id):
        """The `Result`, or the exception."""
        try:
            return DBOS.retrieve_workflow(id).get_result(polling_interval_sec=0.02)
        except Exception as error:
            return error

    def is_running(self, id):
        return DBOS.get_workflow_status(id).status == "PENDING"

    def halt(self, id):
        DBOS.cancel_workflow(id)

    def restart(self, id, *, at=None):
        """From its start, or from where the step `at` is about to be called."""
        steps = (step for step in DBOS.list_workflow_steps(id) if step["function_name"].startswith(f"{at} "))
        DBOS.rewind_workflow(id, start_step=next(steps)["function_id"] if at else 1)

    def fork(self, id, step=1):
        with SetWorkflowID(f"{id}+{uuid.uuid4().hex}"):
            return DBOS.fork_workflow(id, step).workflow_id

    def stored(self, id):
        return repr(DBOS.get_workflow_status(id).attributes)


@contextmanager
def on_dbos(url, is_async):
    with launched(url, lambda: Dbos(url, is_async)) as engine:
        client = DBOSClient(system_database_url=url)
        engine.operator = dbos.Operator(client)
        try:
            yield engine
        finally:
            client.destroy()


class Waiting:
    """An async operator, called from a plain test."""

    def __init__(self, operator, wait):
        for name, method in inspect.getmembers(operator, inspect.iscoroutinefunction):
            setattr(self, name, lambda *args, method=method, **kwargs: wait(method(*args, **kwargs)))


class Temporal(Engine):
    def __init__(self, wait, client, local):
        self.wait, self.client, self.local, self.queue = wait, client, local, uuid.uuid4().hex
        self.operator = Waiting(temporal.Operator(client), wait)
        self.arguments = ["--temporal", client.service_client.config.target_host]
        self.workers = ExitStack()

    def restart_worker(self, **config):
        self.workers.close()
        config |= {"workflows": [Follow], "plugins": [temporal.SagaPlugin(steps=STEPS)], "max_cached_workflows": 0}
        self.workers.enter_context(temporal_worker(self.wait, self.client, self.queue, **config))

    def launch(self, id, **options):
        self.wait(self.client.start_workflow(Follow.run, self.local, id=id, task_queue=self.queue, **options))

    def handle(self, id):
        return self.client.get_workflow_handle_for(Follow.run, id)

    def outcome(self, id):
        try:
            return self.wait(temporal.result_of(self.handle(id), No), 60)
        except WorkflowFailureError as failure:
            return failure.cause
        except Exception as error:
            return error
        finally:
            replayer = Replayer(workflows=[Follow], plugins=[temporal.SagaPlugin()])
            self.wait(replayer.replay_workflow(self.wait(self.handle(id).fetch_history())))

    def is_running(self, id):
        return self.wait(self.handle(id).describe()).close_time is None

    def halt(self, id):
        self.wait(self.handle(id).terminate())

    def restart(self, id, *, at=None):
        events = self.wait(self.handle(id).fetch_history()).events
        if at is None:
            task = next(
                event.event_id for event in events if event.HasField("workflow_task_completed_event_attributes")
            )
        else:
            scheduled = (event.activity_task_scheduled_event_attributes for event in events)
            task = next(each.workflow_task_completed_event_id for each in scheduled if each.activity_type.name == at)
        self.reset(id, task)

    def reset(self, id, task):
        request = ResetWorkflowExecutionRequest(
            namespace=self.client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=id, run_id=self.wait(self.handle(id).describe()).run_id),
            workflow_task_finish_event_id=task,
            request_id=uuid.uuid4().hex,
            reason="by hand",
        )
        self.wait(self.client.workflow_service.reset_workflow_execution(request))

    def stored(self, id):
        return repr(self.wait(self.wait(self.handle(id).describe()).memo()))


@contextmanager
def on_temporal(wait, client, local):
    engine = Temporal(wait, client, local)
    with engine.workers:
        engine.restart_worker()
        yield engine
