"""Local activities, which run before their workflow task has been recorded."""

import asyncio

import pytest
from returns.result import Failure, Success
from temporalio import workflow

from saga_result import RestartRefused, RollbackError, RolledBack
from saga_result.temporal._notes import LOCAL, UNRECORDED
from tests.recovery.engines import eventually
from tests.recovery.services import PLANS, No, Receipt, payout, screen, services

ENGINES = ["temporal-local"]


def events(engine, id, kind):
    history = engine.wait(engine.handle(id).fetch_history()).events
    return [each.event_id for each in history if each.HasField(f"{kind}_event_attributes")]


@pytest.mark.parametrize(("refusing", "tasks"), [(set(), 2), ({"credit"}, 3)])
def test_a_task_ends_at_the_start_and_one_before_the_undos_with_no_timer(engine, refusing, tasks):
    services.refusing = refusing
    id = engine.strand()
    assert len(events(engine, id, "signal_external_workflow_execution_failed")) == tasks - 1
    assert events(engine, id, "timer_started") == []


def test_a_reset_to_that_task_runs_nothing_of_a_saga_that_was_undone(engine):
    services.refusing = {"credit"}
    id = engine.strand()
    engine.reset(id, events(engine, id, "workflow_task_completed")[1])
    assert isinstance(engine.outcome(id), RestartRefused)
    assert len(services.keys["reserve"]) == 1


@pytest.mark.parametrize("compensate", [False, True])
def test_a_cancellation_before_that_task_starts_no_step(engine, compensate):
    def cancelled_soon():
        asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
        return payout()

    id = engine.strand(cancelled_soon, compensate_on_cancel=compensate)
    assert not services.keys
    assert engine.is_settled(id)


def test_a_history_from_before_the_patch_replays_with_its_restart(engine, monkeypatch):
    patched = workflow.patched
    monkeypatch.setattr(workflow, "patched", lambda id: id != LOCAL and patched(id))
    services.down = {"credit"}
    id = engine.strand()
    services.down = set()
    engine.restart(id)
    engine.outcome(id)
    assert len(events(engine, id, "timer_started")) == 1
    monkeypatch.undo()
    assert engine.outcome(id) == Success(Receipt("credit"))  # This replays it.


def in_doubt(engine, id):
    return [step.name for step in engine.find(id).in_doubt]


def test_a_cancellation_that_costs_the_last_task_its_record_leaves_the_saga_listed(engine):
    gate = services.hold("credit")
    id = engine.start()
    assert services.reached["credit"].wait(30)
    engine.wait(engine.handle(id).cancel())
    gate.set()  # The server now rejects the task that would complete the workflow.
    engine.outcome(id)
    assert UNRECORDED["name"] in in_doubt(engine, id)
    engine.operator.retry(id)
    assert (engine.outcome(id), services.effects) == (Success(Receipt("credit")), ["reserve", "debit", "credit"])
    assert engine.is_settled(id)


def test_a_rollback_that_costs_the_last_task_its_record_undoes_nothing_until_the_operator_has_looked(engine):
    gate = services.hold("credit")
    id = engine.start()
    assert services.reached["credit"].wait(30)
    engine.operator.roll_back(id, running=True)
    gate.set()
    assert isinstance(engine.outcome(id), RollbackError)
    assert (in_doubt(engine, id), services.effects) == ([UNRECORDED["name"]], ["reserve", "debit", "credit"])
    engine.operator.roll_back(id)
    assert isinstance(engine.outcome(id), RolledBack)
    assert services.effects[3:] == ["release"]
    assert engine.is_settled(id)


def test_a_terminated_saga_that_is_retried_and_at_once_cancelled_stays_listed(engine):
    gate = services.hold("credit")
    id = engine.start()
    assert services.reached["credit"].wait(30)
    engine.halt(id)
    gate.set()
    engine.workers.close()
    engine.operator.retry(id)
    engine.wait(engine.handle(id).cancel())
    engine.restart_worker()
    engine.outcome(id)
    assert in_doubt(engine, id) == [UNRECORDED["name"]]


def lose_a_task_and_deploy(engine, saga):
    """A bug after the last step fails the task, and with it goes the record of all three."""
    services.refusing = {"screen"}
    engine.restart_worker(build_id="old")
    id = engine.start(lambda: payout().map(lambda _: 1 / 0))
    eventually(lambda: events(engine, id, "workflow_task_failed"), "a failed task")
    engine.workers.close()
    PLANS[id].saga = saga
    engine.restart_worker(build_id="new")
    return id


def screened():
    return screen().bind(lambda _: payout())


def test_a_deploy_that_meets_a_lost_task_and_refuses_leaves_the_saga_listed(engine):
    id = lose_a_task_and_deploy(engine, screened)
    assert engine.outcome(id) == Failure(No("screen"))
    assert (in_doubt(engine, id), services.effects) == ([UNRECORDED["name"]], ["reserve", "debit", "credit"])


def test_a_deploy_that_meets_a_lost_task_and_succeeds_leaves_nothing(engine):
    id = lose_a_task_and_deploy(engine, payout)
    assert (engine.outcome(id), services.effects) == (Success(Receipt("credit")), ["reserve", "debit", "credit"])
    assert engine.is_settled(id)


@pytest.mark.parametrize("park", [False, True])
def test_a_deploy_while_a_saga_is_stuck_does_not_hold_its_undos(engine, park):
    services.refusing, services.down = {"credit"}, {"refund"}
    engine.restart_worker(build_id="old")
    id = engine.start(park=park)
    engine.find(id) if park else engine.outcome(id)
    services.down = set()
    engine.restart_worker(build_id="new")
    engine.operator.retry(id)
    assert (engine.outcome(id), services.effects[2:]) == (Failure(No("credit")), ["refund", "release"])
    assert engine.is_settled(id)
