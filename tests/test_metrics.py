"""`saga_result.otel.Metrics`, against the OpenTelemetry SDK."""

import uuid
from contextlib import suppress

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from returns.result import Failure, Result, Success
from temporalio import workflow
from temporalio.worker import Replayer, Worker

from saga_result import (
    Retry,
    RollbackError,
    Steps,
    fail,
    parallel,
    run,
    saga,
    step,
    succeed,
    temporal,
    with_compensation,
)
from saga_result.otel import Metrics

SECRET = "4111 1111 1111 1111"


@step
def charge(card: str) -> Result[str, str]:
    return Success(card)


@step
def refund(card: str) -> None: ...


@step
def decline(card: str) -> Result[str, str]:
    return Failure(card)


@step(retry=Retry(on=ConnectionError, attempts=3, initial=0))
def drop(card: str) -> Result[str, str]:
    raise ConnectionError(card)


@saga
def order(last=charge, undo=refund) -> Steps[str, str]:
    yield from with_compensation(charge(SECRET), undo)
    return (yield from last(SECRET))


class Meter:
    def __init__(self):
        self.reader = InMemoryMetricReader()
        self.observer = Metrics(MeterProvider([self.reader], shutdown_on_exit=False))

    def run(self, saga, **options):
        with suppress(ConnectionError, RollbackError):
            run(saga, observers=[self.observer], **options)

    def points(self, name):
        resources = self.reader.get_metrics_data().resource_metrics
        found = (metric for each in resources for scope in each.scope_metrics for metric in scope.metrics)
        return [point for metric in found if metric.name == name for point in metric.data.data_points]

    def counts(self, name, *by):
        return {
            tuple(map(point.attributes.get, by)): point.count if name.endswith("duration") else point.value
            for point in self.points(name)
        }


@pytest.fixture
def meter():
    return Meter()


@pytest.mark.parametrize("name", ["saga.runs", "saga.run.duration"])
def test_runs_are_counted_by_how_they_end(meter, name):
    for each in (order(), order(), order(decline), order(drop), order(decline, undo=decline)):
        meter.run(each)
    assert meter.counts(name, "saga.name", "saga.outcome", "saga.stuck", "error.type") == {
        ("order", "committed", False, None): 2,
        ("order", "rolled back", False, "str"): 1,
        ("order", "stopped", True, "ConnectionError"): 1,
        ("order", "rollback failed", True, "RollbackError"): 1,
    }


def test_a_step_in_doubt_counts_once_however_often_it_was_tried(meter):
    meter.run(order(drop))
    assert meter.counts("saga.steps.in_doubt", "saga.step", "error.type") == {("drop", "ConnectionError"): 1}
    assert meter.counts("saga.step.duration", "saga.step", "saga.state") == {
        ("charge", "done"): 1,
        ("drop", "in doubt"): 1,
    }
    assert meter.points("saga.undos.failed") == []


@pytest.mark.parametrize(("undo", "error"), [(decline, "str"), (drop, "ConnectionError"), (lambda _: fail(404), "int")])
def test_an_undo_that_refuses_or_raises_counts_as_a_failed_undo(meter, undo, error):
    meter.run(order(decline, undo))
    assert meter.counts("saga.undos.failed", "error.type") == {(error,): 1}
    assert meter.points("saga.steps.in_doubt") == []


def test_a_step_whose_undo_is_missing_is_in_doubt(meter):
    with pytest.raises(TypeError):
        meter.run(order(undo=lambda _: None))
    assert meter.counts("saga.steps.in_doubt", "saga.step") == {("charge",): 1}


def test_a_branch_that_raises_outside_a_step_is_no_step_in_doubt(meter):
    with pytest.raises(ZeroDivisionError):
        meter.run(parallel(succeed(0).map(lambda zero: 1 / zero), charge(SECRET)))
    assert meter.points("saga.steps.in_doubt") == []
    assert meter.counts("saga.runs", "saga.outcome", "saga.stuck") == {("stopped", False): 1}


def test_durations_are_seconds_by_the_runners_clock(meter):
    times = []
    run(order(), observers=[meter.observer, lambda event: times.append(event.time)])
    [steps], [whole] = meter.points("saga.step.duration"), meter.points("saga.run.duration")
    assert steps.sum == pytest.approx(times[1] - times[0] + times[3] - times[2])
    assert whole.sum >= steps.sum


def test_no_metric_holds_a_value_a_label_or_a_key(meter):
    keys = []
    with pytest.raises(RollbackError):
        run(order(decline, drop), observers=[meter.observer, lambda event: keys.append(event.key)], label="order-7")
    exported = meter.reader.get_metrics_data().to_json()
    assert "saga.undos.failed" in exported
    assert not any(text in exported for text in (SECRET, "order-7", keys[0][:32]))


@workflow.defn(sandboxed=False)
class Counted:
    observer = None

    @workflow.run
    async def run(self) -> None:
        with suppress(RollbackError):
            await temporal.run_async(order(decline, drop), observers=[self.observer])


def test_a_replay_on_temporal_counts_nothing_again(meter, background, temporal_client, monkeypatch):
    monkeypatch.setattr(Counted, "observer", meter.observer)

    async def run_and_replay():
        queue, plugins = uuid.uuid4().hex, [temporal.SagaPlugin(steps=[charge, decline, drop])]
        # With no cache, each workflow task replays all those before it.
        async with Worker(
            temporal_client, task_queue=queue, workflows=[Counted], plugins=plugins, max_cached_workflows=0
        ):
            handle = await temporal_client.start_workflow(Counted.run, id=queue, task_queue=queue)
            await handle.result()
        await Replayer(workflows=[Counted], plugins=plugins).replay_workflow(await handle.fetch_history())

    background(run_and_replay())
    assert meter.counts("saga.runs", "saga.outcome") == {("rollback failed",): 1}
    assert meter.counts("saga.undos.failed", "saga.step") == {("drop",): 1}
    assert meter.counts("saga.step.duration", "saga.step") == {("charge",): 1, ("decline",): 1, ("drop",): 1}
