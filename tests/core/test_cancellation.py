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
    step,
    with_compensation,
    with_precompensation,
)
from tests.core.world import PATIENCE, World, chain, on, turns

either_way = pytest.mark.parametrize("undoes", [False, True], ids=["default", "compensate_on_cancel"])


class Gate:
    """A step that stays running until the test opens it."""

    def __init__(self, world, answer=None):
        self.world, self.answer = world, answer or Success("gate")
        self.reached, self.opened = threading.Event(), threading.Event()

    def blocking(self):
        self.reached.set()
        assert self.opened.wait(PATIENCE)
        return self._pass()

    async def awaiting(self):
        self.reached.set()
        assert await asyncio.to_thread(self.opened.wait, PATIENCE)
        return self._pass()

    def _pass(self):
        self.world.log.append("gate")
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer

    def step(self):
        return step(self.awaiting if self.world.is_async else self.blocking, name="gate")()

    async def arrival(self):
        assert await asyncio.to_thread(self.reached.wait, PATIENCE)

    def cancel(self, whole, times=1, **options):
        """Run `whole`, cancel it at this gate, open the gate, and give what the run raises."""

        async def main():
            task = asyncio.create_task(run_async(whole, **options))
            await self.arrival()
            for _ in range(times):
                task.cancel()
                await turns()
            self.opened.set()
            return (await asyncio.gather(task, return_exceptions=True))[0]

        return asyncio.run(main())


@plain_step(name="hang")
async def hang(then=lambda: None):
    then()
    await asyncio.Event().wait()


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
