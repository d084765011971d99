import asyncio
import dataclasses
import json
import threading
import uuid
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from returns.result import Failure, Success
from temporalio import activity, exceptions
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowHistory
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.worker import Replayer

from saga_result import (
    Retry,
    RollbackError,
    fail,
    parallel,
    run_async,
    saga,
    step,
    succeed,
    temporal,
    with_compensation,
)
from saga_result._wire.codec import VERSION
from saga_result.otel import Tracing
from tests.conformance.play import CASES
from tests.conformance.runners import ONCE, temporal_worker
from tests.conformance.world import (
    STEPS,
    No,
    Nope,
    Overdrawn,
    bulk,
    cancel_and_land,
    cancelled_here,
    do,
    do_async,
    gate,
    give,
    in_turn,
    overdraw,
    refuse_with,
    too_slow,
    undo,
    undoable,
    world,
)
from tests.engines import temporal_workflows as flows

from transfer_money import Bank


@dataclasses.dataclass
class Receipt:
    number: int


@activity.defn
async def by_hand(name: str) -> Receipt:
    world.calls[name].append(None)
    if name == "refuse":
        raise exceptions.ApplicationError("no", 7, type="Refused", non_retryable=True)
    if name == "overdraw":
        raise Overdrawn(3)
    if name == "drop":
        raise ConnectionResetError("dropped")
    return Receipt(1)


class Harness:
    def __init__(self, background, client):
        self.wait, self.client, self.queue = background, client, uuid.uuid4().hex

    def worker(self, **config):
        steps = [*STEPS, flows.book, flows.print_out, flows.confirm]
        config = {
            "workflows": [flows.Plain, flows.Buy, flows.ByHand, flows.Impatient],
            "activities": [by_hand],
            "plugins": [temporal.SagaPlugin(steps=steps)],
            **config,
        }
        return temporal_worker(self.wait, self.client, self.queue, **config)

    def case(self, made, **options):
        case_id = uuid.uuid4().hex
        CASES[case_id] = (made if callable(made) else lambda _: made, options)
        return case_id

    def launch(self, run, *args, id=None):
        return self.wait(self.client.start_workflow(run, args=args, id=id or uuid.uuid4().hex, task_queue=self.queue))

    def start(self, made, id=None, **options):
        id = id or uuid.uuid4().hex
        world.cancel = lambda: self.wait.start(self.client.get_workflow_handle(id).cancel())
        return self.launch(flows.Plain.run, self.case(made, **options), id=id)

    def result(self, handle, errors=No | Nope | Overdrawn):
        return self.wait(temporal.result_of(handle, errors), 60)

    def failure(self, handle):
        with pytest.raises(WorkflowFailureError) as raised:
            self.wait(handle.result(), 60)
        return raised.value.cause

    def events(self, handle):
        return self.wait(handle.fetch_history()).events

    def scheduled(self, handle):
        return [event for event in self.events(handle) if event.HasField("activity_task_scheduled_event_attributes")]


@pytest.fixture
def idle(background, temporal_client):
    world.reset()
    yield Harness(background, temporal_client)
    gate("never").set()


@pytest.fixture
def on(idle):
    with idle.worker():
        yield idle
        gate("never").set()


def test_the_plugin_refuses_what_could_not_run():
    @step(name="do")
    def twin() -> None: ...

    @step
    def vague(order, count: int): ...

    @step
    def local(order: "Missing") -> None: ...  # noqa: F821

    for steps, kind, message in [
        ([do, twin], ValueError, "two steps are named 'do'"),
        ([Bank(Path("a")), Bank(Path("b"))], ValueError, "two steps are named 'Bank.deposit'"),
        ([vague], TypeError, "has none for: order, return"),
        ([local], TypeError, "cannot be resolved"),
        ([Bank.withdraw], TypeError, "give it on an instance"),
        ([print], TypeError, "must be steps"),
    ]:
        with pytest.raises(kind, match=message):
            temporal.SagaPlugin(steps=steps)


def test_two_instances_of_one_class_are_told_apart_by_name(idle, tmp_path):
    banks = {name: Bank(tmp_path / name).open({"main": 10}) for name in ("eu", "us")}
    eu, us = (temporal.stub(Bank, name) for name in banks)
    with idle.worker(plugins=[temporal.SagaPlugin(instances=banks)]):
        idle.result(idle.start(in_turn(with_compensation(eu.withdraw("main", 3), eu.refund), us.deposit("main", 3))))
    assert [bank.balances() for bank in banks.values()] == [{"main": 7}, {"main": 13}]


def test_nonsense_is_refused_where_it_is_written():
    with pytest.raises(ValueError, match="local activity"):
        temporal.Route(local=True, task_queue="other")
    with pytest.raises(AttributeError, match=r"Bank\.path stays on the worker"):
        _ = temporal.stub(Bank).path
    with pytest.raises(RuntimeError, match="only in a workflow"):
        asyncio.run(temporal.run_async(do("a")))


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (lambda _: Bank(Path("x")).withdraw("a", 1), "call it on temporal.stub"),
        (lambda _: give(object()), "the arguments of the step 'give' cannot be sent"),
    ],
)
def test_a_call_that_cannot_be_sent_fails_the_workflow_and_is_not_in_doubt(on, caplog, made, message):
    assert message in on.failure(on.start(made)).message
    assert "in doubt" not in caplog.text


def test_a_domain_failure_is_a_typed_non_retryable_error_and_comes_back_as_itself(on):
    handle = on.start(refuse_with(Nope("a")))
    failure = on.failure(handle)
    assert (failure.type, failure.non_retryable) == ("Nope", True)
    assert on.result(handle) == Failure(Nope("a"))
    assert on.result(on.start(overdraw(Decimal("1.5")))).failure().short_by == Decimal("1.5")
    assert on.result(on.start(do("a"))) == Success("a")


def test_steps_and_classes_may_share_a_module_with_their_workflow(on):
    for _ in range(2):
        result = on.result(on.launch(flows.Buy.run), flows.buy)
        assert result == Failure(flows.SoldOut(flows.Ticket(Decimal("9.90"), datetime(2030, 1, 1))))
    assert world.effects == ["cancel 9.90"] * 2


def test_a_timeout_undoes_nothing_and_temporals_own_failure_is_raised(on):
    handle = on.start(in_turn(undoable("a"), too_slow()), retry=ONCE)
    failure = on.failure(handle)
    assert (type(failure), type(failure.cause)) == (exceptions.ActivityError, exceptions.TimeoutError)
    assert world.effects == ["a"]
    with pytest.raises(WorkflowFailureError):
        on.result(handle)


def test_a_failed_rollback_fails_the_workflow_with_its_details(on):
    handle = on.start(in_turn(undoable("a", undo_script=("refuse",)), do("b", "refuse")))
    assert on.failure(handle).type == "RollbackError"
    with pytest.raises(RollbackError) as raised:
        on.result(handle)
    assert (raised.value.cause, raised.value.failures) == (No("b"), (("undo", No("undo a")),))
    assert len(raised.value.pending) == 1


class Reversing(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"reversed"}, data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(each.data[::-1]) for each in payloads]


@pytest.mark.parametrize("undo_script", [(), ("refuse",)])
def test_the_clients_codec_covers_arguments_values_and_errors(idle, undo_script):
    plain = idle.client
    idle.client = Client(**{**plain.config(), "data_converter": DataConverter(payload_codec=Reversing())})
    with idle.worker():
        handle = idle.start(in_turn(undoable("s3cret", undo_script=undo_script), overdraw(Decimal("31337.31337"))))
        with suppress(RollbackError):
            assert idle.result(handle).failure().short_by == Decimal("31337.31337")
    stored = b"".join(event.SerializeToString() for event in idle.events(plain.get_workflow_handle(handle.id)))
    assert b"overdraw" in stored
    assert b"s3cret" not in stored and b"31337.31337" not in stored


@pytest.mark.parametrize("compensate", [False, True])
def test_a_cancelled_saga_ends_cancelled(on, compensate):
    handle = on.start(in_turn(undoable("a"), cancelled_here()), compensate_on_cancel=compensate)
    assert isinstance(on.failure(handle), exceptions.CancelledError)
    assert on.wait(handle.describe()).status is WorkflowExecutionStatus.CANCELED
    assert world.effects == ["a", "undo a"][: 1 + compensate]


def test_a_result_that_arrives_together_with_the_cancellation_is_undone(idle):
    elsewhere = Harness(idle.wait, idle.client)
    routes = {do: temporal.Route(task_queue=elsewhere.queue)}
    with elsewhere.worker(workflows=[]):
        with idle.worker(max_cached_workflows=0):
            handle = idle.start(
                in_turn(do_async("a"), undoable("b", after="go")), routes=routes, compensate_on_cancel=True
            )
            while len(idle.scheduled(handle)) < 2:
                gate("never").wait(0.05)
        gate("go").set()
        while sum(event.HasField("activity_task_completed_event_attributes") for event in idle.events(handle)) < 2:
            gate("never").wait(0.05)
        idle.wait(handle.cancel())
        with idle.worker():
            assert isinstance(idle.failure(handle), exceptions.CancelledError)
    assert world.effects == ["a", "b", "undo b"]


def test_a_cancellation_during_the_last_local_activity_loses_no_undo(on):
    steps = in_turn(undoable("a"), with_compensation(cancel_and_land("b"), undo))
    handle = on.start(steps, route=temporal.Route(local=True), compensate_on_cancel=True)
    assert isinstance(on.failure(handle), exceptions.CancelledError)
    assert world.effects[:4] == ["a", "b", "undo b", "undo a"]


def test_a_payload_over_the_limit_fails_the_workflow_and_repeats_nothing(on):
    assert "would take 2,100," in on.failure(on.start(bulk(1, "x" * 2_100_000))).message
    assert world.effects == []
    assert "ran, but its answer was not stored" in on.failure(on.start(bulk(2_100_000))).cause.message
    assert world.effects == [2_100_000]


def test_an_answer_of_just_the_limit_arrives(on):
    size = 2_000_000 - len('{"version":1,"verdict":"done","payload":""}')
    assert on.result(on.start(bulk(size).map(len))) == Success(size)


@pytest.mark.parametrize("local", [False, True])
def test_more_bytes_than_one_workflow_task_can_send_are_spread_over_several(on, local):
    steps = [with_compensation(bulk(700_000), lambda value: bulk(-1, value)) for _ in range(7)]
    handle = on.start(in_turn(*steps, do("end", "refuse")), route=temporal.Route(local=local), parallel_undo=True)
    assert on.result(handle) == Failure(No("end"))
    assert world.effects == [700_000] * 7 + [-1] * 7


def test_more_timers_than_a_workflow_may_hold_wait_their_turn(on):
    assert on.result(on.start(parallel(*[temporal.sleep(0.01) for _ in range(2100)]).map(len))) == Success(2100)


def test_a_rollback_error_with_many_large_failures_still_fails_the_workflow(on):
    def refuse(_):
        return fail("x" * 60_000)

    handle = on.start(
        in_turn(*[with_compensation(succeed(1), refuse) for _ in range(50)], do("end", "refuse")),
        on_undo_failure="continue",
    )
    with pytest.raises(RollbackError) as raised:
        on.result(handle)
    assert [len(each.error) for each in raised.value.failures] == [60_000] * 20 + [len("str")] * 30


def test_what_a_partial_binds_stays_on_the_worker():
    def pay(cents: int, gateway: threading.Lock) -> None: ...

    plugin = temporal.SagaPlugin(steps=[step(partial(pay, gateway=threading.Lock()))])
    assert len(plugin.activities) == 1


def test_a_timeout_in_the_workflow_is_a_cancellation(on):
    assert on.wait(on.launch(flows.Impatient.run).result()) == "gave up"
    assert world.effects == ["a", "undo a"]


def test_eviction_and_replay_undo_nothing_and_repeat_no_line_event_or_span(idle, caplog):
    spans, provider, events = InMemorySpanExporter(), TracerProvider(), []
    provider.add_span_processor(SimpleSpanProcessor(spans))
    lost = do("c", "raise").catch(OSError, str).lash(do)
    steps = in_turn(undoable("a"), parallel(undoable("b"), temporal.sleep(0.01)), lost)
    with idle.worker(max_cached_workflows=0):
        handle = idle.start(steps, retry=ONCE, compensate_on_cancel=True, observers=[Tracing(provider), events.append])
        assert idle.result(handle) == Success("c answered 503")
        assert idle.wait(handle.query(flows.Plain.timeline)).endswith("committed\nin doubt: do")
    assert world.effects == ["a", "b", "c answered 503"]
    assert sorted(span.name for span in spans.get_finished_spans()) == ["do"] * 4 + ["saga do", "sleep"]
    assert len({(event.key, event.state) for event in events}) == len(events) == 12
    noise = [record.getMessage() for record in caplog.records if not record.name.startswith("temporalio.activity")]
    assert len(noise) == 1 and "succeeded; in doubt: do" in noise[0], noise


def test_defaults_and_routes_show_in_history_and_undos_are_marked(on):
    handle = on.start(in_turn(undoable("a"), do("b", "refuse")), routes={undo: temporal.Route(heartbeat=7)})
    on.result(handle)
    forward, _, backward = on.scheduled(handle)
    a, undo_a = forward.activity_task_scheduled_event_attributes, backward.activity_task_scheduled_event_attributes
    assert (a.retry_policy.maximum_attempts, undo_a.retry_policy.maximum_attempts) == (5, 20)
    assert (a.retry_policy.backoff_coefficient, a.retry_policy.maximum_interval.seconds) == (2, 60)
    assert (a.start_to_close_timeout.seconds, a.heartbeat_timeout.seconds, undo_a.heartbeat_timeout.seconds) == (
        60,
        0,
        7,
    )
    assert json.loads(backward.user_metadata.summary.data) == "undo do"
    assert undo_a.activity_id == world.keys("undo a")[0]


def test_keys_differ_between_runs_that_reuse_a_workflow_id(on):
    for _ in range(2):
        on.result(on.start(do("a"), id=on.queue))
    assert len(set(world.keys("a"))) == 2


def test_existing_activities_are_steps(on):
    by_function = temporal.activity_step(
        by_hand, fails=Overdrawn, retry=Retry(on=ConnectionError, attempts=2, initial=0)
    )
    by_name = temporal.activity_step(
        "by_hand", returns=Receipt, fails={"Refused": lambda failure: No(str(failure.details[0]))}
    )
    receipt = with_compensation(by_name("a"), lambda receipt: undo(repr(receipt)))
    assert on.result(on.start(in_turn(receipt, by_name("refuse")))) == Failure(No("7"))
    assert world.effects == ["undo Receipt(number=1)"]

    error = on.result(on.start(by_function("overdraw"))).failure()
    assert (type(error), str(error), len(world.calls["overdraw"])) == (Overdrawn, "short by 3", 1)
    assert on.result(on.start(by_function("drop").catch(ConnectionError, lambda error: No(repr(error))))) == Failure(
        No("ConnectionResetError('dropped')")
    )
    assert len(world.calls["drop"]) == 2
    assert asyncio.run(run_async(by_function("a"))) == Success(Receipt(1))


def test_a_saga_waits_on_a_signal_a_timer_and_a_child(on):
    child = on.case(in_turn(undoable("in child"), refuse_with(Nope("child"))))

    @saga
    def body(flow):
        yield from undoable("a")
        too_soon = yield from temporal.wait_until(lambda: False, timeout=0.01)
        approved = yield from temporal.wait_until(lambda: flow.approved)
        yield from temporal.sleep(timedelta(milliseconds=10))
        yield from do(f"{too_soon} {approved}")
        yield from flows.child(child)

    handle = on.start(body)
    while on.wait(handle.query(flows.Plain.timeline)).count("wait_until") < 2:
        gate("never").wait(0.05)
    assert on.wait(handle.query(flows.Plain.timeline)).endswith("wait_until  running")
    on.wait(handle.signal(flows.Plain.approve))
    assert on.result(handle) == Failure(Nope("child"))
    assert world.effects == ["a", "False True", "in child", "undo in child", "undo a"]


@pytest.mark.parametrize("shape", ["in turn", "at once", "local"])
def test_a_saga_that_would_outgrow_the_history_stops_while_its_rollback_fits(on, shape):
    @saga
    def endless(_):
        steps = [undoable(str(number)) for number in range(200)]
        try:
            yield from parallel(*steps) if shape == "at once" else in_turn(*steps)
        finally:
            yield from do("clean up")

    route = temporal.Route(local=shape == "local")
    handle = on.start(endless, history_limit=400, route=route, compensate_on=(temporal.HistoryLimitError,))
    failure = on.failure(handle)
    assert failure.type == "HistoryLimitError" and "400 events" in failure.message
    done, undone = (
        world.effects[: world.effects.index("clean up")],
        world.effects[world.effects.index("clean up") + 1 :],
    )
    assert len(done) > 5 and sorted(undone) == sorted(f"undo {name}" for name in done)
    assert len(on.events(handle)) <= 400


def test_a_saga_adds_only_its_notes_to_the_history_of_a_workflow_written_by_hand(on):
    ours, theirs = on.start(in_turn(undoable("a"), undoable("b"), do("c", "refuse"))), on.launch(flows.ByHand.run)
    on.failure(ours), on.failure(theirs)
    ours, theirs = (Counter(event.WhichOneof("attributes") for event in on.events(each)) for each in (ours, theirs))
    assert ours - theirs == {
        "marker_recorded_event_attributes": 1,
        "upsert_workflow_search_attributes_event_attributes": 1,
        "workflow_properties_modified_event_attributes": 3,  # As it starts, as it unwinds and as it ends.
    }


@pytest.mark.parametrize("name", ["committed", "rolled-back", "rolled-back-local"])
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_stored_histories_replay(background, name, version):
    stored = Path(__file__).with_name("fixtures") / f"temporal-v{version}" / f"{name}.json"
    replayer = Replayer(workflows=[flows.Pay], plugins=[temporal.SagaPlugin()])
    replayed = background(replayer.replay_workflow(WorkflowHistory.from_json(name, stored.read_text())))
    assert replayed.replay_failure is None
