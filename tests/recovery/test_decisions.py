"""A stuck saga is listed, and each decision ends it rightly."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from returns.result import Failure, Success

from saga_result import Graph, OperatorError, RollbackError, RolledBack, parallel, saga, with_compensation
from tests.recovery.engines import eventually
from tests.recovery.services import (
    No,
    Receipt,
    credit,
    debit,
    notify,
    payout,
    refund,
    release,
    reserve,
    reverse,
    screen,
    services,
    unlock,
    unscreen,
)

PAID = Success(Receipt("credit"))
parked_or_not = pytest.mark.parametrize("park", [False, True], ids=["failed", "parked"])


def strand(engine, saga=None, *, park=False, **options):
    id = engine.start(saga, park=park, **options)
    stuck = engine.find(id)
    assert engine.is_running(id) if park else isinstance(engine.outcome(id), Exception)
    assert stuck.state == ("parked" if park else "stuck")
    return id, stuck


def names(steps):
    return [step.name for step in steps]


def test_a_saga_that_succeeds_or_is_cleanly_refused_is_not_listed(engine):
    paid = engine.strand()
    services.refusing = {"credit"}
    refused = engine.strand()
    assert (engine.outcome(paid), engine.outcome(refused)) == (PAID, Failure(No("credit")))
    assert engine.is_settled(paid) and engine.is_settled(refused)
    for verb in ("retry", "roll_back", "dismiss"):
        with pytest.raises(OperatorError, match="has no stuck saga"):
            getattr(engine.operator, verb)(refused)
    with pytest.raises(OperatorError, match="no workflow with the id 'nobody'"):
        engine.operator.retry("nobody")


def test_a_stuck_saga_is_listed_and_logged_with_its_keys_and_no_values(engine, caplog):
    services.down = {"credit"}
    id, stuck = strand(engine, label="order 7")
    assert (stuck.name, stuck.label, stuck.error) == ("payout", "order 7", "ConnectionError")
    assert [(step.name, step.key) for step in stuck.in_doubt] == [("credit", services.keys["credit"][0])]
    assert [(step.name, step.key, step.undo) for step in stuck.standing] == [
        ("debit", services.keys["debit"][0], "refund"),
        ("reserve", services.keys["reserve"][0], "release"),
    ]
    shown = engine.operator.show(id)
    assert shown.decisions == ("retry", "rollback", "resolve", "dismiss")
    assert [(each.step, each.state) for each in shown.timeline] == [
        ("reserve", "done"),
        ("debit", "done"),
        ("credit", "raised"),
    ]
    assert "s3cret" not in engine.stored(id) + repr(shown)
    [alert] = [record for record in caplog.records if (record.name, record.levelname) == ("saga_result", "ERROR")]
    assert (alert.saga_workflow_id, alert.saga_in_doubt) == (id, services.keys["credit"])
    assert id in alert.message and services.keys["credit"][0] in alert.message


@parked_or_not
@pytest.mark.parametrize("fault", ["down", "losing_replies"])
def test_retry_finishes_it_under_the_same_key(engine, park, fault):
    getattr(services, fault).add("credit")
    id, _ = strand(engine, park=park)
    getattr(services, fault).clear()
    engine.operator.retry(id)
    assert engine.outcome(id) == PAID
    assert services.effects == ["reserve", "debit", "credit"]
    assert len(set(services.keys["credit"])) == len(services.keys["debit"]) == 1
    assert engine.is_settled(id)


@parked_or_not
def test_a_retry_that_fails_is_listed_again_and_can_be_rolled_back(engine, park):
    services.down = {"credit"}
    id, first = strand(engine, park=park)
    engine.operator.retry(id)
    eventually(lambda: any(each.since > first.since and not each.decided for each in engine.listed(id)))
    eventually(lambda: len(services.keys["credit"]) == 2 and (park or not engine.is_running(id)))
    engine.operator.roll_back(id)
    assert isinstance(engine.outcome(id), RolledBack)
    assert services.effects == ["reserve", "debit", "refund", "release"]
    assert engine.is_settled(id)


def test_a_retry_that_is_refused_unwinds(engine):
    services.down = {"credit"}
    id, _ = strand(engine)
    services.down, services.refusing = set(), {"credit"}
    engine.operator.retry(id)
    assert engine.outcome(id) == Failure(No("credit"))
    assert services.effects == ["reserve", "debit", "refund", "release"]


@parked_or_not
def test_resolve_goes_on_with_the_value_and_pushes_the_undo(engine, park):
    services.losing_replies, services.refusing = {"debit"}, {"credit"}
    given = []

    @saga
    def order():
        given.append((yield from with_compensation(debit(), refund)))
        yield from credit()

    id, stuck = strand(engine, order, park=park)
    key = stuck.in_doubt[0].key
    for wrong_key, value, why in [
        (key, {"cents": 5}, "'what' is a required"),
        (key, None, "does not fit"),
        ("k", 1, "not a key"),
    ]:
        with pytest.raises(OperatorError, match=why):
            engine.operator.resolve(id, wrong_key, value)
    engine.operator.resolve(id, key, Receipt("by hand", 5))
    assert engine.outcome(id) == Failure(No("credit"))
    assert (given[-1], services.effects, len(services.keys["debit"])) == (Receipt("by hand", 5), ["debit", "refund"], 1)
    assert "by hand" not in engine.stored(id)


@parked_or_not
def test_dismiss_runs_nothing(engine, park):
    services.down = {"credit"}
    id, _ = strand(engine, park=park)
    services.down = set()
    engine.operator.dismiss(id)
    assert isinstance(engine.outcome(id), Exception)
    assert engine.is_settled(id)
    assert services.effects == ["reserve", "debit"]
    with pytest.raises(OperatorError):
        engine.operator.retry(id)


@pytest.mark.parametrize("verb", ["retry", "roll_back"])
@pytest.mark.parametrize("fault", ["down", "refusing", "losing_replies"])
def test_a_failed_undo_goes_on_unwinding(engine, verb, fault):
    services.refusing = {"credit"}
    getattr(services, fault).add("refund")
    id, stuck = strand(engine)
    assert isinstance(engine.outcome(id), RollbackError)
    assert (names(stuck.in_doubt + stuck.failed), names(stuck.standing)) == (["refund"], ["debit", "reserve"])
    getattr(services, fault).remove("refund")
    getattr(engine.operator, verb)(id)
    assert engine.outcome(id) == Failure(No("credit"))
    assert services.effects == ["reserve", "debit", "refund", "release"]
    assert len(set(services.keys["refund"])) == 1 + (fault == "refusing")
    assert engine.is_settled(id)


@pytest.mark.parametrize("by", ["its step's key", "its own key"])
def test_an_undo_that_was_done_by_hand_is_not_run(engine, by):
    services.refusing = {"credit", "refund"}
    id, stuck = strand(engine)
    engine.operator.resolve(id, stuck.failed[0].key if by == "its step's key" else stuck.standing[0].undo_key)
    assert engine.outcome(id) == Failure(No("credit"))
    assert (services.effects, len(services.keys["refund"])) == (["reserve", "debit", "release"], 1)


def test_retry_after_a_failed_undo_in_a_lash_goes_on_to_the_fallback(engine):
    services.refusing = {"credit", "refund"}
    id, _ = strand(engine, lambda: payout().lash(lambda _: notify()))
    services.refusing = {"credit"}
    engine.operator.retry(id)
    assert engine.outcome(id) == Success(Receipt("notify"))
    assert services.effects == ["reserve", "debit", "refund", "release", "notify"]


def test_retry_is_refused_once_clean_up_has_run(engine):
    @saga
    def locked():
        try:
            return (yield from payout())
        finally:
            yield from unlock()

    services.down = {"credit"}
    id, stuck = strand(engine, locked)
    assert engine.operator.show(id).decisions == ("rollback", "dismiss")
    with pytest.raises(OperatorError, match="clean-up"):
        engine.operator.retry(id)
    with pytest.raises(OperatorError, match="clean-up"):
        engine.operator.resolve(id, stuck.in_doubt[0].key, Receipt("x"))
    engine.operator.roll_back(id)
    assert isinstance(engine.outcome(id), RolledBack)
    assert services.effects == ["reserve", "debit", "unlock", "refund", "release"]


@pytest.mark.parametrize("then", ["succeeds", "refuses"])
def test_a_retry_in_one_branch_loses_no_undo_of_the_others(engine, then):
    def graph():
        nodes = Graph()
        first = nodes.add("reserve", with_compensation(reserve(), release))
        nodes.add("debit", with_compensation(debit(), refund), after=[first])
        slow = nodes.add("credit", screen().bind(notify).bind(lambda _: with_compensation(credit(), reverse)))
        return nodes.build(slow)

    services.down = {"credit"}
    id, stuck = strand(engine, graph)
    assert names(stuck.standing) == ["debit", "reserve"]
    services.down, services.refusing = set(), {"credit"} if then == "refuses" else set()
    engine.operator.retry(id)
    assert engine.outcome(id) == (PAID if then == "succeeds" else Failure(No("credit")))
    assert services.effects[4:] == (["credit"] if then == "succeeds" else ["refund", "release"])


def test_two_steps_in_doubt_are_resolved_one_at_a_time(engine):
    services.losing_replies = {"screen", "debit"}
    both = lambda: parallel(with_compensation(screen(), unscreen), with_compensation(debit(), refund)).bind(  # noqa: E731
        lambda _: credit()
    )
    id, stuck = strand(engine, both)
    first, second = stuck.in_doubt
    engine.operator.resolve(id, first.key, Receipt(first.name))
    engine.outcome(id)
    assert engine.operator.show(id).in_doubt == (second,)
    engine.operator.resolve(id, second.key, Receipt(second.name))
    assert engine.outcome(id) == PAID
    assert sorted(services.effects) == ["credit", "debit", "screen"]


def test_a_body_that_does_not_repeat_itself_is_not_retried(engine):
    ids = count()

    @saga
    def order():
        yield from with_compensation(debit(f"payment {next(ids)}"), refund)
        yield from credit()

    services.down = {"credit"}
    id, _ = strand(engine, order)
    services.down = set()
    engine.operator.retry(id)
    engine.outcome(id)
    stuck = engine.operator.show(id)
    assert "did not repeat itself" in stuck.remark and "retry" not in stuck.decisions
    assert (names(stuck.standing), services.effects) == (["debit"], ["debit"])
    engine.operator.roll_back(id)
    engine.outcome(id)
    assert services.effects == ["debit", "refund"]


def test_a_workflow_that_caught_the_exception_is_listed_and_can_be_reopened(engine):
    services.down = {"credit"}
    id = engine.strand(on_error="return")
    assert names(engine.find(id).in_doubt) == ["credit"]
    services.down = set()
    engine.operator.retry(id)
    assert engine.outcome(id) == PAID


def test_a_workflow_that_went_on_is_not_reopened(engine):
    services.down = {"credit"}
    id = engine.strand(on_error="notify")
    engine.find(id)
    with pytest.raises(OperatorError, match="went on"):
        engine.operator.roll_back(id)
    engine.operator.dismiss(id)
    assert engine.is_settled(id)
    assert (engine.outcome(id), services.effects) == (Success(Receipt("caught")), ["reserve", "debit", "notify"])


def test_a_workflow_that_ran_its_own_unwind_is_not_listed(engine):
    services.down = {"credit"}
    id = engine.strand(on_error="unwind")
    assert services.effects == ["reserve", "debit", "refund", "release"]
    assert engine.is_settled(id)


def test_if_its_own_unwind_fails_that_alone_is_listed(engine):
    services.down = {"credit", "release"}
    id = engine.strand(on_error="unwind")
    engine.find(id)
    assert [names(each.standing) for each in engine.listed(id)] == [["reserve"]]
    services.down = set()
    engine.operator.retry(id)
    assert engine.outcome(id) == Success(Receipt("caught"))
    assert services.effects == ["reserve", "debit", "refund", "release"]
    assert engine.is_settled(id)


def test_a_doubt_that_was_unwound_around_cannot_be_resolved_and_left_standing(engine):
    services.losing_replies = {"debit"}
    id, stuck = strand(engine, compensate_on=(Exception,))
    assert engine.operator.show(id).decisions == ("rollback", "dismiss")
    with pytest.raises(OperatorError, match="reverse it by hand"):
        engine.operator.resolve(id, stuck.in_doubt[0].key, Receipt("debit"))


def test_a_doubt_that_the_saga_went_past_is_listed_until_it_is_resolved(engine):
    services.down = {"screen"}
    id = engine.strand(lambda: screen().catch(OSError, repr).lash(lambda _: credit()))
    stuck = engine.find(id)
    assert engine.operator.show(id).decisions == ("resolve", "dismiss")
    engine.operator.resolve(id, stuck.in_doubt[0].key)
    assert (engine.outcome(id), services.effects) == (PAID, ["credit"])
    assert engine.is_settled(id)


@parked_or_not
def test_of_two_operators_at_once_one_prevails(engine, park):
    services.down = {"credit"}
    id, _ = strand(engine, park=park)
    services.down = set()
    with ThreadPoolExecutor(2) as threads:
        errors = [
            each.exception()
            for each in [threads.submit(verb, id) for verb in (engine.operator.retry, engine.operator.roll_back)]
        ]
    assert {type(error) for error in errors} == {type(None), OperatorError}
    engine.outcome(id)
    assert services.effects[2:] == (["credit"] if errors[0] is None else ["refund", "release"])
    assert engine.is_settled(id)
