"""Cancelling `run_async`, and the exits that are not cancellations."""

import asyncio
import threading
from contextlib import suppress

import anyio
import pytest
from returns.result import Failure, Success

from saga_result import (
    Journal,
    Retry,
    RollbackError,
    State,
    commit,
    fail,
    parallel,
    plain_step,
    run,
    run_async,
    saga,
    succeed,
    unwind,
    with_compensation,
    with_precompensation,
)
from tests.core.world import AGAIN, Gate, World, chain, hang, in_a_body, on, turns, wait

either_way = pytest.mark.parametrize("undoes", [False, True], ids=["default", "compensate_on_cancel"])


@either_way
def test_g06_asyncio_timeout_works(world, undoes):
    journal = Journal()

    async def main():
        async with asyncio.timeout(None) as timeout:
            whole = chain(world.undoable("a"), hang(lambda: timeout.reschedule(0)))
            await run_async(whole, compensate_on_cancel=undoes, compensate_on=(Exception,), observers=[journal])

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert world.log == ["a"] + ["undo a"] * undoes
    assert (len(journal.pending), journal.in_doubt) == (0 if undoes else 1, ["hang"])


@either_way
def test_g06_a_task_group_works(world, undoes):
    async def main():
        hanging = asyncio.Event()
        async with asyncio.TaskGroup() as group:
            whole = chain(world.undoable("a"), parallel(hang(), hang(hanging.set)))
            group.create_task(run_async(whole, compensate_on_cancel=undoes))
            await hanging.wait()
            raise KeyError

    with pytest.raises(ExceptionGroup) as caught:
        asyncio.run(main())
    assert [type(each) for each in caught.value.exceptions] == [KeyError]
    assert world.log == ["a"] + ["undo a"] * undoes


@either_way
def test_g06_keyboard_interrupt_is_the_cancellation_of_run(world, undoes):
    interrupt = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt) as caught:
        run(chain(world.undoable("a"), world.do("b", interrupt).catch(Exception, repr)), compensate_on_cancel=undoes)
    assert caught.value is interrupt
    assert world.log == ["a", "b"] + ["undo a"] * undoes


@pytest.mark.parametrize("kind", [SystemExit, GeneratorExit])
@pytest.mark.parametrize("place", [lambda inner: inner, parallel], ids=["bare", "branch"])
def test_g06_nothing_runs_after_an_exit(go, world, logged, kind, place):
    @saga
    def body():
        yield from world.undoable("a")
        try:
            yield from place(world.do("b", kind()))
        finally:
            with suppress(BaseException):
                yield from world.do("tidy")

    with pytest.raises(kind):
        go(body(), compensate_on_cancel=True, compensate_on=(Exception,))
    assert world.log == ["a", "b"]
    assert "not undone: a" in logged("ERROR")[0]


def test_g06_an_exit_stops_an_unwind(go, world):
    journal = Journal()
    with pytest.raises(SystemExit):
        go(chain(world.undoable("a"), world.undoable("b", SystemExit()), fail("no")), observers=[journal])
    assert (world.log, len(journal.pending)) == (["a", "b", "undo b"], 2)


def test_g06_closing_the_coroutine_undoes_nothing(logged):
    world = World(is_async=True)
    work = run_async(chain(world.undoable("a"), world.do("b")), compensate_on_cancel=True)
    while not world.log:
        work.send(None)
    work.close()
    assert world.log == ["a"]
    assert "in doubt: b; not undone: a" in logged("ERROR")[0]


def test_g06_a_wait_between_attempts_can_be_cancelled(world):
    async def main():
        retried = world.do("b", OSError(), retry=Retry(on=OSError, initial=3600, maximum=3600))
        cancel = on("b", State.RETRYING, asyncio.current_task().cancel)
        await run_async(chain(world.undoable("a"), retried), compensate_on_cancel=True, observers=[cancel])

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert world.log == ["a", "b", "undo a"]


@pytest.mark.parametrize("parallel_undo", [False, True])
def test_g07_an_unwind_finishes_however_often_it_is_cancelled(world, parallel_undo):
    gate = Gate(world)
    whole = chain(world.undoable("a"), with_compensation(world.do("b"), lambda _: gate.step()), fail("no"))
    assert isinstance(gate.cancel(whole, times=5, parallel_undo=parallel_undo), asyncio.CancelledError)
    assert sorted(world.log) == ["a", "b", "gate", "undo a"]


def test_g07_a_cancelled_lash_finishes_its_unwind_and_goes_no_further(world):
    gate = Gate(world)
    tried = with_compensation(world.do("b"), lambda _: gate.step()).bind(fail).lash(lambda _: world.do("fallback"))
    assert isinstance(gate.cancel(chain(world.undoable("a"), tried)), asyncio.CancelledError)
    assert world.log == ["a", "b", "gate"]


def test_g07_anyio_neither_stops_an_unwind_nor_makes_it_spin(world):
    gate, cancellations = Gate(world), []

    async def work():
        whole = chain(world.undoable("a"), with_compensation(world.do("b"), lambda _: gate.step()), fail("no"))
        cancellations.append(asyncio.current_task().cancelling)
        await run_async(whole)
        world.log.append("not cancelled")

    async def main():
        async with anyio.create_task_group() as group:
            group.start_soon(work)
            await gate.arrival()
            with anyio.CancelScope(shield=True):
                group.cancel_scope.cancel()
                await turns(200)
                gate.opened.set()
                return cancellations[0]()

    assert 1 <= asyncio.run(main()) <= 3
    assert world.log == ["a", "b", "gate", "undo a"]


def test_g08_a_def_step_is_waited_for_and_its_undo_is_pushed():
    world = World()
    gate = Gate(world)
    whole = chain(world.undoable("a"), world.undone(gate.step(), "gate"), world.do("next"))
    assert isinstance(gate.cancel(whole, times=3, compensate_on_cancel=True), asyncio.CancelledError)
    assert world.log == ["a", "gate", "undo gate", "undo a"]


def test_g08_a_def_step_in_a_branch_is_waited_for():
    world = World()
    gate = Gate(world)
    whole = chain(world.undoable("a"), parallel(hang(), world.undone(gate.step(), "gate")))
    assert isinstance(gate.cancel(whole, compensate_on_cancel=True), asyncio.CancelledError)
    assert world.log == ["a", "gate", "undo gate", "undo a"]


def test_g08_a_step_that_completes_a_commit_is_not_undone():
    world = World()
    gate = Gate(world)
    raised = gate.cancel(commit(chain(world.undoable("a"), gate.step())), compensate_on_cancel=True)
    assert isinstance(raised, asyncio.CancelledError)
    assert world.log == ["a", "gate"]


def test_g10_an_exception_under_a_cancellation_forbids_the_unwind():
    world = World()
    gate = Gate(world, OSError())
    raised = gate.cancel(chain(world.undoable("a"), gate.step()), compensate_on_cancel=True)
    assert isinstance(raised, asyncio.CancelledError)
    assert world.log == ["a", "gate"]


def test_g10_a_rollback_error_outranks_a_cancellation(world):
    gate = Gate(world, Failure("too late"))
    assert isinstance(gate.cancel(with_precompensation(world.do("a"), gate.step()).bind(fail)), RollbackError)


def test_g15_a_body_cannot_swallow_a_cancellation_and_its_clean_up_is_shielded(world):
    gate = Gate(world)

    @saga
    def body():
        with suppress(BaseException):
            yield from hang(lambda: asyncio.current_task().cancel())
        yield from gate.step()
        return "swallowed"

    assert isinstance(gate.cancel(body(), times=2), asyncio.CancelledError)
    assert world.log == ["gate"]


@pytest.mark.parametrize("answer", [Success(1), Failure("no"), OSError()], ids=["done", "refused", "raised"])
@pytest.mark.parametrize("place", [lambda inner: inner, parallel], ids=["bare", "branch"])
def test_g15_finally_runs_when_an_action_is_cancelled_in_a_def_step(answer, place):
    world = World()
    gate = Gate(world, answer)

    @saga
    def locked():
        try:
            return (yield from gate.step())
        finally:
            yield from world.do("unlock")

    whole = world.undone(place(locked()), "gate").bind(lambda _: world.do("next"))
    assert isinstance(gate.cancel(whole, compensate_on_cancel=True), asyncio.CancelledError)
    assert world.log == ["gate", "unlock"] + ["undo gate"] * isinstance(answer, Success)


def cancelled(build, **options):
    """Run `build(cancel)`, which must end in the cancellation, and give its journal."""
    journal = Journal()

    async def main():
        await run_async(build(asyncio.current_task().cancel), observers=[journal], **options)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    return journal


@pytest.mark.parametrize("place", [lambda inner: inner, in_a_body, parallel], ids=["bare", "body", "branch"])
@pytest.mark.parametrize("options", [{}, {"timeout": 3600}], ids=["grace", "timeout"])
def test_g08_a_step_that_has_an_undo_is_waited_for_and_undone(world, place, options):
    gate, journal = Gate(world), Journal()
    whole = chain(world.undoable("a"), world.undone(place(gate.step(**options)), "gate"), world.do("next"))
    raised = gate.cancel(whole, times=3, compensate_on_cancel=True, observers=[journal])
    assert isinstance(raised, asyncio.CancelledError)
    assert (world.log, journal.in_doubt) == (["a", "gate", "undo gate", "undo a"], [])


def test_g08_a_step_that_is_waited_for_and_refuses_holds_nothing_back(world):
    gate = Gate(world, Failure("no"))
    raised = gate.cancel(chain(world.undoable("a"), world.undone(gate.step(), "gate")), compensate_on_cancel=True)
    assert (type(raised), world.undos()) == (asyncio.CancelledError, ["a"])


@pytest.mark.parametrize(("on_undo_failure", "undone"), [("hold", []), ("continue", ["a"])])
def test_g08_a_step_that_outlasts_the_grace_holds_the_earlier_undos_back(world, short_grace, on_undo_failure, undone):
    journal = cancelled(
        lambda cancel: chain(world.undoable("a"), world.undone(hang(cancel), "hang")),
        compensate_on_cancel=True,
        on_undo_failure=on_undo_failure,
    )
    assert (world.undos(), journal.in_doubt) == (undone, ["hang"])
    run(unwind(journal.pending))
    assert world.undos() == ["a"]


def test_g08_a_step_is_waited_for_only_up_to_its_timeout(world):
    brief = plain_step(hang.__wrapped__, timeout=0.001, retry=Retry(on=TimeoutError, initial=0))
    journal = cancelled(
        lambda cancel: chain(world.undoable("a"), world.undone(brief(cancel), "hang")), compensate_on_cancel=True
    )
    assert (world.undos(), journal.in_doubt, len(journal.pending)) == ([], ["hang"], 1)
    assert {event.attempt for event in journal.events} == {1}


def test_g08_a_step_left_in_doubt_holds_no_other_branch_back(world, short_grace):
    def build(cancel):
        done = threading.Event()
        other = world.undoable("other").map(lambda _: done.set())
        stuck = chain(world.undoable("own"), wait(done), world.undone(hang(cancel), "hang"))
        return chain(world.undoable("a"), parallel(other, stuck))

    journal = cancelled(build, compensate_on_cancel=True)
    assert (world.undos(), repr(journal.pending)) == (["other"], "<UndoStack: undo own, undo a>")


def test_g08_a_cancellation_between_attempts_holds_the_earlier_undos_back(world):
    journal = Journal()

    async def main():
        retried = world.do("b", OSError(), retry=Retry(on=OSError, initial=3600, maximum=3600))
        cancel = on("b", State.RETRYING, asyncio.current_task().cancel)
        whole = chain(world.undoable("a"), world.undone(retried, "b"))
        await run_async(whole, compensate_on_cancel=True, observers=[cancel, journal])

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert (world.log, journal.in_doubt, len(journal.pending)) == (["a", "b"], ["b"], 1)


def test_g06_without_compensate_on_cancel_a_step_that_has_an_undo_is_interrupted(world):
    journal = cancelled(lambda cancel: chain(world.undoable("a"), world.undone(hang(cancel), "hang")))
    assert (world.log, journal.in_doubt, len(journal.pending)) == (["a"], ["hang"], 1)


@pytest.mark.parametrize("fenced", [False, True])
def test_g06_a_step_under_a_precompensation_is_interrupted_and_undone(world, fenced):
    def build(cancel):
        return chain(world.undoable("a"), with_precompensation(hang(cancel), world.do("undo hang"), fenced=fenced))

    journal = cancelled(build, compensate_on_cancel=True)
    assert (world.undos(), journal.in_doubt) == (["hang", "a"], [] if fenced else ["hang"])


@either_way
def test_g08_an_action_that_has_begun_to_land_goes_on_to_its_undo(undoes):
    world, journal = World(), Journal()
    gate = Gate(world)
    action = in_a_body(chain(gate.step(), parallel(world.do("x"), world.do("y"), limit=1), world.do("z")))
    whole = chain(world.undone(action, "all"), world.do("next"))
    assert isinstance(gate.cancel(whole, compensate_on_cancel=undoes, observers=[journal]), asyncio.CancelledError)
    assert world.log == ["gate", "x", "y", "z"] + ["undo all"] * undoes
    assert (journal.in_doubt, len(journal.pending)) == ([], 0 if undoes else 1)


def test_g08_an_action_goes_on_for_no_longer_than_the_grace(world, clock):
    gate, journal = Gate(world), Journal()
    action = chain(gate.step(), clock.spend(29), world.do("in time"), clock.spend(1), world.do("too late"))
    whole = chain(world.undoable("a"), world.undone(action, "all"))
    assert isinstance(gate.cancel(whole, compensate_on_cancel=True, observers=[journal]), asyncio.CancelledError)
    assert (world.log, journal.in_doubt, len(journal.pending)) == (["a", "gate", "in time"], ["slow"], 1)


def test_g08_a_step_that_starts_after_the_cancellation_cannot_hang_the_run(short_grace):
    world, journal = World(), Journal()
    gate = Gate(world)
    whole = chain(world.undoable("a"), world.undone(chain(gate.step(), hang()), "all"))
    assert isinstance(gate.cancel(whole, compensate_on_cancel=True, observers=[journal]), asyncio.CancelledError)
    assert (world.undos(), journal.in_doubt) == ([], ["hang"])


def test_g08_an_action_whose_steps_have_their_own_undos_stops_at_once(world):
    gate = Gate(world)
    whole = world.undone(chain(world.undone(gate.step(), "gate"), world.do("next")), "all")
    assert isinstance(gate.cancel(whole, compensate_on_cancel=True), asyncio.CancelledError)
    assert world.log == ["gate", "undo gate"]


def test_g12_an_undo_is_still_retried_after_a_cancellation(world):
    cancelled(
        lambda cancel: chain(world.undoable("a", ConnectionError(), retry=AGAIN), hang(cancel)),
        compensate_on_cancel=True,
    )
    assert world.undos() == ["a", "a"]


SHAPES = {
    "in turn": lambda w: in_a_body(chain(w.undoable("a"), w.undoable("b"))),
    "one action": lambda w: chain(w.undoable("a"), w.undone(parallel(chain(w.do("b"), w.do("b too"))), "b")),
    "branches": lambda w: parallel(w.undoable("a"), chain(w.undoable("b"), parallel(w.undoable("c"), w.undoable("d")))),
    "lash": lambda w: chain(w.undoable("a"), w.undoable("b").bind(fail).lash(lambda _: w.undoable("c"))),
}


@pytest.mark.parametrize("parallel_undo", [False, True, "branches"])
@pytest.mark.parametrize("shape", SHAPES)
def test_g08_a_cancellation_on_any_turn_of_the_loop_leaves_nothing_standing(shape, parallel_undo, logged):
    async def cancel_after(count):
        world = World(is_async=True)
        task = asyncio.create_task(
            run_async(SHAPES[shape](world).bind(fail), compensate_on_cancel=True, parallel_undo=parallel_undo)
        )
        await turns(count)
        reached = task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() == reached
        assert sorted(world.undos()) == sorted(name for name in world.log if " " not in name)
        assert shape != "one action" or ("b" in world.log) == ("b too" in world.log)
        return reached

    count = 1
    while asyncio.run(cancel_after(count)):
        count += 1
    assert count > 5 and logged("ERROR") == []


def leave_behind(gate, whole, **options):
    """Let `asyncio.run` end while the run is at the gate, which opens once every task has been cancelled."""
    journal, tasks = Journal(), []

    async def open_at_shutdown():
        try:
            await asyncio.Event().wait()
        finally:
            await turns()
            gate.opened.set()

    async def main():
        tasks.extend(map(asyncio.create_task, [run_async(whole, observers=[journal], **options), open_at_shutdown()]))
        await gate.arrival()

    asyncio.run(main())
    assert tasks[0].cancelled()
    return journal


@pytest.mark.parametrize("parallel_undo", [False, True, "branches"])
@pytest.mark.parametrize("place", [lambda inner: inner, parallel], ids=["bare", "branch"])
def test_g07_when_the_loop_shuts_down_a_def_undo_that_finishes_is_done(place, parallel_undo):
    world = World()
    gate = Gate(world)
    group = parallel(world.undoable("b"), with_compensation(succeed(1), lambda _: place(gate.step())))
    journal = leave_behind(gate, chain(world.undoable("a"), group, fail("no")), parallel_undo=parallel_undo)
    run(unwind(journal.pending))
    assert sorted(world.log) == ["a", "b", "gate", "undo a", "undo b"]


def test_g07_when_the_loop_shuts_down_an_async_undo_stays_pending_and_holds_the_earlier_ones():
    world = World(is_async=True)
    gate = Gate(world)
    journal = leave_behind(gate, chain(world.undoable("a"), with_precompensation(world.do("b"), gate.step()), fail(1)))
    assert (world.log, repr(journal.pending), journal.in_doubt) == (["a", "b"], "<UndoStack: gate, undo a>", ["gate"])


def test_g04_when_the_loop_shuts_down_a_step_that_was_to_be_waited_for_is_in_doubt():
    world = World(is_async=True)
    gate = Gate(world)
    journal = leave_behind(gate, chain(world.undoable("a"), world.undone(gate.step(), "b")), compensate_on_cancel=True)
    assert (world.log, len(journal.pending), journal.in_doubt) == (["a"], 1, ["gate"])
