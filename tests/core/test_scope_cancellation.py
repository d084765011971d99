"""A `SagaScope` that is cancelled, or gets Ctrl-C."""

import asyncio
import signal
from contextlib import nullcontext, suppress

import anyio
import pytest

from saga_result import SagaScope, plain_step
from tests.core.test_ctrl_c_anywhere import AtCall
from tests.core.world import Gate, World, hang, turns


def press():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture(autouse=True)
def default_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize("undoes", [False, True])
def test_a_cancellation_in_the_blocks_own_code_shields_its_clean_up(world, logged, undoes):
    gate = Gate(world)

    async def block():
        async with SagaScope(compensate_on_cancel=undoes) as scope:
            await scope.run_async(world.undoable("a"))
            try:
                asyncio.current_task().cancel()
                await asyncio.Event().wait()
            finally:
                await scope.run_async(gate.step())

    async def main():
        task = asyncio.create_task(block())
        await gate.arrival()
        task.cancel()
        await turns()
        gate.opened.set()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert world.log == ["a", "gate", *["undo a"] * undoes]
    assert "was cancelled; running: none; in doubt: none; not undone: a" in logged("WARNING")[0]


def test_a_cancelled_step_is_waited_for_and_undone_even_if_the_block_swallows_it(world):
    gate = Gate(world)

    async def block():
        async with SagaScope(compensate_on_cancel=True) as scope:
            with suppress(asyncio.CancelledError):
                await scope.run_async(world.undone(gate.step(), "gate"))

    async def main():
        task = asyncio.create_task(block())
        await gate.arrival()
        task.cancel()
        await turns()
        gate.opened.set()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert world.log == ["gate", "undo gate"]


def test_a_timeout_around_ordinary_code_is_not_the_runs_business(world):
    async def main():
        async with SagaScope() as scope:
            with suppress(TimeoutError):
                async with asyncio.timeout(0):
                    await asyncio.Event().wait()
            return await scope.run_async(world.do("a"))

    assert asyncio.run(main()) == "a"


@pytest.mark.parametrize("then", ["raises", "goes on", "returns"])
def test_a_timeout_around_a_saga_ends_the_run_and_leaks_no_cancellation(world, then):
    async def main():
        async with SagaScope(compensate_on_cancel=True) as scope:
            await scope.run_async(world.undoable("a"))
            with suppress(*[TimeoutError] * (then != "raises")):
                async with asyncio.timeout(0):
                    await scope.run_async(hang())
            if then == "goes on":
                await scope.run_async(world.do("b"))

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert world.log == ["a", "undo a"]


@pytest.mark.parametrize("group", [nullcontext, asyncio.TaskGroup, anyio.create_task_group])
@pytest.mark.parametrize("library", ["asyncio", "anyio"])
@pytest.mark.parametrize("clean_up_times_out", [False, True])
def test_any_spelling_of_a_timeout_unwinds_unless_a_step_fails_too(world, group, library, clean_up_times_out):
    async def limited(work):
        if library == "anyio":
            with anyio.fail_after(0):
                return await work
        async with asyncio.timeout(0):
            return await work

    async def work(scope):
        try:
            await scope.run_async(hang())
        finally:
            if clean_up_times_out:
                await scope.run_async(world.do("unlock", TimeoutError()))

    async def main():
        async with SagaScope(compensate_on_cancel=True) as scope:
            await scope.run_async(world.undoable("a"))
            async with group():
                await limited(work(scope))

    with pytest.raises((TimeoutError, ExceptionGroup)):
        asyncio.run(main())
    assert world.log == ["a", "unlock" if clean_up_times_out else "undo a"]


@pytest.mark.parametrize("then", ["raises", "goes on", "returns"])
def test_a_fallback_for_a_timeout_is_not_contradicted_by_an_unwind(world, logged, then):
    async def main():
        async with SagaScope(compensate_on_cancel=True) as scope:
            await scope.run_async(world.undoable("charge"))
            try:
                async with asyncio.timeout(0):
                    await scope.run_async(hang())
            except TimeoutError:
                await scope.run_async(world.do("post"))
                if then == "raises":  # So that was clean-up.
                    raise
            if then == "goes on":
                await scope.run_async(world.do("b"))

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert world.log == ["charge", "post"] + ["undo charge"] * (then == "raises")
    assert ("not undone: charge" in logged("ERROR")[-1]) is (then != "raises")


def test_scopes_that_end_out_of_order_put_the_handler_back():
    def opened():
        with SagaScope(compensate_on_cancel=True):
            yield

    first, second = opened(), opened()
    for each in (first, second, first, second):
        next(each, None)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_coroutine_that_is_closed_in_a_step_reports_what_stands(logged):
    world = World(is_async=True)

    async def block():
        async with SagaScope() as scope:
            await scope.run_async(world.undoable("a"))
            await scope.run_async(hang())

    async def main():
        work = block()
        while work.send(None) is None:
            pass
        work.close()

    asyncio.run(main())
    assert logged("ERROR")[0].endswith("in doubt: hang; not undone: a (undo: undo a)")


@pytest.mark.parametrize("undoes", [False, True])
def test_ctrl_c_interrupts_the_blocks_own_code_at_once(world, undoes):
    with pytest.raises(KeyboardInterrupt), SagaScope(compensate_on_cancel=undoes) as scope:
        scope.run(world.undoable("a"))
        press()
        world.log.append("went on")
    assert world.log == ["a", *["undo a"] * undoes]


def test_ctrl_c_waits_for_a_step_that_has_an_undo(world):
    with pytest.raises(KeyboardInterrupt), SagaScope(compensate_on_cancel=True) as scope:
        scope.run(world.undone(plain_step(press)(), "a"))
        world.log.append("went on")
    assert world.log == ["undo a"]


@pytest.mark.filterwarnings("ignore:.*(never run|never awaited):RuntimeWarning")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_anywhere_after_the_first_effect_loses_no_undo_and_doubles_none():
    nth = 0
    while True:
        world, finger = World(), AtCall(nth := nth + 1)
        first, second, no = world.undoable("a"), world.undoable("b"), world.refuse()
        with suppress(KeyboardInterrupt):
            try:
                with SagaScope(compensate_on_cancel=True) as scope:
                    scope.run(first)
                    finger.__enter__()
                    scope.run(second)
                    scope.run(no)
            finally:
                finger.__exit__()
        second._use()
        no._use()
        assert world.undos() == ["b", "a"][("b" not in world.log) :], finger.where
        if finger.where is None:
            break
    assert nth > 100
