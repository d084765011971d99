"""The guarantees about cancellation, on every runner whose runs can go on after one."""

import pytest
from returns.result import Failure

from saga_result import commit, parallel, saga, with_compensation
from tests.conformance.conftest import CANCELLABLE
from tests.conformance.world import (
    No,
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


@pytest.mark.parametrize("parallel_undo", [False, True])
def test_g07_an_unwind_that_has_begun_finishes(runner, parallel_undo):
    second = with_compensation(do("b"), lambda _: cancel_and_finish("undo b"))
    ran = runner(in_turn(undoable("a"), second, do("c", "refuse")), parallel_undo=parallel_undo)
    assert isinstance(ran.error, runner.cancellation)
    assert sorted(world.effects) == ["a", "b", "undo a", "undo b"]
    assert not ran.journal.pending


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
