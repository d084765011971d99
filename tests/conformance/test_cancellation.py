"""The guarantees about cancellation, on every runner whose runs can go on after one."""

import pytest
from returns.result import Failure

from saga_result import Retry, commit, fail, parallel, saga, succeed, with_compensation, with_precompensation
from tests.conformance.conftest import CANCELLABLE
from tests.conformance.world import (
    Flaky,
    No,
    cancel_and_act,
    cancel_and_finish,
    cancel_and_land,
    cancelled_here,
    do,
    in_turn,
    undo,
    undoable,
    world,
)

RUNNERS = CANCELLABLE


def test_g06_cancellation_undoes_nothing_by_default(runner):
    ran = runner(in_turn(undoable("a"), cancelled_here(), do("b")), compensate_on=(Exception,))
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects == ["a"]
    assert (len(ran.journal.pending), ran.journal.in_doubt) == (1, ["cancelled_here"])


def test_g06_compensate_on_cancel_unwinds_and_raises_again(runner):
    ran = runner(in_turn(undoable("a"), cancelled_here().catch(Exception, str), do("b")), compensate_on_cancel=True)
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects == ["a", "undo a"]


@pytest.mark.parametrize("parallel_undo", [False, True, "branches"])
def test_g07_an_unwind_that_has_begun_finishes(runner, parallel_undo):
    second = with_compensation(do("b"), lambda _: cancel_and_finish("undo b"))
    ran = runner(in_turn(undoable("a"), second, do("c", "refuse")), parallel_undo=parallel_undo)
    assert isinstance(ran.error, runner.cancellation)
    assert sorted(world.effects) == ["a", "b", "undo a", "undo b"]
    assert not ran.journal.pending


def test_g07_a_def_undo_is_waited_for(runner):
    second = with_compensation(do("b"), lambda _: cancel_and_land("undo b"))
    ran = runner(in_turn(undoable("a"), second, do("c", "refuse")))
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects == ["a", "b", "undo b", "undo a"]
    assert (len(ran.journal.pending), ran.journal.in_doubt) == (0, [])


@pytest.mark.parametrize("cancelling", [cancel_and_act, cancel_and_land], ids=["async", "def"])
def test_g08_a_step_with_an_undo_is_waited_for_and_undone(runner, cancelling):
    ran = runner(in_turn(undoable("a"), with_compensation(cancelling("b"), undo), do("c")), compensate_on_cancel=True)
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects == ["a", "b", "undo b", "undo a"]
    assert (len(ran.journal.pending), ran.journal.in_doubt) == (0, [])


def test_g08_a_step_that_is_waited_for_and_refuses_holds_nothing_back(runner):
    refusing = with_compensation(cancel_and_act("b", "refuse"), undo).lash(lambda _: do("fallback"))
    ran = runner(in_turn(undoable("a"), refusing), compensate_on_cancel=True)
    assert isinstance(ran.error, runner.cancellation)
    assert (world.effects, ran.journal.in_doubt) == (["a", "undo a"], [])


@pytest.mark.parametrize(("on_undo_failure", "undone"), [("hold", []), ("continue", ["undo a"])])
def test_g08_a_step_left_in_doubt_holds_the_earlier_undos_back(runner, on_undo_failure, undone):
    steps = in_turn(undoable("a"), with_compensation(cancel_and_act("b", "lose"), undo))
    ran = runner(steps, compensate_on_cancel=True, compensate_on=(Flaky,), on_undo_failure=on_undo_failure)
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects == ["a", "b", *undone]
    assert (len(ran.journal.pending), ran.journal.in_doubt) == (1 - len(undone), ["cancel_and_act"])


def test_g08_a_step_left_in_doubt_holds_no_other_branch_back(runner):
    branches = parallel(undoable("b"), with_compensation(cancel_and_act("c", "lose", after="b"), undo))
    ran = runner(in_turn(undoable("a"), branches), compensate_on_cancel=True, compensate_on=(Flaky,))
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects == ["a", "b", "c", "undo b"]
    assert len(ran.journal.pending) == 1


def test_g08_a_step_is_waited_for_only_up_to_its_timeout(runner):
    steps = in_turn(with_compensation(succeed("a"), undo), with_compensation(cancelled_here(), undo))
    ran = runner(
        steps, compensate_on_cancel=True, compensate_on=(TimeoutError,), timeout=1, then_unwind={"timeout": 30}
    )
    assert isinstance(ran.error, runner.cancellation)
    assert (len(ran.journal.pending), ran.journal.in_doubt) == (1, ["cancelled_here"])
    assert world.effects == ["undo a"]


def test_g08_no_further_attempt_is_made_and_the_earlier_undos_are_held(runner):
    steps = in_turn(undoable("a"), with_compensation(cancel_and_act("b", "lose", "ok"), undo))
    ran = runner(steps, compensate_on_cancel=True, compensate_on=(Flaky,), retry=Retry(on=Flaky, initial=5))
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects == ["a", "b"]
    assert (len(ran.journal.pending), ran.journal.in_doubt) == (1, ["cancel_and_act"])


def test_g08_an_action_that_has_begun_to_land_goes_on_to_its_undo(runner):
    @saga
    def action():
        yield from cancel_and_act("b")
        yield from parallel(do("c"), do("d", after="c"))
        return "all three"

    ran = runner(in_turn(undoable("a"), with_compensation(action(), undo), do("e")), compensate_on_cancel=True)
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects == ["a", "b", "c", "d", "undo all three", "undo a"]


def test_g08_an_action_that_has_begun_to_land_goes_on_through_a_lash(runner):
    action = cancel_and_act("a").bind(fail).lash(lambda _: do("b"))
    ran = runner(with_compensation(action, undo), compensate_on_cancel=True)
    assert isinstance(ran.error, runner.cancellation)
    assert (world.effects, ran.journal.in_doubt) == (["a", "b", "undo b"], [])


def test_g04_a_step_of_an_action_that_is_cut_short_is_in_doubt(runner):
    action = in_turn(do("a"), with_compensation(cancelled_here(), undo))
    ran = runner(with_compensation(action, undo))
    assert isinstance(ran.error, runner.cancellation)
    assert (sorted(ran.journal.in_doubt), len(ran.journal.pending)) == (["cancelled_here", "do"], 0)


def test_g08_a_commit_whose_last_step_lands_stays_complete(runner):
    @saga
    def body():
        yield from undoable("a")
        return (yield from parallel(cancel_and_land("b")))  # On a thread, so that it is waited for on every runner.

    ran = runner(commit(body()), compensate_on_cancel=True)
    assert isinstance(ran.error, runner.cancellation)
    assert (world.effects, len(ran.journal.pending)) == (["a", "b"], 0)


def test_g08_an_action_whose_steps_have_their_own_undos_stops_at_once(runner):
    action = in_turn(with_compensation(cancel_and_act("a"), undo), do("b"))
    ran = runner(with_compensation(action, undo), compensate_on_cancel=True)
    assert isinstance(ran.error, runner.cancellation)
    assert (world.effects, ran.journal.in_doubt) == (["a", "undo a"], [])


@pytest.mark.parametrize("fenced", [False, True])
def test_g06_a_step_under_a_precompensation_is_interrupted_and_undone(runner, fenced):
    steps = in_turn(undoable("a"), with_precompensation(cancelled_here(), undo("b"), fenced=fenced))
    ran = runner(steps, compensate_on_cancel=True)
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects == ["a", "undo b", "undo a"]
    assert ran.journal.in_doubt == ([] if fenced else ["cancelled_here"])


def test_g06_a_step_with_an_undo_is_interrupted_by_default(runner):
    ran = runner(in_turn(undoable("a"), with_compensation(cancelled_here(), undo)))
    assert isinstance(ran.error, runner.cancellation)
    assert (world.effects, len(ran.journal.pending), ran.journal.in_doubt) == (["a"], 1, ["cancelled_here"])


def test_g08_a_def_step_is_waited_for_and_undone_if_it_landed(runner):
    landing = parallel(with_compensation(cancel_and_land("b", after="c"), undo), undoable("c"))
    ran = runner(in_turn(undoable("a"), landing, do("d")), compensate_on_cancel=True)
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects[3:] == ["undo c", "undo b", "undo a"]


@pytest.mark.parametrize("committed", [False, True])
def test_g08_a_last_step_that_lands_with_no_undo_is_reported_or_committed(runner, caplog, committed):
    if runner.cancellation is KeyboardInterrupt:  # Ctrl-C interrupts a def step on the caller's thread.
        steps = in_turn(undoable("a"), parallel(cancel_and_land("b")))
    else:
        steps = in_turn(undoable("a"), cancel_and_land("b"))
    ran = runner(commit(steps) if committed else steps, compensate_on_cancel=True)
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects == ["a", "b", "undo a"][: 3 - committed]
    assert ("cancel_and_land succeeded after the cancellation, and has no undo" in caplog.text) is not committed


def test_g15_clean_up_runs_after_a_cancellation_and_cannot_swallow_it(runner):
    @saga
    def body():
        try:
            yield from undoable("a")
            yield from cancelled_here()
        except BaseException:
            yield from do("clean up")

    ran = runner(body(), compensate_on_cancel=True)
    assert isinstance(ran.error, runner.cancellation)
    assert world.effects == ["a", "clean up", "undo a"]


def test_g06_a_saga_run_after_a_handled_cancellation_is_not_cancelled(runner):
    ran = runner(cancelled_here(), in_turn(undoable("a"), do("b", "refuse")))
    assert ran.result == Failure(No("b"))
    assert world.effects == ["a", "undo a"]
