"""What a report says, and the options that bound a check."""

import io
from itertools import count

import pytest
from returns.result import Success

from saga_result import fail, plain_step, run, saga, succeed, with_compensation
from saga_result.testing import Fault, Scenario, check_saga, fault_point

from .corpus import classic, halfway, late, repeats, stuck
from .test_check import failure
from .worlds import Shop, Trip


def test_a_broken_invariant_shows_the_state_at_that_moment():
    details = failure(stuck.PayerRepaidWhileThePayeeKeepsIt.setup).findings[0].details
    assert "Invariant: it returned False\nState:     balances: {'payer': 100, 'payee': 30}\n" in details


def test_two_calls_of_one_step_can_be_told_apart():
    details = failure(late.FenceInNameOnly.setup, replay="late@2").findings[0].details
    assert "Fault:     book('flight') #2 times out" in details
    assert "-> book('hotel') #1 " in details


def test_a_pipeline_is_not_blamed_by_the_name_of_its_first_step():
    class Slips(Shop):
        def main(self):
            return self.payment().bind(lambda amount: self.invoice(amount.cents))

    error = failure(Slips.setup)
    assert error.findings[0].step == "the pipeline from charge"
    assert str(error).startswith("the pipeline from charge failed")


def test_require_undos_fails_a_check_that_left_an_undo_unreached():
    class EndsWithAnUndo(Shop):
        def main(self):
            return self.payment()

    class Extended(Shop):
        def main(self):
            return self.payment().bind(fail)

    assert check_saga(EndsWithAnUndo.setup).unreached_undos == ("refund",)
    error = failure(EndsWithAnUndo.setup, require_undos=True)
    assert (error.findings[0].step, error.findings[0].replay) == ("refund", "clean")
    assert 'check_saga(setup, replay="clean", require_undos=True)' in str(error)
    assert failure(EndsWithAnUndo.setup, replay="clean", require_undos=True).findings[0].step == "refund"
    assert check_saga(Extended.setup, require_undos=True).undos == ("refund",)


class Long(Shop):
    @saga
    def main(self):
        for _ in range(10):
            yield from self.payment()


def test_past_the_budget_it_takes_a_seeded_sample_and_says_so():
    whole = check_saga(Long.setup)
    one, again, other = (check_saga(Long.setup, budget=40, seed=seed) for seed in (1, 1, 2))
    assert whole.trials > 100
    assert whole.notes == ()
    assert one == again != other
    assert one.trials == 40
    assert one.notes[0].startswith("a sample, with seed=1: the budget ran out with at least")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "tick", "shows"), [(Terminal, 1, True), (Terminal, 0, False), (io.StringIO, 1, False)]
)
def test_progress_shows_only_on_a_long_check_in_a_terminal_and_is_wiped(monkeypatch, stream, tick, shows):
    monkeypatch.setattr("saga_result.testing._reporting.progress.monotonic", count(0, tick).__next__)
    monkeypatch.setattr("sys.stderr", output := stream())
    check_saga(Shop.setup)
    assert ("check_saga: 5 trials run, at least" in output.getvalue()) is shows
    assert not output.getvalue().rstrip("\r").rpartition("\r")[2].strip()


def test_late_strikes_only_steps_with_a_precompensation_a_retry_or_a_timeout():
    def lates(make):
        def setup():
            return Scenario(make(), invariant=lambda: True)

        return check_saga(setup, faults=[Fault.LATE]).faults.get(Fault.LATE, 0)

    assert lates(lambda: with_compensation(plain_step(int)(), succeed)) == 0
    assert lates(plain_step(int, timeout=1)) == 2
    assert lates(lambda: Trip().leg("hotel")) == 2
    assert lates(lambda: Shop().charge(1)) == 4


@pytest.mark.parametrize(
    ("world", "kind"),
    [
        (repeats.SavesItsOwnWriteAsTheOldValue, Fault.DUPLICATE),
        (repeats.RepeatGivesNoneToTheUndo, Fault.LOST_REPLY),
        (late.UndoThatForgetsTheKey, Fault.LATE),
        (halfway.TwoWritesWithNoTransaction, Fault.CRASH),
        (halfway.UndoThatSwallowsAnError, Fault.UNDO_FAILURE),
        (classic.LostReplyCaughtWithNoPrecompensation, Fault.LOST_REPLY),
    ],
)
def test_one_kind_of_fault_is_enough_for_its_own_bugs(world, kind):
    assert kind in failure(world.setup, faults=[kind]).findings[0].replay


def test_a_fault_point_does_nothing_outside_a_step_of_a_check():
    def setup():
        fault_point()
        return Scenario(plain_step(int)(), invariant=fault_point)

    assert run(plain_step(fault_point)()) == Success(None)
    assert check_saga(setup).faults[Fault.CRASH] == 1


def test_a_scenario_needs_a_snapshot_or_an_invariant():
    with pytest.raises(TypeError, match="needs something to check"):
        Scenario(succeed(1))


def test_a_handler_that_cannot_read_a_made_up_exception_gets_a_note():
    class Reads(Trip):
        def main(self):
            return self.leg("hotel").catch(LookupError, lambda error: error.response)

    note = "the pipeline from book raised AttributeError on a made-up LookupError: that path is untested"
    assert note in check_saga(Reads.setup).notes
