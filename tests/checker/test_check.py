"""The options of `check_saga`, its reports, and what it says of bad input."""

import asyncio
import enum
import os
import sqlite3
import subprocess
import sys
import threading
import uuid
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from returns.result import Failure, Result, Success
from sqlalchemy.exc import IntegrityError

from saga_result import Journal, commit, parallel, plain_step, saga, step, succeed, with_compensation
from saga_result.testing import Fault, FaultPlan, SagaCheckError, Scenario, check_saga, check_saga_async, fault_plans

from .corpus import classic as bugs
from .worlds import Declined, Shop, ShopWithInvoices, Trip, World


def failure(setup, **options):
    with pytest.raises(SagaCheckError) as caught:
        check_saga(setup, **options)
    return caught.value


def scenario(make, snapshot=dict, **options):
    return lambda: Scenario(make(), snapshot=snapshot, **options)


def test_a_failure_reads_as_a_report():
    assert str(failure(bugs.UndoOfTheWrongAmount.setup, faults=[Fault.REFUSAL])) == (
        """\
Shop.main failed 2 of 4 trials, with 1 cause

1. release does not reverse what reserve did to stock.kettle

   Fault:     charge refuses with Declined(reason='')
   Timeline:  -> reserve  done            stock.kettle: 10 -> 8
              -> charge   made to refuse
              <- release  undone          stock.kettle: 8 -> 9
              rolled back: Declined
   Snapshot:  after the rollback:
              stock.kettle: expected 10, found 9
   Replay:    check_saga(setup, replay="refusal@2")"""
    )


def test_two_bugs_are_two_findings_with_the_shorter_first():
    class Both(bugs.UndoOfTheWrongAmount, bugs.StepThatIsNotIdempotent): ...

    assert [(each.step, each.trials) for each in failure(Both.setup).findings] == [("release", 6), ("charge", 1)]


def test_the_traceback_of_a_raising_undo_is_chained():
    assert isinstance(failure(bugs.RaisingUndo.setup).__cause__, KeyError)


def test_a_replay_passes_once_the_bug_is_mended():
    replay = failure(bugs.UndoThatIsNotIdempotent.setup).findings[0].replay
    assert check_saga(Shop.setup, replay=replay).faults == {Fault.DUPLICATE: 1}


def test_names_and_values_stay_text():
    def setup():
        rows = {}
        put = plain_step(rows.__setitem__, name="put\n\x1b[2J{}")
        return Scenario(put("a\nb", "\x1b").bind(lambda _: put("c", 1)), snapshot=lambda: rows)

    text = str(failure(setup))
    assert r"1. put\n\x1b[2J{} takes effect" in text
    assert "\x1b" not in text


def test_a_long_timeline_shows_only_what_matters():
    def setup():
        rows = set()

        @saga
        def main():
            for number in range(30):
                undo = plain_step(rows.discard, name="remove")(number if number != 25 else None)
                yield from with_compensation(plain_step(rows.add, name="add")(number), lambda _, undo=undo: undo)

        return Scenario(main(), snapshot=lambda: rows)

    text = str(failure(setup, replay="crash@30"))
    assert "... 25 steps" in text
    assert len(text.splitlines()) < 20


def test_the_report_tells_what_was_covered_and_what_was_not():
    class LastStepHasAnUndo(ShopWithInvoices):
        def main(self):
            return commit(self.payment()).bind(lambda _: self.email()).bind(lambda _: succeed(None))

    report = check_saga(LastStepHasAnUndo.setup, failures={"chrage": [1]})
    assert report.steps == ("charge", "email", "invoice")
    assert report.unreached_undos == ("refund", "void")
    assert report.notes == (
        "never refused, for want of a declared error: email",
        "in failures, but never called: chrage",
    )


def test_a_snapshot_that_sees_nothing_gets_a_note():
    with pytest.warns(UserWarning, match="does the snapshot see the steps"):
        assert "does the snapshot see the steps?" in str(check_saga(scenario(lambda: Shop().main())))


def test_faults_picks_kinds():
    assert check_saga(bugs.UndoThatIsNotIdempotent.setup, faults=[Fault.REFUSAL]).faults == {Fault.REFUSAL: 3}
    assert failure(bugs.UndoThatIsNotIdempotent.setup, faults=[Fault.DUPLICATE]).findings[0].step == "release"
    assert check_saga(Shop.setup, faults=[Fault.UNDO_FAILURE]).faults == {Fault.UNDO_FAILURE: 3}


def test_cancellation_is_tried_only_where_the_saga_opts_in():
    class OptsIn(bugs.UndoOfTheWrongAmount):
        def options(self):
            return {"compensate_on_cancel": True}

    assert check_saga(bugs.UndoOfTheWrongAmount.setup, faults=[Fault.CANCELLATION]).trials == 1
    assert "reserve is cancelled and waited for" in str(failure(OptsIn.setup, faults=[Fault.CANCELLATION]))


def orders_tried(branches, steps, **options):
    seen = []

    def setup():
        seen.append(order := [])
        note = plain_step(order.append)

        @saga
        def branch(name):
            for _ in range(steps):
                yield from note(name)

        return Scenario(parallel(*map(branch, range(branches))), snapshot=dict)

    trials = check_saga(setup, faults=[Fault.ORDER], **options).trials
    assert trials == len(set(map(tuple, seen)))
    return set(map(tuple, seen))


@pytest.mark.filterwarnings("ignore:every trial ended")
def test_every_order_is_tried_when_they_are_few_and_a_seeded_sample_beyond():
    assert [len(orders_tried(*shape)) for shape in [(3, 1), (2, 3), (4, 1), (6, 2)]] == [6, 20, 24, 24]
    assert orders_tried(6, 2, seed=1) == orders_tried(6, 2, seed=1) != orders_tried(6, 2, seed=2)


def test_the_number_of_trials_grows_with_the_number_of_steps_even_if_each_has_a_fallback():
    def trials(steps):
        class Many(ShopWithInvoices):
            @saga
            def main(self):
                for _ in range(steps):
                    yield from self.payment()

        return check_saga(Many.setup, faults=[Fault.REFUSAL, Fault.UNDO_FAILURE]).trials

    assert trials(16) < 2.5 * trials(8)


class Reason(enum.Enum):
    FRAUD = 1
    LIMIT = 2


@dataclass(frozen=True)
class Positive:
    amount: int

    def __post_init__(self):
        if self.amount == 0:
            raise ValueError("not zero")


@dataclass(frozen=True)
class Traced:
    trace: uuid.UUID


def refusals(function, **options):
    seen = []
    check_saga(scenario(lambda: function().alt(seen.append)), faults=[Fault.REFUSAL], **options)
    return seen


@pytest.mark.filterwarnings("ignore:every trial ended")
def test_each_declared_error_is_tried():
    @step
    def pay() -> Result[None, Declined | Reason | Literal["a", "b"] | Traced]:
        return Success(None)

    *plain, traced = refusals(pay)
    assert plain == [Declined(""), Reason.FRAUD, Reason.LIMIT, "a", "b"]
    assert isinstance(traced.trace, uuid.UUID)
    assert refusals(pay, failures={pay: [1, 2]}) == [1, 2]
    assert refusals(pay, failures={pay: []}) == refusals(step(lambda: None)) == []
    assert [type(each) for each in refusals(plain_step(dict, fails=(KeyError, bugs.GatewayTimeout)))] == [
        KeyError,
        bugs.GatewayTimeout,
    ]


def test_an_error_that_cannot_be_built_gets_a_note_and_the_others_are_tried():
    class Picky(Shop):
        @step(name="ship")
        def ship(self) -> Result[None, Positive | Declined]:
            return Success(None)

    report = check_saga(Picky.setup)
    assert report.notes == ("errors that could not be built, so list them in failures=: Positive of ship",)
    assert report.faults[Fault.REFUSAL] == 3


@dataclass(frozen=True)
class Bounced:
    final: bool
    reason: Reason = Reason.LIMIT
    notified: bool = True


@pytest.mark.filterwarnings("ignore:every trial ended")
def test_each_choice_in_a_field_of_an_error_is_tried():
    @step
    def pay() -> Result[None, Bounced]:
        return Success(None)

    assert refusals(pay) == [
        Bounced(False),
        Bounced(True),
        Bounced(False, Reason.FRAUD),
        Bounced(False, notified=False),
    ]


@pytest.mark.filterwarnings("ignore:every trial ended")
def test_an_exception_with_an_awkward_constructor_is_still_tried():
    (error,) = refusals(plain_step(dict, fails=IntegrityError))
    assert isinstance(error, IntegrityError)
    assert "sqlalche.me" in str(error)


def test_plain_errors_need_no_hypothesis():
    code = (
        "import sys; from tests.checker.worlds import Shop; from saga_result.testing import check_saga;"
        "check_saga(Shop.setup); sys.exit('hypothesis' in sys.modules)"
    )
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    assert subprocess.run([sys.executable, "-c", code], cwd=root, check=False).returncode == 0


@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 300))
def test_it_works_inside_given(amount):
    @dataclass(frozen=True)
    class NewEachTime:
        trace: uuid.UUID

    class Varied(Shop):
        def payment(self):
            return with_compensation(self.charge(amount), self.refund).bind(lambda _: self.verify())

        @step(name="verify")
        def verify(self) -> Result[None, NewEachTime]:
            return Success(None)

    assert check_saga(Varied.setup).faults[Fault.REFUSAL] == 4


def test_a_fault_plan_shrinks_to_the_faults_that_matter():
    @settings(max_examples=300, derandomize=True, deadline=None, database=None, report_multiple_bugs=False)
    @given(fault_plans(faults=[Fault.REFUSAL, Fault.DUPLICATE]))
    def survives(plan):
        check_saga(bugs.UndoThatIsNotIdempotent.setup, plan=plan)

    with pytest.raises(SagaCheckError) as caught:
        survives()
    assert caught.value.findings[0].replay == "refusal@2 duplicate@u1-1"


def test_every_fault_of_a_plan_strikes():
    plan = FaultPlan(((Fault.DUPLICATE, 0), (Fault.REFUSAL, 1), (Fault.UNDO_FAILURE, 0), (Fault.LOST_REPLY, 0)))
    replay = failure(bugs.UndoThatIsNotIdempotent.setup, plan=plan).findings[0].replay
    assert replay == "duplicate@1 refusal@3 undo_failure@u2-1 lost_reply@u1-1"


@pytest.mark.parametrize("asserts", [False, True])
def test_the_invariant_is_checked_after_each_trial(asserts):
    class NoCredit(ShopWithInvoices):
        def options(self):
            return {"invariant": self.check if asserts else lambda: not self.invoices}

        async def check(self):
            assert not self.invoices, "sold on credit"

    error = failure(NoCredit.setup)
    assert error.findings[0].replay == "refusal@2"
    assert f"Invariant: {'sold on credit' if asserts else 'it returned False'}" in str(error)


def test_a_live_object_with_no_eq_is_compared_by_what_it_holds():
    class Live:
        __slots__ = ("lock", "me", "shop")

    def setup(kind):
        live = Live()
        live.lock, live.me, live.shop = threading.Lock(), live, (shop := kind()).stock
        return Scenario(shop.main(), snapshot=lambda: live)

    assert check_saga(lambda: setup(Shop)).undos
    assert "shop.kettle: expected 10, found 9" in str(failure(lambda: setup(bugs.UndoOfTheWrongAmount)))


def test_a_saga_that_cannot_be_checked_is_reported():
    numbers, shared = count(), Shop()

    class Stamped(Shop):
        @step(name="ship")
        def ship(self) -> None:
            self.parcels["id"] = next(numbers)

    for setup, words in [
        (scenario(lambda: succeed(1)), "runs no step"),
        (scenario(lambda: plain_step(int)("x")), "raises ValueError"),
        (scenario(lambda: plain_step(int, name=f"step {next(numbers)}")()), "runs differently"),
        (Stamped.setup, "runs differently"),
        (scenario(shared.main, shared.snapshot), "starts from another snapshot"),
    ]:
        assert words in failure(setup).findings[0].problem


def test_a_setup_that_yields_cleans_up_after_every_trial_and_sqlite_stays_on_its_thread():
    opened, closed = [], []

    def setup():
        with closing(sqlite3.connect(":memory:")) as db:
            opened.append(db)
            db.row_factory = sqlite3.Row
            db.execute("CREATE TABLE seats (name PRIMARY KEY)")
            sql = plain_step(db.execute)

            def seat(name):
                taken = sql("INSERT OR IGNORE INTO seats VALUES (?)", [name])
                return with_compensation(taken, lambda _: sql("DELETE FROM seats WHERE name = ?", [name]))

            yield Scenario(parallel(seat("4A"), seat("4B")), snapshot=lambda: db.execute("SELECT * FROM seats"))
        closed.append(db)

    assert check_saga(setup).trials > 10
    assert opened == closed


def test_the_observers_of_a_scenario_see_its_run():
    journals = []

    def setup():
        journals.append(Journal())
        return Scenario(Shop().main(), snapshot=dict, observers=journals[-1:])

    check_saga(setup, replay="crash@3")
    assert len(journals[0].pending) == 2


def async_setup(loops, kind=Trip):
    async def setup():
        loops.append(asyncio.get_running_loop())
        trip = kind()

        async def snapshot():
            await asyncio.sleep(0)
            return trip.bookings

        probe = plain_step(note_loop)(loops)
        yield Scenario(probe.bind(lambda _: trip.main()), snapshot=snapshot)
        loops.append(asyncio.get_running_loop())

    return setup


async def note_loop(loops):
    loops.append(asyncio.get_running_loop())


def test_all_that_is_async_shares_one_loop_and_nothing_outlives_the_check():
    loops, threads = [], set(threading.enumerate())
    assert check_saga(async_setup(loops)).undos == ("cancel",)
    assert len(set(loops)) == 1
    assert loops[0].is_closed()
    assert set(threading.enumerate()) <= threads


def test_it_works_from_an_async_test():
    async def test():
        loops = []
        assert check_saga(async_setup([])) == await check_saga_async(async_setup(loops))
        assert set(loops) == {asyncio.get_running_loop()}
        with pytest.raises(SagaCheckError, match=r"await check_saga_async\(setup, replay="):
            await check_saga_async(async_setup([], bugs.LostReplyCaughtWithNoPrecompensation))

    asyncio.run(test())


def test_cancelling_the_check_is_not_taken_for_a_fault():
    async def test():
        started = asyncio.Event()

        @plain_step
        async def hang():
            started.set()
            await asyncio.Event().wait()

        check = asyncio.create_task(check_saga_async(scenario(hang)))
        await started.wait()
        check.cancel()
        with pytest.raises(asyncio.CancelledError):
            await check
        assert len(asyncio.all_tasks()) == 1

    asyncio.run(test())


def test_ctrl_c_in_a_step_ends_the_check_after_the_clean_up():
    cleaned = []

    def interrupted():
        raise KeyboardInterrupt

    def setup():
        yield Scenario(plain_step(interrupted)(), snapshot=dict)
        cleaned.append(True)

    with pytest.raises(KeyboardInterrupt):
        check_saga(setup)
    assert cleaned == [True]


@pytest.mark.parametrize("library", [threading, asyncio])
def test_branches_that_wait_for_each_other_end_in_an_error(library):
    def setup():
        meet = plain_step(library.Barrier(2).wait, name="meet")
        return Scenario(parallel(meet(), meet()), snapshot=dict)

    with pytest.raises(TimeoutError, match=r"'meet' did not finish.*one step at a time"):
        check_saga(setup, patience=0.05)


def test_a_saga_that_never_ends_ends_in_an_error(monkeypatch):
    monkeypatch.setattr("saga_result.testing._trying.lab._MOST_DELIVERIES", 50)

    class Polls(World):
        @saga
        def main(self):
            while not (yield from step(lambda: Failure("not yet"))().lash(lambda _: succeed(False))):
                pass

    with pytest.raises(TimeoutError, match="has not ended"):
        check_saga(Polls.setup)


def yields_twice():
    yield Shop.setup()
    yield Shop


@pytest.mark.parametrize(
    ("setup", "options", "error", "words"),
    [
        (None, {}, TypeError, "needs a function that builds a fresh Scenario"),
        (lambda: Shop().main(), {}, TypeError, "setup must return or yield a Scenario.*got the saga"),
        (yields_twice, {}, TypeError, "only once"),
        (lambda: Scenario(Shop().main, snapshot=dict), {}, TypeError, "needs a saga.*call it"),
        (scenario(lambda: succeed(1), {}), {}, TypeError, "snapshot must be a function"),
        (scenario(lambda: succeed(1), invariant=True), {}, TypeError, "invariant must be a function"),
        (scenario(lambda: succeed(1), lambda: None), {}, TypeError, "snapshot returned None"),
        (scenario(lambda: succeed(1), retries=1), {}, TypeError, "unknown option 'retries'"),
        (Shop.setup, {"retry": None}, TypeError, "a run's options go to the Scenario"),
        (Shop.setup, {"faults": Fault.CRASH}, TypeError, "collection of Fault"),
        (Shop.setup, {"faults": ["flood"]}, ValueError, "unknown fault 'flood'"),
        (Shop.setup, {"faults": []}, ValueError, "faults is empty"),
        (Shop.setup, {"failures": [1]}, TypeError, "failures must map"),
        (Shop.setup, {"failures": {Shop.charge: Declined("")}}, TypeError, "failures of 'charge' must be a list"),
        (Shop.setup, {"failures": {Shop.move: []}}, TypeError, "made by @step"),
        (Shop.setup, {"orders": 0}, ValueError, "orders must be"),
        (Shop.setup, {"seed": "x"}, TypeError, "seed must be"),
        (Shop.setup, {"patience": 0}, ValueError, "patience must be"),
        (Shop.setup, {"replay": "refusal"}, ValueError, "cannot read 'refusal'"),
        (Shop.setup, {"replay": "refusal@9"}, ValueError, "nothing to strike at 'refusal@9'"),
        (Shop.setup, {"plan": "refusal@1"}, TypeError, "plan must be a FaultPlan"),
        (Shop.setup, {"plan": FaultPlan(), "replay": "clean"}, TypeError, "not both"),
    ],
)
def test_bad_input_names_its_cause(setup, options, error, words):
    with pytest.raises(error, match=words):
        check_saga(setup, **options)
