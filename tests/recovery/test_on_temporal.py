"""What only Temporal does to a saga."""

from datetime import timedelta

import pytest
from returns.result import Success
from temporalio import workflow
from temporalio.common import RetryPolicy

from saga_result import DeadlineExceeded, OperatorError, RestartRefused, RolledBack, saga, temporal, with_compensation
from saga_result._engine import notes_in
from saga_result.temporal._namespace import Namespace
from tests.recovery.conftest import TEMPORAL
from tests.recovery.engines import eventually
from tests.recovery.services import PLANS, Receipt, credit, debit, refund, services

ENGINES = TEMPORAL
PAID = Success(Receipt("credit"))
AGAIN = {"retry_policy": RetryPolicy(initial_interval=timedelta(milliseconds=300), maximum_attempts=2)}


def after_debit(then):
    return lambda: with_compensation(debit(), refund).bind(lambda _: then()).bind(lambda _: credit())


@saga
def mending():
    """Fails in the workflow's first attempt only."""
    if workflow.info().attempt > 1 and not workflow.unsafe.is_replaying():
        services.down.clear()
    yield from with_compensation(debit(), refund)
    return (yield from credit())


def test_a_retry_policy_goes_on_under_the_same_keys(engine):
    services.down = {"credit"}
    id = engine.start(mending, engine_options=AGAIN)
    assert (engine.outcome(id), services.effects) == (PAID, ["debit", "credit"])
    assert engine.is_settled(id)


def test_a_retry_policy_does_not_restart_a_saga_that_was_undone_around_a_doubt(engine):
    services.losing_replies = {"credit"}
    id = engine.start(mending, compensate_on=(Exception,), engine_options=AGAIN)
    assert isinstance(engine.outcome(id), RestartRefused)
    assert services.effects == ["debit", "credit", "refund"]
    assert [step.name for step in engine.find(id).in_doubt] == ["credit"]


def test_a_run_that_was_refused_does_not_keep_the_stuck_one_from_being_reopened(engine):
    services.refusing, services.down = {"credit"}, {"release"}
    id = engine.strand()
    engine.restart(id)
    assert isinstance(engine.outcome(id), RestartRefused)
    services.down = set()
    engine.operator.retry(id)
    engine.outcome(id)
    assert services.effects == ["reserve", "debit", "refund", "release"]
    assert engine.is_settled(id)


def test_a_waiting_saga_is_rolled_back_at_once(engine):
    id = engine.start(after_debit(lambda: temporal.wait_until(lambda: False)))
    eventually(lambda: "saga_result" in engine.stored(id) and services.effects)
    engine.operator.roll_back(id)
    assert isinstance(engine.outcome(id), RolledBack)
    assert services.effects == ["debit", "refund"]
    assert engine.is_settled(id)


def test_a_deadline_ends_a_wait(engine):
    id = engine.start(after_debit(lambda: temporal.sleep(3600)), deadline=2)
    assert isinstance(engine.outcome(id), DeadlineExceeded)
    assert services.effects == ["debit", "refund"]
    assert engine.is_settled(id)


def test_a_saga_that_timed_out_is_listed_and_can_be_rolled_back(engine):
    waiting = after_debit(lambda: temporal.sleep(3600))
    id = engine.strand(waiting, engine_options={"execution_timeout": timedelta(seconds=5)})
    stuck = engine.find(id)
    assert (stuck.state, stuck.error, [step.name for step in stuck.standing]) == ("unknown", "timed out", ["debit"])
    engine.operator.roll_back(id)
    assert isinstance(engine.outcome(id), RolledBack)
    assert services.effects == ["debit", "refund"]


def test_a_cancelled_saga_is_listed_and_can_be_rolled_back(engine):
    id = engine.start(after_debit(lambda: temporal.sleep(3600)))
    eventually(lambda: any(each.HasField("timer_started_event_attributes") for each in history(engine, id)))
    engine.wait(engine.handle(id).cancel())
    engine.outcome(id)
    assert engine.find(id).in_doubt == ()
    engine.operator.roll_back(id)
    engine.outcome(id)
    assert services.effects == ["debit", "refund"]
    assert engine.is_settled(id)


def history(engine, id):
    return engine.wait(engine.handle(id).fetch_history()).events


@temporal.workflow_step
async def continuing() -> None:
    workflow.continue_as_new(False)


@pytest.mark.parametrize("then", [lambda: workflow.continue_as_new(False), continuing], ids=["body", "step"])
def test_continuing_as_new_with_steps_standing_is_refused(engine, caplog, then):
    id = engine.start(after_debit(then))
    assert "continue_as_new was called in a saga" in str(engine.outcome(id))
    assert "not undone: debit" in caplog.text
    engine.operator.roll_back(id)
    engine.outcome(id)
    assert services.effects == ["debit", "refund"]


def test_a_bug_that_was_rolled_back_for_fails_the_workflow(engine):
    id = engine.start(after_debit(lambda: {}["bug"]), compensate_on=(Exception,))
    assert engine.outcome(id).type == "KeyError"
    assert services.effects == ["debit", "refund"]
    assert engine.is_settled(id)


@pytest.mark.parametrize("park", [False, True])
def test_a_bug_that_keeps_failing_its_task_is_listed_until_a_deploy_mends_it(engine, park):
    wait = temporal.sleep(0.01)
    id = engine.start(after_debit(lambda: wait.map(lambda _: {}["bug"])), park=park)
    stuck = engine.find(id)
    assert (stuck.state, stuck.error) == ("unknown", "its workflow task keeps failing")
    PLANS[id].saga = after_debit(lambda: wait)
    assert (engine.outcome(id), services.effects) == (PAID, ["debit", "credit"])
    assert engine.is_settled(id)


def test_a_decision_is_stored_while_no_worker_is_running(engine):
    services.down = {"credit"}
    parked, failed = engine.start(park=True), engine.strand()
    engine.find(parked)
    engine.workers.close()
    services.down = set()
    for id in (parked, failed):
        engine.operator.retry(id)
        assert engine.operator.show(id).decided == "retry"
        with pytest.raises(Exception, match="retry has already been decided"):
            engine.operator.roll_back(id)
    engine.restart_worker()
    assert (engine.outcome(parked), engine.outcome(failed)) == (PAID, PAID)


@pytest.mark.parametrize("verb", ["rollback", "dismiss"])
def test_an_operator_who_looked_before_another_decided_changes_nothing(engine, verb):
    services.down = {"credit"}
    id = engine.strand()
    stuck, namespace = engine.find(id), Namespace(engine.client)
    (seen,) = engine.wait(namespace.workflows(id))
    (mark,) = (note["mark"] for note in notes_in(seen.written).values())
    services.down = set()
    engine.operator.retry(id)
    engine.outcome(id)
    late = {"verb": verb, "run_id": stuck.run_id, "serial": mark["serial"]}
    with pytest.raises(OperatorError, match="has just changed"):
        engine.wait(namespace.deliver(seen, mark, late) if verb == "rollback" else namespace.dismiss(seen, late))
    assert services.effects == ["reserve", "debit", "credit"]


def test_a_saga_that_is_terminated_in_its_first_step_is_listed_and_can_be_finished(engine):
    gate = services.hold("reserve")
    id = engine.start()
    assert services.reached["reserve"].wait(30)
    engine.halt(id)
    stuck = engine.find(id)
    doubt = "local activities that left no record" if engine.local else "reserve"
    assert (stuck.state, [step.name for step in stuck.in_doubt]) == ("unknown", [doubt])
    assert services.keys["reserve"][0].startswith(stuck.run_id)
    gate.set()
    engine.operator.retry(id)
    assert (engine.outcome(id), services.effects) == (PAID, ["reserve", "debit", "credit"])
    assert engine.is_settled(id)


def test_a_saga_that_is_terminated_in_its_first_undo_cannot_go_forward_again(engine):
    services.down, gate = {"credit"}, services.hold("refund")
    id = engine.start(compensate_on=(Exception,))
    assert services.reached["refund"].wait(30)
    engine.halt(id)
    assert [step.name for step in engine.find(id).standing] == ["debit", "reserve"]
    gate.set()
    services.down = set()
    engine.restart(id)
    assert isinstance(engine.outcome(id), RestartRefused)
    assert "credit" not in services.effects


def test_an_undo_that_was_done_by_hand_is_not_run_though_the_decision_was_cut_short(engine):
    services.refusing = {"credit", "refund"}
    id = engine.strand()
    (failed,) = engine.find(id).failed
    engine.workers.close()
    engine.operator.resolve(id, failed.key)
    engine.halt(id)
    engine.restart_worker()
    with pytest.raises(OperatorError, match="resolve was decided"):
        engine.operator.roll_back(id)
    engine.operator.resolve(id, failed.key)
    engine.outcome(id)
    assert services.effects == ["reserve", "debit", "release"]
    assert engine.is_settled(id)
