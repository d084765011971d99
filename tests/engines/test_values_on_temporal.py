import uuid
from datetime import timedelta

from saga_result import temporal
from tests.conformance.runners import temporal_worker
from tests.engines.value_workflows import Echo, echo, everything


def test_values_cross_the_sandbox_both_ways(background, temporal_client):
    queue = uuid.uuid4().hex
    config = {"workflows": [Echo], "plugins": [temporal.SagaPlugin(steps=[echo])]}
    with temporal_worker(background, temporal_client, queue, **config):
        run = temporal_client.execute_workflow(Echo.run, id=queue, task_queue=queue, run_timeout=timedelta(seconds=20))
        assert background(run) == repr(everything())
