import asyncio
from decimal import Decimal

import pytest
from resonate.resonate import Resonate
from returns.result import Failure, Result, Success

from saga_result import RollbackError, fail, parallel, resonate, saga, step, with_compensation
from tests.conformance.runners import ONCE
from tests.conformance.world import Flaky, No, Nope, Overdrawn, do, in_turn, overdraw, refuse_with, undoable, world


def play(steps, **options):
    """Give the result, and how many times the function was entered."""
    world.reset()
    passes = []

    async def function(ctx):
        passes.append(ctx)
        return resonate.unwrap_or_fail(await resonate.run_async(ctx, steps, **options))

    async def shout(ctx, word: str) -> str:
        return word.upper()

    async def main():
        engine = Resonate(env={})
        engine.register(function)
        engine.register(shout)
        try:
            return await resonate.result_of(engine.run("id", function), No | Nope | Overdrawn)
        finally:
            await engine.stop()

    return asyncio.run(main()), len(passes)


@step
async def elsewhere(word: str) -> Result[str, No]:
    return Success(await resonate.context().rpc("shout", word))


def test_suspension_undoes_nothing_logs_nothing_and_keeps_each_branchs_results(caplog):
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
    assert not [record for record in caplog.records if record.name == "saga_result"]


def test_a_rollback_goes_on_after_an_undo_suspends():
    result, passes = play(
        in_turn(undoable("a"), with_compensation(do("b"), elsewhere), undoable("c"), do("d", "refuse"))
    )
    assert (result, passes) == (Failure(No("d")), 2)
    assert world.effects == ["a", "b", "c", "undo c", "undo a"]


def test_every_ending_reaches_the_handle():
    assert play(refuse_with(Nope("a")))[0] == Failure(Nope("a"))
    assert play(fail(No("before any step"))) == (Failure(No("before any step")), 1)
    assert play(overdraw(Decimal(2)))[0].failure().short_by == Decimal(2)
    with pytest.raises(Flaky, match="a answered 503"):
        play(do("a", "raise"), retry=ONCE)
    assert len(world.calls["a"]) == 1
    with pytest.raises(RollbackError) as raised:
        play(in_turn(undoable("a", undo_script=("refuse",)), do("b", "refuse")))
    assert (raised.value.cause, len(raised.value.pending)) == (No("b"), 1)


def test_misuse_is_refused():
    with pytest.raises(RuntimeError, match="only inside a step"):
        resonate.context()
    with pytest.raises(TypeError, match="Context first"):
        asyncio.run(resonate.run_async(steps := do("a"), steps))
    with pytest.raises(ValueError, match="Resonate runs no step after"):
        play(steps, compensate_on_cancel=True, retry=ONCE)
    assert world.effects == []
