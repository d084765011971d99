"""Depth is free. At these sizes, anything quadratic would outlast the suite's timeout."""

import pytest
from returns.result import Failure, Success

from saga_result import commit, fail, parallel, plain_step, run, saga, step_info, succeed, with_compensation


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
