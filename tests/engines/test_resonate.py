import asyncio
import json
import logging
import time
import uuid
from contextvars import ContextVar
from datetime import timedelta
from decimal import Decimal
from hashlib import sha256

import pytest
from resonate.types import Value
from returns.result import Failure, Result, Success

from saga_result import (
    DeadlineExceeded,
    Journal,
    RollbackError,
    fail,
    parallel,
    resonate,
    saga,
    step,
    with_compensation,
)
from tests.conformance.runners import ONCE
from tests.conformance.world import (
    Flaky,
    No,
    Nope,
    Overdrawn,
    do,
    do_async,
    in_turn,
    overdraw,
    refuse_with,
    undoable,
    world,
)
from tests.conftest import HAS_RESONATE_PG
from tests.engines.resonate_worker import connect


class Player:
    """Runs one function at a time, each on an engine of its own."""

    def __init__(self, url):
        self.url = url

    def function(self, body, wait=lambda handle: resonate.result_of(handle, No | Nope | Overdrawn), lifetime=None):
        world.reset()
        self.id, self.passes = uuid.uuid4().hex, 0

        async def function(ctx):
            self.passes += 1
            return await body(ctx)

        async def shout(ctx, word: str) -> str:
            return word.upper()

        async def main():
            self.engine = connect(self.url)
            self.engine.register(function)
            self.engine.register(shout)
            try:
                return await wait(self.engine.options(timeout=lifetime).run(self.id, function))
            finally:
                await self.engine.stop()

        return asyncio.run(main())

    def __call__(self, steps, **options):
        """Give the result, and how many times the function was entered."""

        async def body(ctx):
            return resonate.unwrap_or_fail(await resonate.run_async(ctx, steps, **options))

        return self.function(body), self.passes

    def cut_short(self, steps, lifetime=None):
        """Give the journal of a saga whose function gives no result."""
        journal, stopped = Journal(), asyncio.Event()

        async def body(ctx):
            try:
                await resonate.run_async(ctx, steps, observers=[journal])
            finally:
                stopped.set()

        self.function(body, lambda _: stopped.wait(), lifetime)
        return journal


@pytest.fixture(params=["memory", *["resonate-pg"] * HAS_RESONATE_PG])
def play(request):
    return Player(None if request.param == "memory" else request.getfixturevalue("resonate_url"))


def logged(caplog):
    return [record for record in caplog.records if record.name == "saga_result"]


@step
async def elsewhere(word: str) -> Result[str, No]:
    return Success(await resonate.context().rpc("shout", word))


def test_suspension_undoes_nothing_warns_of_nothing_and_keeps_each_branchs_results(play, caplog):
    @saga
    def branch(name, waits):
        first = yield from undoable(f"{name}1")
        try:
            middle = yield from (elsewhere(name) if waits else do(f"{name}2"))
        finally:
            yield from do(f"{name}3")
        return first + middle

    result, passes = play(
        in_turn(resonate.sleep(0.01), parallel(branch("a", True), branch("b", False), branch("c", True))),
        compensate_on=(Exception,),
    )
    assert result == Success(["a1A", "b1b2", "c1C"])
    assert passes >= 3
    assert sorted(world.effects) == ["a1", "a3", "b1", "b2", "b3", "c1", "c3"]
    assert not logged(caplog)


def test_a_rollback_goes_on_after_an_undo_suspends(play):
    result, passes = play(
        in_turn(undoable("a"), with_compensation(do("b"), elsewhere), undoable("c"), do("d", "refuse"))
    )
    assert (result, passes) == (Failure(No("d")), 2)
    assert world.effects == ["a", "b", "c", "undo c", "undo a"]


def test_every_ending_reaches_the_handle(play):
    assert play(refuse_with(Nope("a")))[0] == Failure(Nope("a"))
    assert play(fail(No("before any step"))) == (Failure(No("before any step")), 1)
    assert play(overdraw(Decimal(2)))[0].failure().short_by == Decimal(2)
    with pytest.raises(Flaky, match="a answered 503"):
        play(do("a", "raise"), retry=ONCE)
    assert len(world.calls["a"]) == 1
    with pytest.raises(RollbackError) as raised:
        play(in_turn(undoable("a", undo_script=("refuse",)), do("b", "refuse")))
    assert (raised.value.cause, len(raised.value.pending)) == (No("b"), 1)


def test_misuse_is_refused(play):
    with pytest.raises(RuntimeError, match="only inside a step"):
        resonate.context()
    with pytest.raises(TypeError, match="Context first"):
        asyncio.run(resonate.run_async(steps := do("a"), steps))
    with pytest.raises(ValueError, match="Resonate runs no step after"):
        play(steps, compensate_on_cancel=True, retry=ONCE)
    assert world.effects == []


def test_keys_are_those_that_earlier_versions_made(play):
    """They count the children that the function had made before the saga, and a saga with no step makes one."""
    infos = []

    async def body(ctx):
        infos.append(ctx.info)
        await resonate.run_async(ctx, in_turn(undoable("a"), do("b", "refuse")))
        await ctx.rpc("shout", "word")
        await resonate.run_async(ctx, fail(No("no step")))
        await resonate.run_async(ctx, do("c"))
        await ctx.run(inner)

    async def inner(ctx):
        infos.append(ctx.info)
        await resonate.run_async(ctx, do("d"))

    def run_id(info, children):
        return sha256(json.dumps([info.id, info.timeout_at, children]).encode()).hexdigest()[:32]

    play.function(body)
    first = run_id(infos[0], 0)
    assert world.keys("a") + world.keys("b") + world.keys("undo a") == [f"{first}-1", f"{first}-2", f"{first}-u1-1"]
    assert world.keys("c") + world.keys("d") == [f"{run_id(infos[0], 5)}-1", f"{run_id(infos[-1], 0)}-1"]


def test_the_first_step_sees_the_context_variables_that_later_ones_do(play):
    variable = ContextVar("variable")

    @step
    async def look() -> Result[str, No]:
        return Success(f"{variable.get()} {resonate.context().info.id.partition(':')[2]}")

    @saga
    def body():
        variable.set("set")
        return [(yield from look()), (yield from look())]

    assert play(body())[0] == Success(["set 1", "set 2"])


def test_a_root_that_is_cancelled_in_a_rollback_says_what_stands(play, caplog):
    @step
    async def cancel(name: str) -> None:
        await play.engine.promises.cancel(play.id, Value())
        world.effects.append((await play.engine.promises.get(play.id)).state)

    journal = play.cut_short(in_turn(undoable("a"), with_compensation(do("b"), cancel), do("c", "refuse")))
    line = logged(caplog)[-1]
    assert (line.levelname, line.saga_workflow_id) == ("ERROR", play.id)
    assert line.saga_not_undone == world.keys("b") + world.keys("a")
    assert f"the Resonate function {play.id!r} was cancelled or went to another worker" in line.message
    assert (world.effects, len(journal.pending)) == (["a", "b", "rejected_canceled"], 2)


def test_a_root_that_times_out_in_a_rollback_says_what_stands(play, caplog):
    @step
    async def outlast(name: str) -> None:
        await asyncio.sleep(resonate.context().info.timeout_at / 1000 - time.time() + 0.05)

    play.cut_short(in_turn(undoable("a"), with_compensation(do("b"), outlast), do("c", "refuse")), timedelta(seconds=3))
    line = logged(caplog)[-1]
    assert (line.levelname, line.saga_not_undone) == ("ERROR", world.keys("b") + world.keys("a"))
    assert line.message.endswith("has timed out, and never goes on")
    assert world.effects == ["a", "b"]


@step
async def wait_for_ever(name: str) -> None:
    await resonate.context().promise()


def test_a_suspension_says_what_would_stand_since_a_cancellation_then_runs_no_code(play, caplog):
    caplog.set_level(logging.INFO, "saga_result")
    play.cut_short(in_turn(undoable("a"), wait_for_ever("b")))
    [line] = logged(caplog)
    assert (line.levelname, line.saga_not_undone) == ("INFO", world.keys("a"))

    caplog.clear()
    play.cut_short(in_turn(undoable("a"), with_compensation(do("b"), wait_for_ever), do("c", "refuse")))
    [line] = logged(caplog)
    assert (line.levelname, line.saga_not_undone) == ("WARNING", world.keys("b") + world.keys("a"))
    assert f"is suspended in its rollback, and goes on when the Resonate function {play.id!r} does" in line.message


def test_a_saga_whose_task_is_cancelled_says_what_would_stand(play, caplog):
    tasks = []

    @step
    async def interrupt() -> None:
        tasks[0].cancel()
        await asyncio.Event().wait()

    @saga
    def body():
        tasks.append(asyncio.current_task())
        yield from in_turn(undoable("a"), interrupt())

    play.cut_short(body())
    [line] = logged(caplog)
    assert (line.levelname, line.saga_not_undone, world.effects) == ("WARNING", world.keys("a"), ["a"])
    assert "was interrupted, and goes on when" in line.message


def test_a_sleep_that_would_outlast_the_function_rolls_back(play, caplog):
    with pytest.raises(DeadlineExceeded, match="would time out during a sleep of 259200 s"):
        play(in_turn(undoable("a"), resonate.sleep(timedelta(days=3)).catch(Exception, str), do("b")))
    assert (world.effects, logged(caplog)) == (["a", "undo a"], [])


def test_such_a_sleep_is_warned_of_if_no_step_has_ended_before_it(play, caplog):
    play.cut_short(parallel(undoable("a"), resonate.sleep(timedelta(days=3))))
    [line] = logged(caplog)
    assert (line.levelname, line.saga_running[0]) == ("WARNING", world.keys("a")[0])
    assert "in a sleep that may outlast its function" in line.message


def test_such_a_sleep_in_an_undo_fails_that_undo(play):
    with pytest.raises(RollbackError) as raised:
        play(with_compensation(do("a"), lambda _: resonate.sleep(timedelta(days=3))).bind(fail))
    assert len(raised.value.pending) == 1


def test_a_deadline_ends_a_sleep(play):
    with pytest.raises(DeadlineExceeded, match=r"deadline of 0\.5 s"):
        play(in_turn(undoable("a"), resonate.sleep(600), do("b")), deadline=0.5)
    assert world.effects == ["a", "undo a"]


def test_a_deadline_counts_a_sleep_that_is_the_first_step(play):
    with pytest.raises(DeadlineExceeded):
        play(in_turn(resonate.sleep(0.3), resonate.sleep(0.3), do("a")), deadline=0.5)
    assert world.effects == []


def test_a_replay_gives_no_step_the_answer_of_another(play, caplog):
    async def body(ctx):
        added = [do_async("added by a deploy")] if play.passes > 1 else []
        await resonate.run_async(ctx, in_turn(undoable("a"), *added, do("b"), elsewhere("c"), do("d")))

    with pytest.raises(RuntimeError, match="came to the step 'do_async', where it had run 'do'"):
        play.function(body)
    assert world.effects == ["a", "b"]
    assert [line.saga_not_undone for line in logged(caplog)] == [world.keys("a")]


def test_two_sagas_at_once_on_one_context_are_refused_before_either_starts(play):
    async def body(ctx):
        both = (resonate.run_async(ctx, do(name)) for name in "ab")
        return [str(error)[:33] for error in await asyncio.gather(*both, return_exceptions=True)]

    assert play.function(body) == Success(["two sagas were run at once on one"] * 2)
    assert world.effects == []


def test_two_sagas_may_run_at_once_in_functions_of_their_own(play):
    async def one(ctx, name):
        return resonate.unwrap_or_fail(await resonate.run_async(ctx, in_turn(do(name), elsewhere(name))))

    async def body(ctx):
        return [await each for each in [ctx.run(one, "a"), ctx.run(one, "b")]]

    assert play.function(body) == Success(["A", "B"])
    assert world.keys("a") != world.keys("b")


def test_a_function_that_has_failed_cannot_be_reopened(play):
    async def body(ctx):
        await resonate.run_async(ctx, do("a", "raise", "ok"), retry=ONCE)

    async def twice(handle):
        with pytest.raises(Flaky):
            await handle.result()
        with pytest.raises(Flaky):
            await play.engine.run(play.id, "function").result()

    play.function(body, twice)
    assert (play.passes, world.effects) == (1, [])
