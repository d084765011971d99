"""Depth is free. At these sizes, anything quadratic would outlast the suite's timeout."""

import sys
import tracemalloc
from contextlib import suppress
from itertools import count

import pytest
from returns.result import Failure, Success

from saga_result import (
    Graph,
    Journal,
    RollbackError,
    commit,
    fail,
    parallel,
    plain_step,
    run,
    saga,
    step,
    step_info,
    succeed,
    unwind,
    with_compensation,
    with_precompensation,
)


@pytest.fixture
def undone():
    return []


@pytest.fixture
def undoable(go, undone):
    """Steps of the kind that the runner calls with no thread or loop in between."""

    async def same(number):
        return number

    async def note(number):
        undone.append(number)

    action, undo = map(plain_step, (int, undone.append) if go is run else (same, note))
    return lambda number: with_compensation(action(number), undo)


def test_g14_a_million_steps(go, undoable, undone):
    @saga
    def loop():
        for number in range(1_000_000):
            yield from undoable(number)
        yield from fail("no")

    assert go(loop()) == Failure("no")
    assert undone == list(reversed(range(1_000_000)))


def test_g14_binds_nested_to_the_left(go, undoable, undone):
    whole = succeed(-1)
    for _ in range(100_000):
        whole = whole.bind(lambda number: undoable(number + 1))
    assert go(whole.bind(fail)) == Failure(99_999)
    assert undone == list(reversed(range(100_000)))


def test_g14_binds_nested_to_the_right(go, undoable, undone):
    def rest(number):
        return undoable(number).bind(lambda _: rest(number + 1)) if number < 100_000 else fail("no")

    assert go(rest(0)) == Failure("no")
    assert undone == list(reversed(range(100_000)))


NESTS = {
    "body": lambda inner: inner,
    "lash": lambda inner: inner.lash(fail),
    "commit": commit,
    "compensation": lambda inner: with_compensation(inner, succeed),
    "parallel": parallel,
    "parallel in turn": lambda inner: parallel(inner, limit=1),
}


@pytest.mark.parametrize("nest", NESTS)
@pytest.mark.parametrize("crashes", [False, True], ids=["refusal", "exception"])
def test_g14_ten_thousand_nested_sagas(go, undoable, undone, nest, crashes):
    @saga
    def level(number):
        if number == 10_000:
            yield from succeed("x").map(int) if crashes else fail("no")
        yield from undoable(number)
        yield from NESTS[nest](level(number + 1))

    assert go(level(0).catch(ValueError, lambda _: "no")) == Failure("no")
    assert undone == list(reversed(range(10_000)))


def test_g11_keys_stay_short_and_distinct_at_any_depth(go):
    keys = []
    note = plain_step(lambda _=None: keys.append(step_info().key))
    whole = succeed(None)
    for _ in range(300):
        whole = parallel(with_compensation(note(), note), whole, limit=1)
    assert not isinstance(go(whole.bind(fail)), Success)
    assert len(set(keys)) == 600
    assert all(key.isascii() and len(key) <= 128 for key in keys)


def test_g14_ten_thousand_nested_forks_are_held_and_undone_later(go, undoable, undone):
    answers = [Failure("closed"), Success(None)]

    def level(number):
        if number == 10_000:
            return with_compensation(succeed(0), step(lambda _: answers.pop(0)))
        return undoable(number).bind(lambda _: parallel(with_compensation(succeed(0), succeed), level(number + 1)))

    with pytest.raises(RollbackError) as caught:
        go(level(0).bind(fail))
    assert (undone, len(caught.value.pending)) == ([], 10_001)
    go(unwind(caught.value.pending), parallel_undo="branches")
    assert undone == list(reversed(range(10_000)))


@pytest.mark.parametrize("fenced", [False, True])
def test_g14_nested_precompensations_with_caught_exceptions(go, fenced):
    def work(depth):
        """The calls and the memory that it takes, which do not vary as a time would."""
        journal, calls = Journal(), count()

        @saga
        def level(number):
            with suppress(ValueError):
                yield from plain_step(int)("not a number")
            if number < depth:
                yield from with_precompensation(level(number + 1), succeed(None), fenced=fenced)

        sys.setprofile(lambda *_: next(calls))
        tracemalloc.start()
        try:
            go(level(1).bind(fail), observers=[journal])
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            sys.setprofile(None)
            tracemalloc.stop()
        assert len(journal.in_doubt) == (1 if fenced else depth)
        return next(calls), peak

    assert all(large < 6 * small for small, large in zip(work(250), work(1000), strict=True))


def wide_group(undoable):
    return parallel(*map(undoable, range(2000)))


def wide_graph(undoable):
    """Many nodes that need one which has no step, and which needs many."""
    graph = Graph()
    hub = graph.add("hub", succeed(0), after=[graph.add(f"a{n}", undoable(n)) for n in range(1000)])
    return graph.build([graph.add(f"b{n}", undoable(n), after=[hub]) for n in range(1000)][-1])


@pytest.mark.parametrize("parallel_undo", [False, True, "branches"])
@pytest.mark.parametrize("wide", [wide_group, wide_graph])
def test_g14_the_diagram_of_a_wide_run_has_a_few_lines_for_each_step(go, undoable, wide, parallel_undo):
    journal = Journal()
    go(wide(undoable).bind(fail), observers=[journal], parallel_undo=parallel_undo)
    assert 4000 < journal.to_mermaid().count("\n") < 5 * 4000
