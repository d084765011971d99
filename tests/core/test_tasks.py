"""The tasks that `run_async` gives to branches and to an unwind. From Python 3.12 they begin on the spot."""

import asyncio
import gc

import pytest
from returns.result import Failure, Success

from saga_result import parallel, plain_step, run_async, with_compensation
from tests.core.world import World, chain


def test_a_branch_that_refuses_without_waiting_does_not_stop_those_that_start_with_it(go):
    world = World(is_async=True)
    assert go(parallel(world.refuse(), world.undoable("b"))) == Failure("no")
    assert world.log == ["no", "b", "undo b"]


def test_branches_and_undos_have_tasks_of_their_own():
    world, seen = World(is_async=True), []

    @plain_step
    async def note(*_):
        seen.append(asyncio.current_task())

    async def main():
        await run_async(chain(with_compensation(note(), note), parallel(note(), note()), world.refuse()))

    asyncio.run(main())
    assert len(set(seen)) == 4


def test_the_loops_task_factory_makes_them():
    world, made = World(is_async=True), []

    def factory(loop, work, **options):
        made.append(work)
        return asyncio.Task(work, loop=loop, **options)

    async def main():
        asyncio.get_running_loop().set_task_factory(factory)
        await run_async(chain(parallel(world.undoable("a"), world.undoable("b")), world.refuse()))
        return len(made)

    assert asyncio.run(main()) == 5  # Two branches, the unwind, and the two branches again.


def test_g14_runs_nested_in_the_steps_of_branches_do_not_recurse():
    @plain_step
    async def nest(depth):
        return depth and (await run_async(parallel(nest(depth - 1)))).unwrap()[0] + 1

    assert asyncio.run(run_async(nest(1000))) == Success(1000)


@pytest.mark.parametrize("shape", [chain, parallel])
def test_a_rollback_leaves_nothing_for_the_collector(shape):
    world = World(is_async=True)

    async def main():
        gc.collect()
        await run_async(chain(shape(world.undoable("a"), world.undoable("b")), world.refuse()))
        await asyncio.sleep(0)
        return gc.collect()

    gc.disable()
    try:
        assert asyncio.run(main()) == 0
    finally:
        gc.enable()
