"""`dbos.sleep` and `dbos.recv`, with deadlines, branches and an operator."""

from dataclasses import dataclass
from datetime import timedelta

import pytest
from dbos import DBOS as Dbos
from returns.result import Failure, Success

from saga_result import (
    DeadlineExceeded,
    RestartRefused,
    RolledBack,
    dbos,
    fail,
    parallel,
    run,
    saga,
    with_compensation,
)
from tests.recovery.conftest import DBOS
from tests.recovery.engines import eventually
from tests.recovery.services import Receipt, credit, debit, refund, reserve, services

ENGINES = DBOS
PAID = Success(Receipt("credit"))
DAYS = timedelta(days=3)


@dataclass(frozen=True)
class Approval:
    by: str


def approval(timeout=DAYS):
    return dbos.recv("approval", Approval, timeout=timeout)


WAITS = pytest.mark.parametrize("wait", [approval, lambda: dbos.sleep(DAYS)], ids=["recv", "sleep"])


def payout_after(wait):
    @saga
    def payout():
        yield from with_compensation(debit(), refund)
        answer = yield from wait()
        return (yield from credit(answer.by) if answer else fail("not approved"))

    return payout


def waiting(engine, saga, **options):
    id = engine.start(saga, **options)
    eventually(lambda: any("waiting" in step["function_name"] for step in Dbos.list_workflow_steps(id)))
    return id


@pytest.mark.parametrize("message", [Approval("ann"), {"by": "ann"}])
def test_a_message_ends_the_wait(engine, message):
    id = waiting(engine, payout_after(approval))
    assert not engine.listed(id)
    Dbos.send(id, message, "approval")
    assert (engine.outcome(id), services.effects) == (PAID, ["debit", "credit"])


def test_messages_that_came_early_are_taken_in_order_and_a_replay_takes_no_more(engine):
    @saga
    def collect():
        yield from with_compensation(debit(), refund)
        notes = yield from parallel(dbos.recv("notes"), dbos.sleep(0), dbos.recv("notes", int), reserve())
        late = yield from dbos.recv("notes", timeout=0)
        yield from credit()
        return notes[:3], late

    gate, services.down = services.hold("debit"), {"credit"}
    id = engine.start(collect)
    for note in ("one", 2):
        Dbos.send(id, note, "notes")
    gate.set()
    assert isinstance(engine.outcome(id), ConnectionError)
    services.down = set()
    engine.operator.retry(id)
    assert engine.outcome(id) == Success((("one", None, 2), None))


def test_a_timeout_gives_none(engine):
    id = engine.strand(payout_after(lambda: approval(0.05)))
    assert (engine.outcome(id), services.effects) == (Failure("not approved"), ["debit", "refund"])


@WAITS
def test_a_deadline_ends_the_wait_and_unwinds(engine, wait):
    id = engine.strand(payout_after(wait), deadline=0.5)
    assert isinstance(engine.outcome(id), DeadlineExceeded)
    assert services.effects == ["debit", "refund"] and engine.is_settled(id)


def test_a_wait_counts_against_the_deadline_when_it_comes_first(engine):
    id = engine.strand(lambda: dbos.sleep(0.3).bind(lambda _: dbos.sleep(0.3)).bind(credit), deadline=0.5)
    assert isinstance(engine.outcome(id), DeadlineExceeded) and not services.effects


@WAITS
def test_a_rollback_ends_the_wait_and_a_replay_does_not_wait_again(engine, wait):
    services.down = {"refund"}
    id = waiting(engine, payout_after(lambda: parallel(wait(), wait())))
    engine.operator.roll_back(id, running=True)
    engine.outcome(id)
    assert [step.name for step in engine.find(id).in_doubt] == ["refund"]
    services.down = set()
    engine.operator.retry(id)
    assert isinstance(engine.outcome(id), RolledBack)
    assert services.effects == ["debit", "refund"] and engine.is_settled(id)


@pytest.mark.parametrize("verb", ["retry", "resolve"])
def test_a_message_that_does_not_fit_is_for_an_operator(engine, verb):
    id = waiting(engine, payout_after(approval), park=True)
    Dbos.send(id, "s3cret", "approval")
    stuck = engine.find(id)
    assert (stuck.error, stuck.in_doubt, [step.name for step in stuck.failed]) == ("TypeError", (), ["recv"])
    if verb == "retry":
        Dbos.send(id, Approval("ann"), "approval")
        engine.operator.retry(id)
    else:
        engine.operator.resolve(id, stuck.failed[0].key, {"by": "ann"})
    assert (engine.outcome(id), services.effects) == (PAID, ["debit", "credit"])


def test_a_wait_says_that_reopening_has_dropped_its_message(engine, caplog):
    services.down = {"debit"}
    id = engine.strand(payout_after(approval))
    Dbos.send(id, Approval("ann"), "approval")
    services.down = set()
    engine.operator.retry(id)
    eventually(lambda: "is waiting for a message on approval. DBOS drops unread messages" in caplog.text)
    Dbos.send(id, Approval("ann"), "approval")
    assert engine.outcome(id) == PAID


@pytest.mark.parametrize("verb", ["retry", "roll_back"])
def test_a_wait_that_dbos_cancels_is_listed(engine, verb):
    id = waiting(engine, payout_after(approval))
    engine.halt(id)
    eventually(lambda: "halt" in engine.stored(id))
    stuck = engine.find(id)
    assert (stuck.state, stuck.in_doubt, [step.name for step in stuck.standing]) == ("unknown", (), ["debit"])
    getattr(engine.operator, verb)(id)
    Dbos.send(id, Approval("ann"), "approval")
    assert engine.outcome(id) == PAID if verb == "retry" else isinstance(engine.outcome(id), RolledBack)
    assert services.effects == ["debit", "credit" if verb == "retry" else "refund"]


def test_a_fork_after_a_wait_is_refused(engine):
    id = engine.strand(lambda: dbos.sleep(0).bind(credit))
    assert isinstance(engine.outcome(engine.fork(id, 4)), RestartRefused)


def test_misuse_is_named(engine):
    with pytest.raises(RuntimeError, match=r"only dbos.run and dbos.run_async can run dbos.sleep"):
        run(dbos.sleep(1))
    with pytest.raises(ValueError, match="timeout must be a finite time"):
        dbos.recv("approval", timeout=-1)
    with pytest.raises(TypeError, match="the topic must be a string"):
        dbos.recv(Approval)
