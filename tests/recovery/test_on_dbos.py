"""What only DBOS does to a saga."""

import time

import pytest
from dbos import DBOS as Dbos
from returns.result import Success

from saga_result import RestartRefused, RolledBack, with_compensation
from tests.recovery.conftest import DBOS
from tests.recovery.engines import eventually
from tests.recovery.services import PLANS, Receipt, credit, debit, payout, refund, screen, services

ENGINES = DBOS
PAID = Success(Receipt("credit"))


@pytest.mark.parametrize("step", [1, 3])
def test_a_fork_of_a_stuck_saga_is_refused_and_so_is_a_fork_of_that(engine, step):
    services.down = {"credit"}
    id = engine.strand()
    services.down = set()
    fork = engine.fork(id, step)
    assert isinstance(refusal := engine.outcome(fork), RestartRefused)
    assert ("has not been undone" if step == 1 else "a fork cannot start inside or after a saga") in str(refusal)
    assert isinstance(engine.outcome(engine.fork(fork)), RestartRefused)
    assert services.effects == ["reserve", "debit"]
    assert engine.is_settled(fork) and engine.listed(id)


def test_a_fork_of_a_rolled_back_saga_has_new_keys(engine):
    services.refusing = {"credit"}
    id = engine.strand()
    services.refusing = set()
    assert engine.outcome(engine.fork(id)) == PAID
    assert services.effects == ["reserve", "debit", "refund", "release", "reserve", "debit", "credit"]


@pytest.mark.parametrize("verb", ["retry", "roll_back"])
def test_a_bug_in_a_body_can_be_mended_or_rolled_back(engine, verb):
    id = engine.strand(lambda: with_compensation(debit(), refund).bind(lambda _: {}["bug"]))
    assert engine.find(id).error == "KeyError"
    PLANS[id].saga = lambda: with_compensation(debit(), refund).bind(credit)
    getattr(engine.operator, verb)(id)
    assert engine.outcome(id) == PAID if verb == "retry" else isinstance(engine.outcome(id), RolledBack)
    assert services.effects == ["debit", "credit" if verb == "retry" else "refund"]
    assert engine.is_settled(id)


def diverged(engine):
    gate = services.hold("credit")
    id = engine.start()
    assert services.reached["credit"].wait(30)
    engine.halt(id)
    gate.set()
    eventually(lambda: any(each.in_doubt for each in engine.listed(id)))
    PLANS[id].saga = lambda: screen().bind(lambda _: payout())
    Dbos.resume_workflow(id)
    engine.outcome(id)
    return id


def test_steps_that_a_replay_never_reached_are_in_doubt_after_a_rewind(engine):
    id = diverged(engine)
    services.down = {"screen"}
    engine.restart(id)
    engine.outcome(id)
    assert {step.name for step in engine.find(id).in_doubt} >= {"screen", "reserve", "debit"}


def test_a_replay_that_diverges_is_listed_and_goes_on_once_the_code_is_back(engine):
    id = diverged(engine)
    stuck = engine.find(id)
    assert (stuck.state, stuck.error) == ("unknown", "DBOSUnexpectedStepError")
    assert [step.name for step in stuck.standing] == ["debit", "reserve"]
    PLANS[id].saga = payout
    engine.operator.retry(id)
    assert (engine.outcome(id), services.effects) == (PAID, ["reserve", "debit", "credit"])
    assert engine.is_settled(id)


def test_a_workflow_that_is_resumed_before_its_saga_began_has_keys_by_name(engine):
    engine.strand()
    time.sleep(1)  # An older SQLite keeps the time that a workflow was made in whole seconds.
    id = engine.strand(lambda: 1 / 0)
    PLANS[id].saga = payout
    engine.restart(id)
    assert engine.outcome(id) == PAID
    assert "-debit-" in services.keys["debit"][-1]


def test_a_first_step_with_no_checkpoint_is_in_doubt_if_a_deploy_puts_a_refusal_before_it(engine):
    gate = services.hold("debit")
    id = engine.start(lambda: with_compensation(debit(), refund))
    assert services.reached["debit"].wait(30)
    engine.halt(id)
    gate.set()
    eventually(lambda: any(each.in_doubt for each in engine.listed(id)))
    PLANS[id].saga = lambda: screen().bind(lambda _: with_compensation(debit(), refund))
    services.refusing = {"screen"}
    Dbos.resume_workflow(id)
    engine.outcome(id)
    assert engine.find(id).in_doubt[0].name == "debit"
