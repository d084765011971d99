"""Several runs on one world: what is tried, how it is shown, and what raises no alarm."""

import threading
from itertools import count

import pytest
from hypothesis import given, settings
from returns.result import Failure, Result, Success

from saga_result import Journal, commit, plain_step, saga, step, step_info, succeed, with_compensation
from saga_result.testing import Fault, Scenario, check_saga, fault_plans

from .corpus import company
from .corpus.company import Pair
from .test_check import failure, scenario
from .worlds import Declined, once


def test_a_report_has_a_column_for_each_run():
    assert str(failure(company.LostUpdate.setup).findings[0]) == (
        """\
write acts on what read saw, which another run has made stale

Fault:     the runs take turns in the order below
Timeline:  run A: Wallet.work | run B: Wallet.work |
           -> read     done   |                    |
                              | -> read     done   |
                              | -> write    done   | balances.shop: 100 -> 130
                              | -> confirm  done   |
                              | committed          |
           -> write    done   |                    |
           -> confirm  done   |                    |
           committed          |                    |
Snapshot:  against run B and then run A:
           balances.shop: expected 160, found 130
Fix:       Check and write in one step, or write only if the value is still what was read.
Replay:    check_saga(setup, replay="turns@AB")"""
    )


def orders_tried(runs, steps, **options):
    seen = []

    def setup():
        seen.append(order := [])

        @saga
        def work(name):
            for _ in range(steps):
                yield from plain_step(lambda: order.append((name, step_info().key)))()

        return Scenario(work(0), alongside=map(work, range(1, runs)), invariant=lambda: True)

    check_saga(setup, **{"faults": [Fault.ORDER], **options})
    return {tuple(order) for order in seen if len(order) == runs * steps}


def test_every_interleaving_is_tried_when_they_are_few_and_a_seeded_sample_beyond():
    assert [len(orders_tried(*shape)) for shape in [(2, 2), (2, 5), (3, 2)]] == [6, 252, 90]
    assert orders_tried(2, 7, seed=1) == orders_tried(2, 7, seed=1) != orders_tried(2, 7, seed=2)


def test_without_order_the_runs_go_one_after_the_other_each_with_its_own_keys():
    orders = orders_tried(2, 2, faults=[Fault.CANCELLATION])
    assert {tuple(name for name, _ in order) for order in orders} == {(0, 0, 1, 1), (1, 1, 0, 0)}
    assert all(len({key for _, key in order}) == 4 for order in orders)


class DrawsIds(Pair):
    def __init__(self):
        super().__init__()
        self.answers["ids"] = count(1)
        self.orders = {}
        self.latest = {"ann": None, "bob": None}

    @saga
    def work(self, user):
        yield from with_compensation(self.take(user), self.give_back)
        yield from self.confirm()

    @step(name="take")
    @once
    def take(self, user) -> Result[object, Declined]:
        return self.pick(user)

    @step(name="give_back")
    @once
    def give_back(self, taken) -> None:
        self.put_back(taken)

    def pick(self, user):
        self.latest[user] = number = next(self.answers["ids"])
        self.orders[number] = {"id": number, "user": user}
        return Success(number)

    def put_back(self, number):
        self.latest[self.orders.pop(number)["user"]] = None


class TakesTheFirstFreeSeat(DrawsIds):
    def __init__(self):
        super().__init__()
        self.seats = dict.fromkeys(["1A", "1B", "1C"])

    def pick(self, user):
        seat = next(seat for seat, taken in self.seats.items() if not taken)
        self.seats[seat] = user
        return Success(seat)

    def put_back(self, seat):
        self.seats[seat] = None


class TakesFromTheFirstWarehouseWithStock(DrawsIds):
    def __init__(self):
        super().__init__()
        self.warehouses = [{"stock": 1}, {"stock": 5}]

    def pick(self, user):
        index = next(index for index, each in enumerate(self.warehouses) if each["stock"])
        self.warehouses[index]["stock"] -= 1
        return Success(index)

    def put_back(self, index):
        self.warehouses[index]["stock"] += 1


class BorrowsFromAPool(DrawsIds):
    def __init__(self):
        super().__init__()
        self.pool = [1, 2, 3]

    def pick(self, user):
        return Success(self.pool.pop())

    def put_back(self, number):
        self.pool.append(number)


class IsRefusedWhileAnotherHoldsIt(DrawsIds):
    def __init__(self):
        super().__init__()
        self.gifts = 1

    def pick(self, user):
        if not self.gifts:
            return Failure(Declined("none left"))
        self.gifts -= 1
        return Success(None)

    def put_back(self, _):
        self.gifts += 1


class GoesWithoutWhileAnotherHoldsIt(IsRefusedWhileAnotherHoldsIt):
    def work(self, user):
        return with_compensation(self.take(user), self.give_back).lash(succeed).bind(lambda _: self.confirm())


class KeepsWhatItCommits(IsRefusedWhileAnotherHoldsIt):
    def work(self, user):
        return commit(super().work(user)).bind(lambda _: self.confirm())


class DoubleClick(Pair):
    def __init__(self):
        super().__init__()
        self.paid = set()

    def work(self, user):
        unpaid = step(lambda: Failure("paid") if self.paid else Success(None), name="unpaid")
        return unpaid().bind(lambda _: plain_step(self.paid.add)("order 7"))


class ThreeAtOnce(company.Wallet):
    def options(self):
        return {"alongside": [self.work("bob"), self.work("carol")]}


SOUND = [DrawsIds, *DrawsIds.__subclasses__(), *IsRefusedWhileAnotherHoldsIt.__subclasses__(), DoubleClick, ThreeAtOnce]


@pytest.mark.parametrize("world", SOUND)
def test_runs_that_share_soundly_pass(world):
    assert check_saga(world.setup).faults[Fault.ORDER] > 2


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(fault_plans())
def test_runs_that_share_soundly_survive_several_faults_at_once(plan):
    assert [check_saga(world.setup, plan=plan).trials for world in (company.Wallet, company.Teams)] == [1, 1]


def test_a_bug_among_three_runs_is_found():
    class Three(ThreeAtOnce):
        credit = company.LostUpdate.credit

    assert failure(Three.setup).findings[0].step == "write"


def test_each_run_is_checked_alone_too():
    class Careless(company.Wallet):
        def options(self):
            return {"alongside": [self.add(5).bind(lambda _: self.confirm())]}

    finding = failure(Careless.setup).findings[0]
    assert (finding.problem, finding.replay) == ("takes effect, and nothing undoes it", "refusal@B:2 only@B")
    assert failure(Careless.setup, replay=finding.replay).findings[0].problem == finding.problem


def test_an_invariant_with_no_fault_may_count_on_every_run():
    class Counted(company.Wallet):
        def options(self):
            return {**super().options(), "invariant": lambda: self.balances["shop"] == 160}

    assert check_saga(Counted.setup, faults=[Fault.ORDER]).trials == 8


def test_the_observers_hear_only_the_first_run():
    journals = []

    class Observed(company.Wallet):
        def options(self):
            journals.append(Journal())
            return {**super().options(), "observers": journals[-1:]}

    check_saga(Observed.setup, replay="turns@B")
    assert len({event.key for event in journals[0].events}) == 2


def test_a_body_that_waits_for_another_runs_lock_ends_in_an_error():
    def setup():
        lock = threading.Lock()

        @saga
        def work():
            with lock:
                yield from plain_step(int)().bind(plain_step(int))

        return Scenario(work(), alongside=[work()], invariant=lambda: True)

    with pytest.raises(TimeoutError, match="a lock that another run holds"):
        check_saga(setup, patience=0.2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("others", "error", "words"),
    [
        (lambda: succeed(2), TypeError, "alongside must be a list"),
        (lambda: [succeed], TypeError, "each of alongside must be a saga"),
        (lambda: [succeed(2)] * 26, ValueError, "at most 25"),
    ],
)
def test_bad_company_names_its_cause(others, error, words):
    with pytest.raises(error, match=words):
        Scenario(succeed(1), snapshot=dict, alongside=others())


def test_a_replay_of_a_run_that_is_gone_names_its_cause():
    with pytest.raises(ValueError, match="a run that the scenario does not have"):
        check_saga(scenario(lambda: succeed(1)), replay="turns@AB")
