"""What an undo that does not succeed holds back, and which undos run at once."""

import asyncio
import threading
from functools import wraps

import pytest
from returns.result import Failure, Success

from saga_result import (
    Graph,
    Journal,
    Retry,
    RollbackError,
    State,
    fail,
    parallel,
    plain_step,
    run,
    run_async,
    step,
    succeed,
    unwind,
    with_compensation,
    with_precompensation,
)
from tests.core.world import World, chain, in_a_body, on, turns, wait

CLOSED = Failure("closed")

in_turn_or_at_once = pytest.mark.parametrize("parallel_undo", [False, "branches"])


def stuck(go, whole, **options):
    """The `RollbackError` of a saga that is followed by a refusal."""
    with pytest.raises(RollbackError) as caught:
        go(chain(whole, fail("no")), **options)
    return caught.value


def names(pending):
    return repr(pending).removeprefix("<UndoStack: ").removesuffix(">").replace("undo ", "").split(", ")


@pytest.mark.parametrize("answer", [CLOSED, OSError()], ids=["refused", "raised"])
def test_g05_a_failed_undo_holds_back_the_earlier_ones(go, world, answer, logged):
    error = stuck(go, chain(world.undoable("a"), world.undoable("b", answer), world.undoable("c")))
    assert (world.undos(), names(error.pending)) == (["c", "b"], ["b", "a"])
    assert [failure.step for failure in error.failures] == ["undo b"]
    assert logged("ERROR")[0].endswith("not undone: b (undo: undo b), a (undo: undo a)")
    assert go(unwind(error.pending)) == Success(None)
    assert world.undos() == ["c", "b", "b", "a"]


@pytest.mark.parametrize(("later", "undone"), [("hold", ["b", "b"]), ("continue", ["b", "b", "a"])])
def test_g05_a_later_unwind_follows_its_own_options(go, world, later, undone):
    undo = world.do("undo b", CLOSED, CLOSED)
    error = stuck(go, chain(world.undoable("a"), with_precompensation(world.do("b"), undo)))
    with pytest.raises(RollbackError) as again:
        go(unwind(error.pending), on_undo_failure=later)
    assert (world.undos(), again.value.cause) == (undone, "no")
    assert names(again.value.pending) == (["b", "a"] if later == "hold" else ["b"])


def test_g05_the_undo_of_an_action_holds_back_those_inside_it(go, world):
    error = stuck(go, world.undone(world.undoable("inner"), "outer", CLOSED))
    assert names(error.pending) == ["outer", "inner"]


def test_g05_parallel_undo_holds_nothing_back(go, world):
    error = stuck(go, chain(world.undoable("a"), world.undoable("b", CLOSED)), parallel_undo=True)
    assert (sorted(world.undos()), names(error.pending)) == (["a", "b"], ["b"])


@in_turn_or_at_once
@pytest.mark.parametrize("broken", range(3))
def test_g05_a_branch_holds_what_came_before_its_group_and_no_other_branch(go, world, parallel_undo, broken):
    branches = [chain(world.undoable(f"{n}a"), world.undoable(f"{n}b", *[CLOSED] * (n == broken))) for n in range(3)]
    whole = chain(world.undoable("before"), parallel(*branches), world.undoable("after"))
    error = stuck(go, whole, parallel_undo=parallel_undo)
    assert names(error.pending) == [f"{broken}b", f"{broken}a", "before"]
    assert len(world.undos()) == 6


@in_turn_or_at_once
def test_g05_an_undo_after_a_group_holds_every_branch(go, world, parallel_undo):
    whole = chain(parallel(world.undoable("x"), world.undoable("y")), world.undoable("after", CLOSED))
    assert names(stuck(go, whole, parallel_undo=parallel_undo).pending) == ["after", "y", "x"]


@in_turn_or_at_once
def test_g05_a_node_holds_all_that_it_needed_and_no_other(go, world, parallel_undo):
    graph = Graph()
    key, unrelated = graph.add("key", world.undoable("key")), graph.add("unrelated", world.undoable("unrelated"))
    lookup = graph.add("lookup", lambda _: world.do("lookup"), key)
    bucket = graph.add("bucket", world.undoable("bucket", CLOSED), after=[lookup])
    graph.add("sibling", world.undoable("sibling"), after=[key, unrelated])
    error = stuck(go, graph.build(bucket), parallel_undo=parallel_undo)
    assert (sorted(world.undos()), names(error.pending)) == (["bucket", "sibling", "unrelated"], ["bucket", "key"])


def test_g05_what_is_pending_remembers_its_forks(go, world):
    twice = with_precompensation(world.do("y"), world.do("undo y", CLOSED, CLOSED))
    once = with_precompensation(world.do("x"), world.do("undo x", CLOSED))
    error = stuck(go, chain(world.undoable("a"), parallel(once, twice)))
    with pytest.raises(RollbackError) as again:
        go(unwind(error.pending))
    assert (names(error.pending), names(again.value.pending)) == (["y", "x", "a"], ["y", "a"])


def test_g09_branches_are_undone_at_once_and_between_their_neighbours(go, world):
    barrier = threading.Barrier(3)
    branches = [with_precompensation(succeed(1), chain(wait(barrier), world.do("undo branch"))) for _ in range(3)]
    go(chain(world.undoable("a"), parallel(*branches), world.undoable("z"), fail("no")), parallel_undo="branches")
    assert world.undos() == ["z", "branch", "branch", "branch", "a"]


def test_g09_a_node_is_undone_as_soon_as_all_that_needed_it_is(go, world):
    graph, freed = Graph(), threading.Event()
    root = graph.add("root", world.undoable("root"))
    graph.add("child", world.undoable("child"), after=[root])
    slow = graph.add("slow", with_precompensation(succeed(1), chain(wait(freed), world.do("undo slow"))))
    go(graph.build(slow).bind(fail), parallel_undo="branches", observers=[on("undo root", State.UNDONE, freed.set)])
    assert world.undos() == ["child", "root", "slow"]


def test_g09_branches_are_undone_within_their_limit(go):
    running, seen = set(), []

    @plain_step
    async def undo(number):
        running.add(number)
        await turns()
        seen.append(len(running))
        running.remove(number)

    go(parallel(*(with_compensation(succeed(n), undo) for n in range(9)), limit=3).bind(fail), parallel_undo="branches")
    assert (len(seen), max(seen)) == (9, 3)


def test_g09_failures_are_listed_in_order_whatever_the_timing(go, world):
    failed = threading.Event()
    slow = with_precompensation(succeed(1), chain(wait(failed), world.do("undo y", CLOSED)))
    observer = on("undo x", State.UNDO_FAILED, failed.set)
    error = stuck(go, parallel(world.undoable("x", CLOSED), slow), parallel_undo="branches", observers=[observer])
    assert (world.undos(), [failure.step for failure in error.failures]) == (["x", "y"], ["undo y", "undo x"])


def test_g05_branches_with_continue_keep_their_order_and_go_on(go, world):
    whole = chain(world.undoable("a"), parallel(chain(world.undoable("x"), world.undoable("y", CLOSED)), succeed(1)))
    error = stuck(go, whole, parallel_undo="branches", on_undo_failure="continue")
    assert (world.undos(), names(error.pending)) == (["y", "x", "a"], ["y"])


def wrapped_around_a_step(function):
    return wraps(step(print))(lambda value: function(value))


as_written_or_wrapped = pytest.mark.parametrize("written", [lambda function: function, wrapped_around_a_step])


@as_written_or_wrapped
@pytest.mark.parametrize("on_undo_failure", ["hold", "continue"])
def test_g05_an_undo_without_step_is_called_once_and_its_action_is_in_doubt(go, world, written, on_undo_failure):
    calls, journal = [], Journal()
    whole = chain(world.undoable("a"), with_compensation(world.do("b"), written(calls.append)))
    error = stuck(go, whole, compensate_on=(Exception,), on_undo_failure=on_undo_failure, observers=[journal])
    assert [type(failure.error) for failure in error.failures] == [TypeError]
    assert world.undos() == (["a"] if on_undo_failure == "continue" else [])
    go(unwind(error.pending))
    assert (calls, journal.in_doubt, world.undos()) == (["b"], ["b"], ["a"])


@as_written_or_wrapped
def test_g05_an_undo_function_that_raises_is_called_again_only_by_a_later_unwind(go, world, written):
    calls, crash = [], KeyError()

    def undo(value):
        calls.append(value)
        if len(calls) == 1:
            raise crash
        return world.do("undo b")

    whole = chain(world.undoable("a"), with_compensation(world.do("b"), written(undo)))
    error = stuck(go, whole, compensate_on=(KeyError,))
    assert ([failure.error for failure in error.failures], len(error.pending)) == ([crash], 2)
    assert (calls, world.undos()) == (["b"], [])
    go(unwind(error.pending))
    assert (calls, world.undos()) == (["b", "b"], ["b", "a"])


def nested(world, **options):
    """A step that runs a saga of its own, whose rollback fails."""
    inner = chain(world.undoable("i"), with_precompensation(world.do("j"), world.do("undo j", CLOSED)), fail("inner"))

    async def awaiting():
        return await run_async(inner)

    return plain_step(awaiting if world.is_async else lambda: run(inner), name="nested", **options)()


@pytest.mark.parametrize("options", [{}, {"fails": Exception}, {"retry": Retry(on=Exception)}], ids=str)
@pytest.mark.parametrize("place", [lambda inner: inner, in_a_body, parallel], ids=["bare", "body", "branch"])
def test_g05_the_rollback_error_of_a_nested_run_has_the_outer_undos_too(go, world, place, options):
    journal = Journal()
    whole = chain(world.undoable("a"), place(nested(world, **options)))
    error = stuck(go, whole, compensate_on=(Exception,), observers=[journal])
    assert names(error.pending) == names(journal.pending) == ["j", "i", "a"]
    go(unwind(error.pending))
    assert world.undos() == ["j", "j", "i", "a"]


def test_g05_a_run_in_a_pure_function_is_nested_too(go):
    world = World()
    error = stuck(go, world.undoable("a").map(lambda _: run(nested(world))))
    assert names(error.pending) == ["j", "i", "a"]


def test_g05_a_nested_run_inside_an_undo_is_that_undos_failure(go, world):
    error = stuck(go, chain(world.undoable("a"), with_precompensation(world.do("b"), nested(world))))
    [failure] = error.failures
    assert (names(error.pending), names(failure.error.pending)) == (["nested", "a"], ["j", "i"])


def test_g05_an_undo_that_is_cancelled_from_inside_holds_the_earlier_ones(go, world):
    journal = Journal()
    with pytest.raises(asyncio.CancelledError):
        go(chain(world.undoable("a"), world.undoable("b", asyncio.CancelledError()), fail("no")), observers=[journal])
    assert (world.undos(), names(journal.pending)) == (["b"], ["b", "a"])
