"""Runs that share threads, and what a run leaves on its threads and its loop."""

import asyncio
import gc
import subprocess
import sys
import threading
import weakref
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from returns.result import Failure, Success

from saga_result import Journal, State, parallel, plain_step, run, run_async, saga, with_compensation
from saga_result._local import threaded
from saga_result._local.threads import FOR_A_RUN
from tests.core.world import PATIENCE, Gate, World, chain, on, turns, wait


@asynccontextmanager
async def every_thread_taken():
    """Steps of other runs hang on all the threads that the loop has, until the block ends."""
    release = threading.Event()
    others = [asyncio.create_task(run_async(wait(release))) for _ in range(threaded.FOR_A_LOOP)]
    await turns()
    try:
        async with asyncio.timeout(PATIENCE / 2):
            yield
    finally:
        release.set()
        await asyncio.wait(others)


def past_the_hung_steps(build, *, cancel=False, **options):
    """Run `build(gate)`. Every thread is taken while it is at the gate, and it must end before any is free."""
    gate = Gate(World(is_async=True))

    async def main():
        task = asyncio.create_task(run_async(build(gate.step()), **options))
        await gate.arrival()
        async with every_thread_taken():
            if cancel:
                task.cancel()
                await turns()
            gate.opened.set()
            await asyncio.wait([task])
        return task

    return asyncio.run(main())


@pytest.mark.parametrize("parallel_undo", [False, True, "branches"])
def test_g07_the_hung_steps_of_other_runs_block_no_undo_and_no_clean_up(parallel_undo):
    world = World()

    @saga
    def body(gate):
        yield from parallel(world.undoable("x"), world.undoable("y"))
        try:
            yield from gate.bind_result(Failure)
        finally:
            yield from world.do("tidy")

    assert past_the_hung_steps(body, parallel_undo=parallel_undo).result() == Failure("gate")
    assert sorted(world.log) == ["tidy", "undo x", "undo y", "x", "y"]


def test_g08_the_hung_steps_of_other_runs_do_not_keep_a_cancelled_action_from_its_undo():
    world = World()
    task = past_the_hung_steps(
        lambda gate: world.undone(chain(gate, world.do("rest")), "all"), cancel=True, compensate_on_cancel=True
    )
    assert (task.cancelled(), world.log) == (True, ["rest", "undo all"])


@pytest.mark.parametrize("queued", [1, FOR_A_RUN, 2 * FOR_A_RUN])
def test_g08_steps_that_are_queued_for_a_thread_neither_start_after_a_cancellation_nor_block_the_undos(queued):
    world, journal = World(), Journal()

    async def main():
        reached, opened = asyncio.Event(), asyncio.Event()
        gate = plain_step(opened.wait, name="gate")
        whole = chain(world.undoable("a"), parallel(*(chain(gate(), world.undoable("b")) for _ in range(queued))))
        observers = [journal, on("gate", State.RUNNING, reached.set)]
        task = asyncio.create_task(run_async(whole, compensate_on_cancel=True, observers=observers))
        await reached.wait()
        async with every_thread_taken():
            opened.set()
            await turns()
            task.cancel()
            await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(main())
    assert (world.log, journal.in_doubt) == (["a", "undo a"], [])


def test_an_idle_thread_keeps_no_argument_or_result_alive():
    class Big:
        pass

    async def main():
        gate = Gate(World())
        other = asyncio.create_task(run_async(gate.step()))  # It keeps the loop's threads from ending.
        await gate.arrival()
        argument, gone = Big(), [threading.Event(), threading.Event()]
        result = (await run_async(plain_step(lambda _: Big())(argument))).unwrap()
        for each, event in zip((argument, result), gone, strict=True):
            weakref.finalize(each, event.set)
        del argument, result, each
        await turns()
        gc.collect()
        freed = [await asyncio.to_thread(event.wait, PATIENCE / 4) for event in gone]
        gate.opened.set()
        await other
        return freed

    assert asyncio.run(main()) == [True, True]


def test_a_late_wake_up_does_not_break_the_closing_of_the_private_loop():
    ended, tidied, kept = threading.Event(), [], []

    async def listen():
        try:
            await asyncio.Event().wait()
        finally:
            await turns()
            tidied.append(True)

    @plain_step
    async def end_as_the_other_branch_does():
        kept.append(asyncio.create_task(listen()))
        await turns()
        loop, woken = asyncio.get_running_loop(), threading.Event()
        wake = loop.call_soon_threadsafe
        loop.call_soon_threadsafe = lambda *given, **named: (wake(*given, **named), woken.set())[0]
        ended.set()
        assert woken.wait(PATIENCE)

    assert run(parallel(end_as_the_other_branch_does(), wait(ended))) == Success((None, None))
    assert tidied == [True]


def test_an_async_step_that_cannot_be_called_raises_as_any_other(go):
    journal = Journal()
    with pytest.raises(TypeError, match="positional argument"):
        go(with_compensation(plain_step(turns)(1, 2), plain_step(print)), observers=[journal])
    assert journal.in_doubt == ["turns"]


GEVENT = """
from gevent import monkey; monkey.patch_all()
import gevent, gevent.event, sys
from saga_result import *

RUNS, log, everyone = 5, [], gevent.event.Event()

@plain_step(retry=Retry(on=OSError, initial=0))
def meet(name):
    if step_info().attempt == 1:
        raise OSError
    log.append(name)
    if len(log) == 2 * RUNS:
        everyone.set()
    assert everyone.wait(30) and step_info().name == "meet"
    return name

def order(number):
    both = parallel(*(with_compensation(meet((number, side)), plain_step(log.remove)) for side in "ab"))
    return run(both.bind(fail), parallel_undo=sys.argv[1] == "at once" and "branches").failure()

runs = gevent.joinall([gevent.spawn(order, number) for number in range(RUNS)], raise_error=True)
assert sorted(each.value for each in runs) == [((n, "a"), (n, "b")) for n in range(RUNS)]
print(log)
"""


@pytest.mark.parametrize("undos", ["in turn", "at once"])
def test_concurrent_runs_with_branches_work_under_gevent(undos):
    command = [sys.executable, "-c", GEVENT, undos]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (done.returncode, done.stdout) == (0, "[]\n"), done.stderr
