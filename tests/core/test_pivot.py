import asyncio

import pytest
from returns.result import Failure, Success

from saga_result import (
    Graph,
    Journal,
    parallel,
    pivot,
    plain_step,
    run,
    run_async,
    succeed,
    with_compensation,
    with_precompensation,
)
from tests.core.world import World, chain, in_a_body

AROUND = {
    "nothing": lambda world, inner: inner,
    "body": lambda world, inner: in_a_body(inner),
    "lash": lambda world, inner: chain(world.undoable("b"), inner, world.refuse()).lash(succeed),
    "catch": lambda world, inner: chain(world.undoable("b"), inner).catch(KeyError, str),
    "precompensation": lambda world, inner: with_precompensation(chain(world.undoable("b"), inner), world.do("undo p")),
}


@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
def test_it_drops_every_undo_so_far_and_no_later_one(around, caplog):
    world = World()
    inner = around(world, pivot(world.undoable("ship")))
    assert run(chain(world.undoable("a"), inner, world.undoable("c"), world.refuse())) == Failure("no")
    assert (world.undos(), caplog.text) == (["c"], "")


def test_a_second_one_drops_what_came_after_the_first():
    world = World()
    twice = chain(pivot(world.do("x")), world.undoable("b"), pivot(world.do("y"))).catch(KeyError, str)
    assert run(chain(world.undoable("a"), twice, world.refuse())) == Failure("no")
    assert world.undos() == []


def test_one_that_refuses_unwinds():
    world = World()
    assert run(chain(world.undoable("a"), pivot(chain(world.undoable("b"), world.refuse())))) == Failure("no")
    assert world.undos() == ["b", "a"]


@pytest.mark.parametrize("options", [{}, {"compensate_on": (KeyError,)}])
def test_an_exception_after_it_is_reported_as_unfinished(options, caplog):
    world, journal = World(), Journal()
    with pytest.raises(KeyError):
        run(chain(world.undoable("a"), pivot(world.do("ship")).map({}.__getitem__)), observers=[journal], **options)
    assert caplog.messages[0].endswith("ended in KeyError; in doubt: none; unfinished after the pivot ship")
    assert (world.undos(), len(journal.pending), str(journal).splitlines()[-1]) == ([], 0, "unfinished: KeyError")


def test_no_deadline_applies_after_it():
    world = World()
    slow = plain_step(asyncio.sleep)(0.4)
    assert run(chain(pivot(world.do("ship")), slow, world.do("notify")), deadline=0.3) == Success("notify")


def test_a_cancellation_waits_for_it_and_undoes_nothing():
    world = World(is_async=True)

    async def main():
        @plain_step
        async def ship():
            task.cancel()
            await asyncio.sleep(0.01)
            world.log.append("ship")

        steps = chain(world.undoable("a"), pivot(ship()), world.do("notify"))
        task = asyncio.ensure_future(run_async(steps, compensate_on_cancel=True))
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert world.log == ["a", "ship"]


def test_it_is_refused_in_a_branch_and_in_an_undo_before_its_action_runs():
    world = World()
    with pytest.raises(TypeError, match="the pivot 'ship' is in a branch"):
        run(parallel(pivot(world.do("ship")), succeed(1)))
    with pytest.raises(Exception, match="is incomplete") as raised:
        run(chain(with_compensation(succeed(1), lambda _: pivot(world.do("ship"))), world.refuse()))
    assert "is in an undo" in str(raised.value.failures[0].error)
    assert world.log == ["no"]


def test_a_graph_is_logged_by_its_name(caplog):
    world, graph = World(), Graph("trip")
    with pytest.raises(KeyError):
        run(graph.build(graph.add("a", world.do("a", KeyError()))))
    assert caplog.messages[0].startswith("saga trip (run ")
