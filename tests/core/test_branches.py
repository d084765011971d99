"""`parallel`, `Graph` and `parallel_undo`, and the threads and loops behind them."""

import asyncio
import threading
from contextvars import ContextVar

import pytest
from returns.result import Failure, Success

from saga_result import (
    Graph,
    Journal,
    RollbackError,
    State,
    fail,
    parallel,
    plain_step,
    run,
    run_async,
    saga,
    succeed,
    with_compensation,
)
from tests.core.world import PATIENCE, World, chain, on, together, turns, wait


def test_g08_no_undo_starts_while_a_branch_is_running(go, world):
    refused = threading.Event()
    whole = chain(world.undoable("a"), together(world.refuse(), chain(wait(refused), world.undoable("slow"))))
    assert go(whole, observers=[on("no", State.REJECTED, refused.set)]) == Failure("no")
    assert world.log == ["a", "no", "slow", "undo slow", "undo a"]


def test_g09_undo_order_follows_declaration_and_not_timing(go, world):
    second = threading.Event()
    whole = parallel(chain(wait(second), world.undoable("first")), world.undoable("second")).bind(fail)
    assert go(whole, observers=[on("second", State.DONE, second.set)]) == Failure(("first", "second"))
    assert world.log == ["second", "first", "undo second", "undo first"]


def test_g09_a_failure_keeps_the_rest_from_starting(go, world):
    journal = Journal()
    go(parallel(world.undoable("a"), world.refuse(), world.undoable("c"), limit=1), observers=[journal])
    assert world.log == ["a", "no", "undo a"]
    assert [event.state for event in journal.events if event.step == "c"] == [State.WAITING, State.SKIPPED]


def test_g09_a_node_starts_as_soon_as_what_it_needs_is_done(go, world):
    graph, reached = Graph(), threading.Event()
    slow = graph.add("slow", chain(wait(reached), world.undoable("slow")))
    quick = graph.add("quick", world.undoable("quick"))
    child = graph.add("child", lambda value: world.undoable(f"{value} child"), quick)
    last = graph.add("last", fail, child, after=[slow])
    assert go(graph.build(last), observers=[on("quick child", State.DONE, reached.set)]) == Failure("quick child")
    assert world.log == ["quick", "quick child", "slow", "undo quick child", "undo quick", "undo slow"]


def test_a_built_graph_has_only_the_nodes_so_far(go, world):
    graph = Graph()
    built = graph.build(graph.add("a", world.do("a")))
    graph.add("b", world.do("b"))
    assert (go(built), world.log) == (Success("a"), ["a"])


def test_no_branches_give_an_empty_tuple(go):
    assert go(parallel()) == Success(())


def test_g10_the_first_declared_wins_among_equals(go, world, logged):
    second = threading.Event()
    whole = together(chain(wait(second), world.refuse("first")), world.do("second", Failure(2)))
    assert go(whole, observers=[on("second", State.REJECTED, second.set)]) == Failure("first")
    assert "str wins over other failures: int from second" in logged("WARNING")[0]


def test_g10_an_exception_outranks_a_domain_failure(go, world):
    with pytest.raises(OSError):
        go(chain(world.undoable("a"), together(world.refuse(), world.do("b", OSError()))))
    assert "undo a" not in world.log


def test_g10_a_rollback_error_outranks_an_exception(go, world):
    stuck = chain(world.undoable("b", OSError()), fail("no")).lash(succeed)
    with pytest.raises(RollbackError):
        go(together(world.do("a", KeyError()), stuck))


@pytest.mark.parametrize("kind", [KeyError, IndexError, LookupError, Exception])
@pytest.mark.parametrize("by", ["catch", "except", "compensate_on"])
def test_g10_a_group_is_taken_only_if_every_exception_matches(go, world, kind, by):
    # A body is thrown an ExceptionGroup, which is an Exception and no LookupError.
    takes = kind is Exception or (kind is LookupError and by != "except")
    first = KeyError()
    group = together(world.do("x", first), world.do("y", IndexError()))
    handled = kind if by == "except" else ()

    @saga
    def body():
        yield from world.undoable("a")
        try:
            yield from group.catch(kind if by == "catch" else (), lambda _: "taken")
        except handled:
            yield from fail("taken")

    try:
        outcome = go(body(), compensate_on=(kind,) if by == "compensate_on" else ()).failure()
    except LookupError as error:
        outcome = error
    assert outcome == ("taken" if takes and by != "compensate_on" else first)
    assert ("undo a" in world.log) == takes


def test_g10_a_body_is_thrown_the_exception_whose_class_covers_the_others(go, world):
    widest = LookupError()

    @saga
    def body():
        try:
            yield from together(world.do("x", KeyError()), world.do("y", widest), world.do("z", IndexError()))
        except LookupError as error:
            return error

    assert go(body()).unwrap() is widest


def test_g10_except_star_takes_the_real_exceptions_of_the_branches(go, world):
    errors, seen = [KeyError(), IndexError()], []

    @saga
    def body():
        try:
            yield from together(world.do("x", errors[0]), world.do("y", errors[1]))
        except* LookupError as group:
            seen.extend(group.exceptions)

    assert (go(body()), seen) == (Success(None), errors)


@pytest.mark.parametrize(("count", "limit"), [(32, None), (50, 50)])
def test_blocking_steps_overlap(go, count, limit):
    barrier = threading.Barrier(count)
    assert go(parallel(*(wait(barrier) for _ in range(count)), limit=limit)) == Success((None,) * count)


def test_a_branch_starts_as_soon_as_a_thread_is_free(go):
    turned, all_started = threading.Event(), asyncio.Barrier(65)

    @plain_step
    async def let_go():
        await turns()
        turned.set()

    @plain_step
    async def meet():
        await asyncio.wait_for(all_started.wait(), PATIENCE)

    branches = [chain(let_go(), meet()), *(chain(wait(turned), meet()) for _ in range(64))]
    assert go(parallel(*branches)) == Success((None,) * 65)


def test_limit_bounds_what_runs_at_once(go):
    running, seen = set(), []

    @plain_step
    async def work(number):
        running.add(number)
        await turns()
        seen.append(len(running))
        running.remove(number)

    go(parallel(*map(work, range(9)), limit=3))
    assert max(seen) == 3


def test_parallel_undo_runs_every_undo_at_once(go, world):
    barrier = threading.Barrier(3)
    undos = [world.do("x", Failure(1)), world.do("y"), world.do("z", Failure(3))]
    steps = [with_compensation(succeed(undo), lambda undo: chain(wait(barrier), undo)) for undo in undos]
    with pytest.raises(RollbackError) as caught:
        go(chain(*steps, fail("no")), parallel_undo=True)
    assert [failure.step for failure in caught.value.failures] == ["z", "x"]
    assert len(caught.value.pending) == 2


def test_nested_groups_do_not_deadlock_on_the_pool(go):
    world = World()

    def tree(widths):
        return parallel(*(tree(widths[1:]) for _ in range(widths[0]))) if widths else world.undoable("leaf")

    go(chain(tree([40, 2, 3]), fail("no")), parallel_undo=True)
    assert world.log == ["leaf"] * 240 + ["undo leaf"] * 240


@pytest.mark.parametrize("shape", ["branches", "nodes"])
def test_ten_thousand_branches_use_a_bounded_number_of_threads(go, shape):
    threads = set()
    note = plain_step(lambda: threads.add(threading.current_thread()))
    if shape == "branches":
        whole = parallel(*(note() for _ in range(10_000)))
    else:
        graph, nodes = Graph(), []
        for number in range(10_000):
            nodes.append(graph.add(str(number), note, after=nodes[-100:-99]))
        whole = graph.build(nodes[-1])
    assert isinstance(go(whole), Success)
    assert 1 <= len(threads) <= 32


@pytest.mark.parametrize("answer", [Success(1), Failure(1), OSError()], ids=["done", "refused", "raised"])
@pytest.mark.parametrize("runner", ["run", "run in a loop", "run_async"])
def test_no_thread_task_or_loop_outlives_a_run(answer, runner):
    loops, world, before = set(), World(), set(threading.enumerate())

    @plain_step
    async def note():
        loops.add(asyncio.get_running_loop())

    whole = chain(note(), parallel(world.undoable("a"), note()), note(), world.do("end", answer)).catch(OSError, repr)

    async def main():
        await run_async(whole) if runner == "run_async" else run(whole)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert set(threading.enumerate()) <= before

    run(whole) if runner == "run" else asyncio.run(main())
    assert set(threading.enumerate()) <= before
    assert [loop.is_closed() for loop in loops] == [True]


def test_where_def_steps_run(go):
    here = plain_step(lambda: threading.current_thread() is threading.main_thread())
    assert go(here()) == Success(go is run)
    assert go(parallel(here(), limit=1)) == Success((go is run,))
    assert go(parallel(here())) == Success((False,))


@pytest.mark.parametrize("parallel_undo", [False, True])
def test_context_variables_reach_every_step(go, parallel_undo):
    tenant, seen = ContextVar("tenant"), []

    async def awaiting(_=None):
        seen.append(tenant.get())

    steps = [plain_step(lambda _=None: seen.append(tenant.get())), plain_step(awaiting)]
    tenant.set("acme")
    each = [with_compensation(one(), one) for one in steps]
    go(chain(*each, parallel(*each), parallel(*each, limit=1), fail("no")), parallel_undo=parallel_undo)
    assert seen == ["acme"] * 12


def test_a_step_can_run_a_saga_of_its_own(go, world):
    async def awaiting():
        return run(parallel(world.do("a"))).unwrap()

    blocking = plain_step(lambda: run(parallel(world.do("b"))).unwrap())
    assert go(parallel(plain_step(awaiting)(), blocking())) == Success((("a",), ("b",)))
