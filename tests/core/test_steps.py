"""What a step may be; its retries, timeout and keys."""

import asyncio
import time
from datetime import timedelta
from functools import partial
from itertools import count
from unittest.mock import AsyncMock, Mock

import pytest
from returns.future import FutureResult, future_safe
from returns.io import IOFailure, IOSuccess, impure_safe
from returns.result import Failure, Success, safe

from saga_result import (
    Graph,
    Journal,
    Retry,
    RollbackError,
    fail,
    from_result,
    parallel,
    plain_step,
    run,
    step,
    step_info,
    succeed,
    unwind,
    with_compensation,
    with_precompensation,
)
from saga_result._local import machine
from saga_result._model.retry import backoff
from tests.core.world import AGAIN, World, chain


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda: None, Success(None)),
        (lambda: IOSuccess(1), Success(1)),
        (lambda: IOFailure(1), Failure(1)),
        (lambda: FutureResult.from_value(1), Success(1)),
        (lambda: FutureResult.from_failure(1), Failure(1)),
    ],
)
@pytest.mark.parametrize("options", [{}, {"retry": AGAIN, "timeout": 3600}], ids=["direct", "managed"])
def test_what_a_step_may_return(go, world, answer, expected, options):
    assert go(world.do("a", answer(), **options)) == expected


class Service:
    def method(self, number):
        return Success(number)

    async def __call__(self, number):
        return Success(number)

    @step
    def decorated(self, number):
        return Success(number)


@pytest.mark.parametrize(
    ("made", "name"),
    [
        (step(Service().method), "Service.method"),
        (Service().decorated, "Service.decorated"),
        (step(partial(Service.method, None)), "Service.method"),
        (step(Service()), "Service"),
        (step(Mock(side_effect=Success)), "Mock"),
        (step(AsyncMock(return_value=Success(1))), "AsyncMock"),
        (step(name="given")(lambda number: Service()(number)), "given"),
    ],
)
def test_any_callable_can_be_a_step(go, made, name):
    journal = Journal()
    assert go(made(1), observers=[journal]) == Success(1)
    assert {event.step for event in journal.events} == {name}


def test_a_safe_that_lists_its_exceptions_is_a_step(go):
    async def parse(text):
        return int(text)

    for made in (safe((ValueError,))(int), impure_safe((ValueError,))(int), future_safe((ValueError,))(parse)):
        assert isinstance(go(step(made)("x")).failure(), ValueError)


def test_a_plain_step_fails_only_with_what_it_declares(go):
    parse = plain_step(int, fails=ValueError, retry=Retry(on=ValueError, initial=3600))
    assert go(parse("0")) == Success(0)
    assert isinstance(go(parse("x")).failure(), ValueError)
    with pytest.raises(TypeError):
        go(parse(None))


def test_pure_combinators(go):
    assert go(from_result(Success(1)).map(str).bind_result(Failure).alt(list).lash(succeed)) == Success(["1"])


def test_g11_keys_are_stable_across_attempts_and_distinct_otherwise(go, world):
    retried = world.do("retried", ConnectionError(), retry=AGAIN)
    turn = world.undoable("a")
    whole = chain(retried, turn, turn, parallel(turn, turn), fail("no"))
    go(whole, label="same")
    go(whole, label="same")
    first, second, *_ = world.infos
    assert (first.name, first.attempt, second.attempt, first.key) == ("retried", 1, 2, second.key)
    assert len({info.key for info in world.infos}) == len(world.infos) - 1
    assert len({info.run_id for info in world.infos}) == 2
    assert not any("same" in info.key for info in world.infos)


def test_g11_an_undo_knows_the_key_of_its_one_step(go, world):
    two = world.undone(chain(world.do("x"), world.do("y")), "two")
    lost = with_precompensation(world.do("b", OSError()), world.do("undo b"))
    go(chain(world.undoable("a"), two, lost.catch(OSError, repr)))
    infos = {info.name: info for info in world.infos}
    expected = {"undo a": infos["a"].key, "undo b": infos["b"].key}
    assert {name: info.action_key for name, info in infos.items() if info.action_key} == expected


@pytest.mark.parametrize("later", [False, True], ids=["retried", "from pending"])
def test_g11_a_refund_whose_reply_is_lost_is_made_once(go, later):
    refunds, calls = {}, count(1)

    @plain_step(retry=None if later else AGAIN)
    def refund(amount):
        refunds.setdefault(step_info().key, amount)
        if next(calls) == 1:
            raise ConnectionError

    try:
        go(parallel(with_compensation(succeed(30), refund)).bind(fail))
    except RollbackError as error:
        go(unwind(error.pending))
    assert (list(refunds.values()), next(calls)) == ([30], 3)


@pytest.mark.parametrize(
    ("answers", "renewed"),
    [([Failure("closed")], True), ([OSError()], False), ([ConnectionError(), Failure("closed")], False)],
    ids=["refused", "raised", "raised and then refused"],
)
def test_g11_only_an_undos_step_that_cleanly_refused_gets_a_new_key(go, world, answers, renewed):
    undo = chain(world.do("first"), world.do("second", *answers, retry=AGAIN))
    with pytest.raises(RollbackError) as caught:
        go(with_precompensation(world.do("a"), undo).bind(fail))
    go(unwind(caught.value.pending))
    keys = {name: {info.key for info in world.infos if info.name == name} for name in ("first", "second")}
    assert (len(keys["first"]), len(keys["second"])) == (1, 1 + renewed)
    assert {info.action_key for info in world.infos[1:]} == {world.infos[0].key}


def test_g11_step_info_is_only_for_steps(go, world):
    with pytest.raises(RuntimeError, match="only inside a running step"):
        go(world.do("a").map(lambda _: step_info()))


def test_g12_a_step_runs_once_unless_asked(go, world):
    with pytest.raises(ConnectionError):
        go(world.do("a", ConnectionError()))
    with pytest.raises(KeyError):
        go(world.do("b", KeyError(), retry=AGAIN))
    assert world.log == ["a", "b"]


def test_g12_each_step_and_undo_has_its_own_budget(go, world):
    twice = [ConnectionError(), ConnectionError()]
    whole = chain(world.undone(world.do("a", *twice), "a", *twice), world.do("b", *twice), fail("no"))
    assert go(whole, retry=AGAIN) == Failure("no")
    assert world.log == ["a"] * 3 + ["b"] * 3 + ["undo a"] * 3


def test_g12_a_policy_of_its_own_replaces_the_runs(go, world):
    with pytest.raises(ConnectionError):
        go(world.do("a", ConnectionError(), retry=Retry(on=KeyError)), retry=AGAIN)
    assert world.log == ["a"]


def test_g12_waits_grow_to_the_maximum_and_none_follows_the_last_attempt(go, world, monkeypatch):
    waits, errors = [], [OSError() for _ in range(5)]

    def note(wait):
        waits.append(machine.jittered(wait))
        return 0

    for module in ("blocking", "threaded"):
        monkeypatch.setattr(f"saga_result._local.{module}.jittered", note)
    with pytest.raises(OSError) as caught:
        go(world.do("a", *errors, retry=Retry(on=OSError, attempts=5, factor=3, maximum=timedelta(seconds=10))))
    assert caught.value is errors[-1]
    assert all(0.79 * most <= wait <= 1.01 * most for wait, most in zip(waits, [1, 3, 9, 10], strict=True))


def test_g12_the_wait_does_not_overflow():
    assert 47 < backoff(Retry(on=OSError), 10**6) < 61


def test_g08_a_timeout_interrupts_each_attempt_of_an_async_step(go):
    attempts, journal = [], Journal()

    @step(timeout=0.001, retry=Retry(on=TimeoutError, attempts=2, initial=0), name="hang")
    async def hang():
        attempts.append(step_info().attempt)
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError, match="'hang' did not finish"):
        go(chain(World().undoable("a"), hang()), compensate_on_cancel=True, observers=[journal])
    assert (attempts, journal.in_doubt, len(journal.pending)) == ([1, 2], ["hang"], 1)


def test_g08_a_def_step_that_overruns_keeps_its_result(go, logged):
    assert go(plain_step(lambda: time.sleep(0.02) or "kept", timeout=1e-9)()) == Success("kept")
    assert "over its timeout" in logged("WARNING")[0]


def build_with_limit(limit):
    graph = Graph()
    return graph.build(graph.add("a", succeed(1)), limit=limit)


@pytest.mark.parametrize(
    ("write", "word"),
    [
        (lambda: Retry(on=OSError, attempts=0), "attempts"),
        (lambda: Retry(on=OSError, attempts=1.5), "attempts"),
        (lambda: Retry(on=OSError, initial=-1), "initial"),
        (lambda: Retry(on=OSError, maximum=timedelta(seconds=-1)), "maximum"),
        (lambda: Retry(on=OSError, factor=0.5), "factor"),
        (lambda: Retry(on=OSError, initial=float("nan")), "initial"),
        (lambda: Retry(on=()), "at least one"),
        (lambda: Retry(on=OSError, within=0), "within"),
        (lambda: run(succeed(1), timeout=-1), "timeout"),
        (lambda: run(succeed(1), deadline=0), "deadline"),
        (lambda: run(succeed(1), on_undo_failure="stop"), "'hold' or 'continue'"),
        (lambda: run(succeed(1), parallel_undo="nodes"), "'branches'"),
        (lambda: run(succeed(1), parallel_undo=True, on_undo_failure="hold"), "none can be held back"),
        (lambda: step(timeout=0), "timeout"),
        (lambda: plain_step(timeout=-1), "timeout"),
        (lambda: step(name=""), "name"),
        (lambda: parallel(succeed(1), limit=0), "limit"),
        (lambda: build_with_limit(-1), "limit"),
    ],
)
def test_g12_nonsense_is_refused_when_it_is_written(write, word):
    with pytest.raises(ValueError, match=word):
        write()


def test_g11_a_caller_cannot_choose_the_run_id():
    with pytest.raises(TypeError, match="unknown option 'run_id'"):
        run(succeed(1), run_id="mine")
