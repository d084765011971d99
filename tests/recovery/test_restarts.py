"""The engines' own ways to stop a workflow and to run it again, and deploys."""

import pytest
from returns.result import Failure, Success

from saga_result import OperatorError, RestartRefused, RollbackError, RolledBack, commit, saga, with_compensation
from tests.recovery.conftest import DBOS
from tests.recovery.engines import eventually
from tests.recovery.services import (
    PLANS,
    No,
    Receipt,
    credit,
    debit,
    payout,
    refund,
    screen,
    services,
    unlock,
    unscreen,
)

ENGINES = [*DBOS, "temporal"]
PAID = Success(Receipt("credit"))
ROLLED_BACK = ["reserve", "debit", "refund", "release"]


def restarted(engine, id, at=None):
    services.down, services.refusing = set(), set()
    engine.restart(id, at=at)
    return engine.outcome(id)


@pytest.mark.parametrize("at", [None, "debit", "credit"])
def test_a_stuck_saga_goes_on_under_the_same_keys(engine, at):
    services.down = {"credit"}
    id = engine.strand()
    assert restarted(engine, id, at) == PAID
    assert services.effects == ["reserve", "debit", "credit"]
    assert engine.is_settled(id)


def test_a_rolled_back_saga_starts_afresh_with_new_keys_each_time(engine):
    services.refusing = {"credit"}
    id = engine.strand()
    engine.restart(id)
    assert engine.outcome(id) == Failure(No("credit"))
    assert restarted(engine, id) == PAID
    assert services.effects == [*ROLLED_BACK * 2, "reserve", "debit", "credit"]


@pytest.mark.parametrize("at", ["debit", "credit"])
def test_a_rolled_back_saga_is_not_restarted_in_its_middle(engine, at):
    services.refusing = {"credit"}
    id = engine.strand()
    assert isinstance(restarted(engine, id, at), RestartRefused)
    assert (services.effects, len(services.keys["credit"])) == (ROLLED_BACK, 1)
    assert engine.is_settled(id)
    assert restarted(engine, id) == PAID
    assert services.effects == [*ROLLED_BACK, "reserve", "debit", "credit"]


def test_a_restart_inside_a_rollback_goes_on_unwinding(engine):
    services.refusing, services.down = {"credit"}, {"release"}
    id = engine.strand()
    assert restarted(engine, id, "refund") == Failure(No("credit"))
    assert services.effects == ROLLED_BACK
    assert engine.is_settled(id)


@saga
def locked():
    try:
        return (yield from payout())
    finally:
        yield from unlock()


@pytest.mark.parametrize("after", ["a part of a rollback", "clean-up", "a dismissal"])
def test_a_restart_is_refused_after(engine, after):
    services.down = {"release"} if after == "a part of a rollback" else {"credit"}
    services.refusing = {"credit"} - services.down
    id = engine.strand(locked if after == "clean-up" else payout)
    if after == "a dismissal":
        engine.operator.dismiss(id)
    before = list(services.effects)
    assert isinstance(restarted(engine, id), RestartRefused)
    assert services.effects == before
    assert engine.is_settled(id) is (after == "a dismissal")


def test_what_was_committed_is_not_done_again(engine):
    services.refusing = {"credit"}
    id = engine.strand(lambda: commit(with_compensation(screen(), unscreen)).bind(lambda _: payout()))
    assert isinstance(restarted(engine, id), RestartRefused)
    assert services.effects == ["screen", *ROLLED_BACK]


def test_a_step_that_a_deploy_adds_takes_no_other_steps_key(engine):
    services.losing_replies = {"debit"}
    id = engine.strand(lambda: with_compensation(debit(), refund).bind(credit))
    services.losing_replies = set()
    PLANS[id].saga = lambda: screen().bind(lambda _: with_compensation(debit(), refund)).bind(credit)
    assert restarted(engine, id) == PAID
    assert services.effects == ["debit", "screen", "credit"]


@pytest.mark.parametrize("earlier", ["stuck", "succeeded"])
def test_a_restarted_saga_does_not_unwind_past_steps_that_it_has_not_reached_again(engine, earlier):
    services.losing_replies = {"credit"} if earlier == "stuck" else set()
    id = engine.strand()
    PLANS[id].saga = lambda: with_compensation(debit(), refund).bind(screen).bind(credit)
    services.refusing = {"screen"}
    engine.restart(id)
    assert isinstance(engine.outcome(id), RollbackError)
    assert services.effects == ["reserve", "debit", "credit"]
    assert engine.find(id).in_doubt
    engine.operator.roll_back(id)
    assert (engine.outcome(id), services.effects[3:]) == (Failure(No("screen")), ["refund"])
    assert engine.is_settled(id)


def test_an_undo_that_a_deploy_adds_takes_no_other_undos_key(engine):
    def order(first):
        return lambda: first().bind(lambda _: with_compensation(debit(), refund)).bind(credit)

    services.refusing, services.losing_replies = {"credit"}, {"refund"}
    id = engine.strand(order(screen))
    services.losing_replies = set()
    PLANS[id].saga = order(lambda: with_compensation(screen(), unscreen))
    engine.operator.retry(id)
    assert engine.outcome(id) == Failure(No("credit"))
    assert services.effects == ["screen", "debit", "refund", "unscreen"]


def held_at(engine, what):
    gate = services.hold(what)
    id = engine.start()
    assert services.reached[what].wait(30)
    return id, gate


def test_a_running_saga_is_rolled_back_before_its_next_step(engine):
    id, gate = held_at(engine, "debit")
    with pytest.raises(OperatorError, match="is running, and is not stuck"):
        engine.operator.retry(id)
    engine.operator.roll_back(id, running=True)
    gate.set()
    assert isinstance(engine.outcome(id), RolledBack)
    assert services.effects == ROLLED_BACK
    assert engine.is_settled(id)


def test_a_running_saga_whose_step_ends_in_doubt_is_not_rolled_back(engine):
    services.losing_replies = {"debit"}
    id, gate = held_at(engine, "debit")
    engine.operator.roll_back(id)
    gate.set()
    engine.outcome(id)
    assert [step.name for step in engine.find(id).in_doubt] == ["debit"]
    with pytest.raises(OperatorError, match="no longer running"):
        engine.operator.roll_back(id, running=True)
    services.losing_replies = set()
    engine.operator.retry(id)
    assert isinstance(engine.outcome(id), RolledBack)
    assert services.effects == ROLLED_BACK


@pytest.mark.parametrize("verb", ["retry", "roll_back", "dismiss"])
def test_a_saga_that_the_engine_cut_short_is_listed_as_unknown(engine, verb):
    services.down = {"credit"}
    id, gate = held_at(engine, "credit")
    engine.halt(id)
    gate.set()
    eventually(lambda: any(each.in_doubt for each in engine.listed(id)))
    stuck = engine.operator.show(id)
    assert (stuck.state, [step.key for step in stuck.in_doubt]) == ("unknown", services.keys["credit"])
    assert [step.name for step in stuck.standing] == ["debit", "reserve"]
    services.down = set()
    getattr(engine.operator, verb)(id)
    engine.outcome(id)
    assert services.effects[2:] == {"retry": ["credit"], "roll_back": ["refund", "release"], "dismiss": []}[verb]
    assert len(set(services.keys["credit"])) == 1
    assert engine.is_settled(id)


def test_a_parked_saga_that_the_engine_cut_short_can_still_be_finished(engine):
    services.down = {"credit"}
    id = engine.start(park=True)
    engine.find(id)
    engine.halt(id)
    eventually(lambda: engine.find(id).state == "stuck")
    services.down = set()
    engine.operator.retry(id)
    assert (engine.outcome(id), services.effects) == (PAID, ["reserve", "debit", "credit"])
