"""`inject` and `assert_undone`."""

import asyncio

import pytest
from returns.result import Failure, Success

from saga_result import Journal, RollbackError, parallel, plain_step, run, run_async, unwind
from saga_result.testing import SagaCheckError, Scenario, assert_undone, check_saga, inject

from .worlds import Declined, NoCourier, RefundRefused, Shop, Trip

UNTOUCHED = Shop().snapshot()


@pytest.fixture(params=["run", "run_async"])
def go(request):
    return run if request.param == "run" else lambda saga, **options: asyncio.run(run_async(saga, **options))


def test_a_refusal_replaces_the_step_and_rolls_back(go):
    shop, journal = Shop(), Journal()
    assert go(inject(shop.main(), {Shop.ship: Failure(NoCourier())}), observers=[journal]) == Failure(NoCourier())
    assert shop.snapshot() == UNTOUCHED
    assert_undone(journal, Shop.refund, "release")


def test_a_success_replaces_an_async_step(go):
    trip = Trip()
    assert go(inject(trip.main(), {trip.book: Success("stub")})) == Success("stub")
    assert trip.bookings == {}


def test_an_exception_is_raised_as_itself_with_no_wait_between_retries(go):
    error = ConnectionError()
    with pytest.raises(ConnectionError) as caught:
        go(inject(Shop().main(), {"charge": error}))
    assert caught.value is error


def test_a_list_answers_successive_attempts_and_starts_afresh_in_each_run(go):
    shop = Shop()
    saga = inject(shop.charge(10), {Shop.charge: [ConnectionError, ConnectionError(), ...]})
    for balance in (190, 180):
        journal = Journal()
        assert go(saga, observers=[journal]) == Success(10)
        assert (journal.events[-1].attempt, shop.balances["acme"]) == (3, balance)


def test_a_declared_exception_is_a_refusal(go):
    parse, error = plain_step(int, fails=ValueError), ValueError()
    assert go(inject(parse("1"), {parse: error})).failure() is error


def test_an_undo_is_injected_in_the_run_and_real_when_it_is_run_from_pending(go):
    shop = Shop()
    with pytest.raises(RollbackError) as caught:
        go(inject(shop.main(), {Shop.ship: Failure(NoCourier()), Shop.refund: Failure(RefundRefused())}))
    assert [each.step for each in caught.value.failures] == ["refund"]
    go(unwind(caught.value.pending))
    assert shop.snapshot() == UNTOUCHED


def test_an_injection_reaches_its_own_saga_with_its_branches_and_undos_and_no_other(go):
    shop = Shop()
    inner = inject(parallel(shop.payment(), shop.payment()), {Shop.charge: Success(0), Shop.refund: Success(None)})
    saga = shop.payment().bind(lambda _: inner).bind(lambda _: shop.payment()).bind(lambda _: shop.reserve("teapot", 9))
    go(saga)
    assert sorted(map(str, shop.answers.values())) == ["<Success: 60>"] * 2 + ["<Success: None>"] * 2
    assert shop.snapshot() == UNTOUCHED


def test_the_inner_of_two_injections_answers_first(go):
    inner = inject(Shop().charge(1), {Shop.charge: [ConnectionError(), ...]})
    assert go(inject(inner, {Shop.charge: Success("outer")})) == Success("outer")


@pytest.mark.parametrize(
    ("outcomes", "words"),
    [
        ({Shop.refund: Failure(RefundRefused())}, "refund was never called"),
        ({Shop.charge: [..., Failure(Declined(""))]}, "charge was called 1 time, and its list needs 2"),
    ],
)
def test_an_injection_that_never_fires_is_an_error(go, outcomes, words):
    with pytest.raises(SagaCheckError, match=words):
        go(inject(Shop().main(), outcomes))


def test_an_injected_saga_can_be_checked():
    def setup():
        shop = Shop()
        return Scenario(inject(shop.main(), {Shop.ship: Failure(NoCourier())}), snapshot=shop.snapshot)

    assert check_saga(setup).undos == ("refund", "release")


@pytest.mark.parametrize(
    ("outcomes", "error", "words"),
    [
        ([Shop.charge], TypeError, "needs a dict"),
        ({Shop.main: Success(1)}, TypeError, "made by @step"),
        ({Shop.charge: Declined("")}, TypeError, "outcome for 'charge' must be.*Declined"),
        ({Shop.charge: ...}, TypeError, "outcome for 'charge' must be"),
        ({Shop.charge: [...]}, ValueError, "injects nothing"),
    ],
)
def test_bad_input_names_its_cause(outcomes, error, words):
    with pytest.raises(error, match=words):
        inject(Shop().main(), outcomes)


def test_assert_undone_rejects_another_order_what_is_pending_and_an_unused_journal():
    refused, crashed = Journal(), Journal()
    run(inject(Shop().main(), {Shop.ship: Failure(NoCourier())}), observers=[refused])
    with pytest.raises(AssertionError, match=r"expected the undos: release, refund\n.*: refund, release"):
        assert_undone(refused, Shop.release, Shop.refund)
    with pytest.raises(OSError):
        run(inject(Shop().main(), {Shop.ship: OSError}), observers=[crashed])
    with pytest.raises(AssertionError, match="still pending"):
        assert_undone(crashed)
    with pytest.raises(ValueError, match="no run"):
        assert_undone(Journal())
