"""A saga that has passed its pivot can only be finished."""

import pytest
from returns.result import Success
from temporalio.exceptions import ApplicationError

from saga_result import OperatorError, pivot, saga, with_compensation
from tests.recovery.conftest import DBOS
from tests.recovery.services import Receipt, credit, debit, notify, refund, services

ENGINES = [*DBOS, "temporal"]
ENDED = Success(Receipt("notify")), ["debit", "credit", "notify"]


@saga
def pivoting(between=lambda: None):
    yield from with_compensation(debit(), refund)
    yield from pivot(credit())
    between()
    return (yield from notify())


def test_an_exception_after_it_can_be_retried_and_not_rolled_back(engine):
    services.down = {"notify"}
    id = engine.strand(pivoting)
    assert engine.find(id).standing == ()
    with pytest.raises(OperatorError, match="has passed its pivot"):
        engine.operator.roll_back(id)
    services.down = set()
    engine.operator.retry(id)
    assert (engine.outcome(id), services.effects) == ENDED
    assert engine.is_settled(id)


def test_it_is_listed_with_nothing_in_doubt(engine):
    def give_up():
        raise ApplicationError("no")  # On Temporal, any other class would fail only the workflow's task.

    id = engine.strand(lambda: pivoting(give_up))
    assert (engine.find(id).in_doubt, engine.find(id).decisions) == ((), ("retry", "dismiss"))
    engine.operator.dismiss(id)
    assert engine.is_settled(id)


@pytest.mark.parametrize("during", ["credit", "notify"])
def test_a_request_to_roll_back_comes_too_late(engine, during):
    gate = services.hold(during)
    id = engine.start(pivoting)
    assert services.reached[during].wait(30)
    engine.operator.roll_back(id, running=True)
    gate.set()
    assert (engine.outcome(id), services.effects) == ENDED
