"""The options `timeout` and `deadline`, on every runner.

Where time must run out, the slow step is the run's first, so that a busy machine cannot make an earlier one late.
"""

import pytest
from returns.result import Failure, Success

from saga_result import DeadlineExceeded, Retry, RollbackError, fail, parallel, saga, succeed, with_compensation
from tests.conformance.world import (
    SLOW,
    Flaky,
    No,
    do,
    hang,
    in_turn,
    slowly,
    slowly_within_its_timeout,
    undo,
    undoable,
    world,
)

SHORT = SLOW - 0.1


def slow_undoable(name, *undo_script):
    return with_compensation(slowly(name), lambda value: undo(value, *undo_script))


def test_g03_the_runs_timeout_leaves_a_step_in_doubt(runner):
    ran = runner(hang("a").catch(TimeoutError, lambda _: No("late")), timeout=0.3)
    assert (ran.result, ran.journal.in_doubt) == (Failure(No("late")), ["hang"])


def test_g05_the_runs_timeout_fails_an_undo(runner):
    ran = runner(with_compensation(succeed("a"), hang).bind(fail), timeout=0.3)
    assert [isinstance(each.error, TimeoutError) for each in ran.error.failures] == [True]
    assert len(ran.error.pending) == 1


def test_g03_a_steps_own_timeout_comes_first(runner):
    assert runner(slowly_within_its_timeout("a"), timeout=0.1).result == Success("a")


def test_g02_a_deadline_that_is_met_changes_nothing(runner):
    assert runner(in_turn(undoable("a"), parallel(do("b")), do("c")), deadline=600).result == Success("c")


@pytest.mark.parametrize("late", [do, lambda name: parallel(do(name))], ids=["step", "group"])
def test_g02_past_the_deadline_nothing_starts_and_the_run_unwinds(runner, late):
    ran = runner(in_turn(slow_undoable("a"), late("b")), deadline=SHORT)
    assert isinstance(ran.error, DeadlineExceeded)
    assert isinstance(ran.error, TimeoutError)
    assert world.effects == ["a", "undo a"]
    assert (len(ran.journal.pending), ran.journal.in_doubt) == (0, [])


def test_g01_a_last_step_that_ends_past_the_deadline_is_a_success(runner):
    assert runner(slow_undoable("a").map(str.upper), deadline=SHORT).result == Success("A")
    assert world.effects == ["a"]


def test_g15_nothing_takes_a_deadline_but_clean_up_runs(runner):
    @saga
    def body():
        yield from slow_undoable("a")
        try:
            yield from do("b").catch(TimeoutError, str).lash(lambda _: succeed("fallback"))
        except Exception:
            yield from do("handled")
        finally:
            yield from do("clean up")
            return "swallowed"  # noqa: B012

    assert isinstance(runner(body(), deadline=SHORT).error, DeadlineExceeded)
    assert world.effects == ["a", "clean up", "undo a"]


def test_g02_an_action_that_has_begun_to_land_goes_on_past_the_deadline(runner):
    ran = runner(in_turn(with_compensation(in_turn(slowly("a"), do("b")), undo), do("c")), deadline=SHORT)
    assert isinstance(ran.error, DeadlineExceeded)
    assert world.effects == ["a", "b", "undo b"]


def test_g15_a_deadline_does_not_replace_an_exception_that_left_doubt(runner):
    @saga
    def body():
        yield from with_compensation(succeed("a"), undo)
        try:
            yield from slowly("b", "lose")
        except Flaky:
            yield from do("fallback")

    ran = runner(body(), deadline=SHORT)
    assert runner.passed_through(ran.error, world.raised[0])
    assert world.effects == ["b"]


def test_g10_a_deadline_outranks_a_refusal(runner):
    ran = runner(parallel(slowly("a", "refuse"), in_turn(slow_undoable("b"), do("c"))), deadline=SHORT)
    assert isinstance(ran.error, DeadlineExceeded)
    assert world.effects == ["b", "undo b"]


def test_g10_an_exception_outranks_a_deadline_and_forbids_the_unwind(runner):
    ran = runner(parallel(in_turn(slow_undoable("a"), do("b")), slowly("c", "raise")), deadline=SHORT)
    assert runner.passed_through(ran.error, world.raised[0])
    assert world.effects == ["a"]


def test_g05_an_undo_that_fails_after_a_deadline_has_it_as_its_cause(runner):
    ran = runner(in_turn(slow_undoable("a", "refuse"), do("b")), deadline=SHORT)
    assert isinstance(ran.error, RollbackError)
    assert isinstance(ran.error.cause, DeadlineExceeded)


def test_g12_a_step_is_not_retried_past_the_deadline(runner):
    retry = Retry(on=Flaky, initial=600, maximum=600)
    ran = runner(in_turn(undoable("a"), do("b", "raise", "ok")), retry=retry, deadline=500)
    assert runner.passed_through(ran.error, world.raised[0])
    assert world.effects == ["a"]


def test_g12_an_undo_is_retried_past_the_deadline(runner):
    ran = runner(in_turn(slow_undoable("a", "raise", "ok"), do("b")), retry=Retry(on=Flaky, initial=0), deadline=SHORT)
    assert isinstance(ran.error, DeadlineExceeded)
    assert world.effects == ["a", "undo a"]
