"""What passes between a workflow and its activities besides arguments and answers, and what is missing or mocked."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from returns.result import Failure, Success
from temporalio import activity
from temporalio.client import Client, WorkflowUpdateFailedError, WorkflowUpdateStage
from temporalio.common import HeaderCodecBehavior
from temporalio.contrib.opentelemetry import OpenTelemetryPlugin, TracingInterceptor, create_tracer_provider
from temporalio.converter import DataConverter
from temporalio.exceptions import ApplicationError

from saga_result import Retry, RollbackError, parallel, step, temporal, with_compensation
from saga_result.otel import Tracing
from tests.conformance.world import STEPS, No, do, in_turn, undo, undoable, world
from tests.engines import temporal_workflows as flows
from tests.engines.test_temporal import Harness, Reversing
from tests.recovery.engines import eventually

THRICE = Retry(on=Exception, attempts=3, initial=0)


@pytest.fixture
def on(background, temporal_client):
    world.reset()
    return Harness(background, temporal_client)


def serving(on, *steps, **config):
    return on.worker(plugins=[temporal.SagaPlugin(steps=[*STEPS, *steps]), *config.pop("plugins", ())], **config)


def progress():
    """Fail twice, and leave a checkpoint the first time only."""
    info = activity.info()
    world.effects.append((info.attempt, list(info.heartbeat_details)))
    if info.attempt == 1:
        activity.heartbeat("s3cret", b"\xff")
    if info.attempt < 3:
        raise ConnectionError


RESUMED = [(1, []), (2, ["s3cret", b"\xff"]), (3, ["s3cret", b"\xff"])]


@activity.defn
async def resuming() -> None:
    progress()


@activity.defn
def resuming_on_a_thread() -> None:
    progress()


@pytest.mark.parametrize("is_async", [True, False])
def test_our_heartbeats_repeat_a_steps_own_details(on, is_async):
    release = threading.Event()

    def blocking() -> None:
        activity.heartbeat(done := [1])
        done.append(2)
        release.wait(30)

    async def awaiting() -> None:
        activity.heartbeat(done := [1])
        done.append(2)
        await asyncio.to_thread(release.wait, 30)

    beats = {}

    def has_beaten_thrice():
        for each in on.wait(handle.describe()).raw_description.pending_activities:
            if each.HasField("last_heartbeat_time"):
                beats[each.last_heartbeat_time.ToNanoseconds()] = [one.data for one in each.heartbeat_details.payloads]
        return len(beats) >= 3

    work = step(awaiting if is_async else blocking)
    with serving(on, work):
        handle = on.start(work(), route=temporal.Route(heartbeat=2))
        eventually(has_beaten_thrice)
        release.set()
        on.result(handle)
    assert list(beats.values())[-2:] == [[b"[1]"]] * 2


@pytest.mark.parametrize("existing", [resuming, resuming_on_a_thread])
def test_an_existing_activity_keeps_its_attempt_number_and_its_heartbeat_details(on, existing):
    with ThreadPoolExecutor(1) as pool, serving(on, activities=[existing], activity_executor=pool):
        assert on.result(on.start(temporal.activity_step(existing, retry=THRICE)())) == Success(None)
    assert world.effects == RESUMED


def test_an_existing_activity_keeps_its_details_when_its_worker_is_lost(on):
    @activity.defn
    async def vanishing() -> list[int]:
        if activity.info().attempt == 1:
            activity.heartbeat(7)
            activity.raise_complete_async()
        return list(activity.info().heartbeat_details)

    with serving(on, activities=[vanishing]):
        handle = on.start(temporal.activity_step(vanishing, retry=THRICE)(), route=temporal.Route(heartbeat=1))
        assert on.result(handle) == Success([7])


def test_a_step_that_the_workflow_retries_keeps_its_details(on):
    @step
    async def work() -> None:
        world.effects.append(list(activity.info().heartbeat_details))
        if len(world.effects) == 1:
            activity.heartbeat(7)
            raise ConnectionError

    with serving(on, work):
        on.result(on.start(work(), retry=Retry(when=lambda _: True, initial=0)))
    assert world.effects == [[], [7]]


def test_the_failure_that_carried_the_details_keeps_its_own_cause(on):
    @activity.defn
    async def failing() -> None:
        activity.heartbeat(7)
        raise ApplicationError("no", 1, type="Refused") from KeyError()

    read = {"Refused": lambda failure: No(f"{list(failure.details)} {failure.cause.type}")}
    with serving(on, activities=[failing]):
        assert on.result(on.start(temporal.activity_step(failing, fails=read)())) == Failure(No("[1] KeyError"))


@pytest.mark.parametrize("headers", list(HeaderCodecBehavior))
def test_details_never_get_past_a_codec(on, headers):
    plain, codec = on.client, DataConverter(payload_codec=Reversing())
    on.client = Client(**{**plain.config(), "data_converter": codec, "header_codec_behavior": headers})
    with serving(on, activities=[resuming]):
        handle = on.start(temporal.activity_step(resuming, retry=THRICE)().catch(ConnectionError, lambda _: No("")))
        on.result(handle)
    assert len(world.effects) == 3
    assert (world.effects == RESUMED) is (headers is HeaderCodecBehavior.CODEC)
    assert not any(b"s3cret" in each.SerializeToString() for each in on.events(plain.get_workflow_handle(handle.id)))


@activity.defn
async def throttled(seconds: float) -> None:
    world.effects.append(seconds)
    if len(world.effects) == 1:
        raise ApplicationError("slow down", next_retry_delay=timedelta(seconds=seconds))


@step
async def throttled_step(seconds: float) -> None:
    await throttled(seconds)


def test_an_existing_activity_says_how_long_to_wait(on):
    with serving(on, activities=[throttled]):
        handle = on.start(temporal.activity_step(throttled, retry=Retry(on=Exception, initial=50))(0.25))
        on.result(handle)
    timers = [each.timer_started_event_attributes for each in on.events(handle)]
    assert [each.start_to_fire_timeout.ToMilliseconds() for each in timers if each.timer_id] == [250]


@pytest.mark.parametrize("work", [temporal.activity_step(throttled), throttled_step], ids=["existing", "step"])
def test_a_wait_that_would_pass_the_limit_ends_the_retries(on, work):
    with serving(on, throttled_step, activities=[throttled]):
        failure = on.failure(on.start(work(3600), retry=Retry(on=Exception, initial=0, within=600)))
    assert (failure.cause.message, world.effects) == ("slow down", [3600])


def test_result_of_reads_an_update(on):
    with on.worker(workflows=[flows.Updated]):
        handle = on.launch(flows.Updated.run)

        def update(made, **options):
            return handle.execute_update(flows.Updated.play, on.case(made, **options))

        assert on.result(update(do("a"))) == Success("a")
        assert on.result(update(in_turn(undoable("b"), do("c", "refuse")))) == Failure(No("c"))
        stage = WorkflowUpdateStage.ACCEPTED
        started = on.wait(handle.start_update(flows.Updated.play, on.case(do("d", "refuse")), wait_for_stage=stage))
        assert on.result(started) == Failure(No("d"))
        with pytest.raises(RollbackError):
            on.result(update(in_turn(undoable("e", undo_script=("refuse",)), do("f", "refuse"))))
        with pytest.raises(WorkflowUpdateFailedError) as raised:
            on.result(update(undoable("g").map(lambda _: {}["bug"]), compensate_on=(Exception,)))
        assert (raised.value.cause.type, world.effects[-1]) == ("KeyError", "undo g")
        on.wait(handle.terminate())


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("answer", [None, b"\xff", {"number": 1}])
def test_a_plain_activity_under_a_steps_name_fails_the_workflow_and_names_the_fix(on, answer, local):
    @activity.defn(name="do")
    async def mock(request):
        world.effects.append("mock")
        return answer

    with on.worker(activities=[mock], plugins=[temporal.SagaPlugin()]):
        failure = on.failure(on.start(do("a"), route=temporal.Route(local=local)))
    assert "'do' ran, but it is a plain activity" in failure.message and "@step(name=...)" in failure.message
    assert world.effects == ["mock"]


@pytest.mark.parametrize(
    "options",
    [{}, {"route": temporal.Route(local=True)}, {"retry": Retry(when=lambda _: True, initial=600)}],
    ids=["default", "local", "retried by the workflow"],
)
def test_an_undo_that_is_not_registered_is_named_at_once_and_stays_pending(on, options):
    with on.worker(plugins=[temporal.SagaPlugin(steps=[do])]), pytest.raises(RollbackError) as raised:
        on.result(on.start(in_turn(undoable("a"), do("b", "refuse")), **options))
    ((name, error),) = raised.value.failures
    assert (name, len(raised.value.pending)) == ("undo", 1)
    assert "is not registered on th" in str(error)


def test_an_undo_that_only_another_worker_lacks_waits_for_its_deploy(on, caplog):
    other = Harness(on.wait, on.client)
    with on.worker():
        with other.worker(workflows=[], plugins=[temporal.SagaPlugin(steps=[do])]):
            routes = {undo: temporal.Route(task_queue=other.queue)}
            handle = on.start(in_turn(undoable("a"), do("b", "refuse")), routes=routes)
            eventually(lambda: "Activity function undo" in caplog.text)
        with other.worker(workflows=[]):
            assert on.result(handle) == Failure(No("b"))
    assert world.effects == ["a", "undo a"]


def test_two_plugins_share_a_worker(on):
    plugins = [temporal.SagaPlugin(steps=[do]), temporal.SagaPlugin(steps=[undo])]
    with on.worker(activities=[resuming], plugins=plugins):
        work = temporal.activity_step(resuming, retry=THRICE)
        assert on.result(on.start(in_turn(undoable("a"), work(), do("b", "refuse")))) == Failure(No("b"))
    assert world.effects == ["a", *RESUMED, "undo a"]


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("setup", ["plain", "interceptor", "plugin"])
def test_a_trace_is_one_tree_however_often_the_workflow_is_replayed(on, setup, local, monkeypatch):
    provider = (create_tracer_provider if setup == "plugin" else TracerProvider)(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    tracer, config = provider.get_tracer("test"), {"max_cached_workflows": 0}
    if setup == "interceptor":
        on.client = Client(**{**on.client.config(), "interceptors": [TracingInterceptor(tracer)]})
    if setup == "plugin":
        monkeypatch.setattr("opentelemetry.trace._TRACER_PROVIDER", provider)  # It insists on the global one.
        config["plugins"] = [OpenTelemetryPlugin()]

    @step
    def traced(name: str) -> None:
        tracer.start_span(f"in {name}").end()

    @activity.defn
    async def existing() -> None:
        tracer.start_span("in existing").end()

    first = with_compensation(traced("a"), lambda _: traced("undo"))
    steps = in_turn(first, parallel(traced("b"), temporal.activity_step(existing)()), do("c", "refuse"))
    with serving(on, traced, activities=[existing], **config):
        on.result(on.start(steps, observers=[Tracing(provider)], route=temporal.Route(local=local)))
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    assert len(names) == len(spans) and len({span.context.trace_id for span in spans}) == 1
    parents = {span.name: names[span.parent.span_id] for span in spans if span.parent}
    inner = [parents[f"in {name}"] for name in ("a", "b", "existing", "undo")]
    assert inner == ["traced", "traced", "existing", "undo traced"]
    assert {parents[name] for name in (*inner, "do")} == {"saga traced"}
