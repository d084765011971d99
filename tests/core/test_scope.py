"""`SagaScope`. Each test is written once, as a coroutine, and runs under `with` and under `async with`."""

import asyncio
import gc
import threading
from contextlib import asynccontextmanager, nullcontext, suppress

import pytest
from returns.result import Failure, Success

from saga_result import (
    DeadlineExceeded,
    Journal,
    RollbackError,
    SagaScope,
    fail,
    parallel,
    pivot,
    plain_step,
    run,
    saga,
    succeed,
    unwind,
    with_compensation,
)
from saga_result._core.turns import drive
from tests.core.world import AGAIN, World, in_a_body


class Either:
    """A scope of either kind, behind the one spelling."""

    def __init__(self, is_async):
        self.is_async = is_async

    @asynccontextmanager
    async def __call__(self, **options):
        self.scope = SagaScope(**options)
        if self.is_async:
            async with self.scope:
                yield
        else:
            with self.scope:
                yield

    async def run(self, saga):
        return await self.scope.run_async(saga) if self.is_async else self.scope.run(saga)

    def play(self, function):
        return asyncio.run(function()) if self.is_async else drive(function())


@pytest.fixture(params=[False, True], ids=["with", "async with"])
def either(request):
    return Either(request.param)


def test_a_block_gives_values_and_keeps_its_effects(either, world, logged):
    async def block():
        async with either():
            return await either.run(world.undoable("a")), await either.run(parallel(world.do("b"), succeed(1)))

    assert either.play(block) == ("a", ("b", 1))
    assert (world.log, logged("ERROR")) == (["a", "b"], [])


def test_a_refusal_leaves_the_block_past_except_exception_and_then_unwinds(either, world):
    async def block():
        async with either():
            await either.run(world.undoable("a"))
            await either.run(in_a_body(world.undoable("b")))
            try:
                await either.run(world.refuse())
            except Exception:
                world.log.append("swallowed")
            finally:
                await either.run(world.undoable("clean-up"))
            world.log.append("went on")
        return either.scope.error

    assert either.play(block) == "no"
    assert world.log == ["a", "b", "no", "clean-up", "undo clean-up", "undo b", "undo a"]


def test_a_swallowed_refusal_still_unwinds_and_no_success_comes_out(either, world):
    async def block():
        async with either():
            await either.run(world.undoable("a"))
            with suppress(BaseException):
                await either.run(fail("no"))
            return Success("shipped")

    with pytest.raises(RuntimeError, match="swallowed a refusal"):
        either.play(block)
    assert (world.undos(), either.scope.error) == (["a"], "no")


def test_a_lash_goes_on_and_unwinds_only_its_own(either, world):
    async def block():
        async with either():
            await either.run(world.undoable("a"))
            return await either.run(world.undoable("b").bind(lambda _: world.refuse()).lash(succeed))

    assert (either.play(block), world.undos()) == ("no", ["b"])


def test_the_block_has_the_keys_that_a_body_would(either, world):
    async def block():
        async with either():
            await either.run(world.undoable("a"))
            await either.run(world.undoable("b"))
            await either.run(world.refuse())

    either.play(block)
    assert len({info.run_id for info in world.infos}) == 1
    assert [info.key[33:] for info in world.infos] == ["1", "2", "3", "u2-1", "u1-1"]


def test_an_exception_passes_through_and_what_stands_is_reported(either, world, logged):
    journal, error = Journal(), KeyError("mine")

    async def block():
        async with either(observers=iter([journal])):
            await either.run(world.undoable("a"))
            raise error

    with pytest.raises(KeyError) as raised:
        either.play(block)
    assert raised.value is error
    assert world.undos() == []
    assert logged("ERROR")[0].endswith("ended in KeyError; in doubt: none; not undone: a (undo: undo a)")
    assert (run(unwind(journal.pending)), world.undos()) == (Success(None), ["a"])


def test_compensate_on_unwinds_for_an_inner_context_manager_that_fails_on_its_way_out(either, world):
    @asynccontextmanager
    async def transaction():
        yield
        raise OSError("commit")

    async def block():
        async with either(compensate_on=(OSError,)), transaction():
            return await either.run(world.undoable("charge"))

    with pytest.raises(OSError, match="commit"):
        either.play(block)
    assert world.undos() == ["charge"]


@pytest.mark.parametrize("authored", [False, True])
def test_a_steps_refusal_while_a_doubt_is_being_handled_undoes_nothing(either, world, authored):
    async def block():
        async with either():
            await either.run(world.undoable("a"))
            try:
                await either.run(world.do("charge", ConnectionError()))
            except ConnectionError:
                await either.run(fail("no") if authored else world.refuse())

    with nullcontext() if authored else pytest.raises(ConnectionError):
        either.play(block)
    assert world.undos() == ["a"] * authored


def test_a_failed_undo_holds_the_earlier_ones(either, world):
    async def block():
        async with either():
            await either.run(world.undoable("a"))
            await either.run(world.undoable("b", Failure("stuck")))
            await either.run(world.refuse())

    with pytest.raises(RollbackError) as raised:
        either.play(block)
    assert (world.undos(), len(raised.value.pending)) == (["b"], 2)


def test_the_options_hold_for_the_whole_block(either, world, clock):
    async def block():
        async with either(retry=AGAIN, deadline=5):
            await either.run(world.undone(world.do("a", ConnectionError()), "a"))
            clock.advance(6)
            with suppress(TimeoutError):
                await either.run(world.do("late"))

    with pytest.raises(DeadlineExceeded):
        either.play(block)
    assert world.log == ["a", "a", "undo a"]


def test_a_pivot_drops_the_undos_of_earlier_calls(either, world):
    async def block():
        async with either():
            await either.run(world.undoable("a"))
            await either.run(pivot(world.do("ship")))
            await either.run(world.refuse())

    either.play(block)
    assert world.log == ["a", "ship", "no"]


def test_an_abort_runs_nothing_more(either, world, logged):
    class Abort(BaseException):
        pass

    async def block():
        async with either(compensate_on_cancel=True):
            await either.run(world.undoable("a"))
            try:
                await either.run(world.do("b", Abort()))
            finally:
                await either.run(world.do("c"))

    with pytest.raises(Abort):
        either.play(block)
    assert world.log == ["a", "b"]
    assert "in doubt: b; not undone: a" in logged("ERROR")[0]


def test_a_scope_is_used_only_inside_its_one_block(either, world):
    async def block():
        either.scope = SagaScope()
        with pytest.raises(RuntimeError, match="has not been entered"):
            await either.run(world.do("early"))
        async with either():
            with pytest.raises(RuntimeError, match="only once a refusal"):
                _ = either.scope.error
            with pytest.raises(TypeError, match="runs only sagas"):
                await either.run(Success(1))
        with pytest.raises(RuntimeError, match="has ended"):
            await either.run(world.do("late"))
        with pytest.raises(RuntimeError, match="entered before"), either.scope:
            pass

    either.play(block)
    assert world.log == []


def test_a_wrong_option_is_refused_before_the_block(either, world):
    async def block():
        async with either(retries=3):
            world.log.append("entered")

    with pytest.raises(TypeError, match="unknown option 'retries'"):
        either.play(block)
    assert world.log == []


def test_each_kind_of_block_has_its_own_method(world):
    async def main():
        async with SagaScope() as scope:
            with pytest.raises(TypeError, match="in `async with`"):
                scope.run(world.do("a"))
        with SagaScope() as scope, pytest.raises(TypeError, match="in `async with`"):
            await scope.run_async(world.do("a"))

    asyncio.run(main())
    assert world.log == []


def test_two_tasks_cannot_share_a_scope(world):
    async def main():
        async with SagaScope() as scope:
            await asyncio.gather(scope.run_async(world.do("a")), scope.run_async(world.do("b")))

    with pytest.raises(RuntimeError, match=r"give it parallel\(\.\.\.\)"):
        asyncio.run(main())
    assert world.log == []


def test_another_thread_and_a_step_cannot_use_the_scope(world):
    def elsewhere():
        with pytest.raises(RuntimeError, match="thread that entered it"):
            scope.run(world.do("a"))
        world.log.append("refused")

    with SagaScope() as scope:
        (thread := threading.Thread(target=elsewhere)).start()
        thread.join()
        with pytest.raises(RuntimeError, match="that is running it"):
            scope.run(plain_step(lambda: scope.run(world.do("b")))())
    assert world.log == ["refused"]


@pytest.mark.parametrize("is_last", [False, True])
def test_a_bare_call_of_a_step_is_an_error_before_the_next_one(is_last):
    world = World()
    charge = plain_step(world.log.append, name="charge")

    def block():
        with SagaScope() as scope:
            charge("charge")
            if not is_last:
                scope.run(world.do("ship"))

    with pytest.raises(TypeError, match=r"'charge' was built and never run, at test_scope.py:\d+: give it to"):
        block()
    assert world.log == []


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_forgotten_await_is_an_error_before_the_next_step(world):
    async def block():
        async with SagaScope() as scope:
            scope.run_async(world.do("charge"))
            await scope.run_async(world.do("ship"))

    with pytest.raises(TypeError, match="'charge' was built and never run"):
        asyncio.run(block())
    assert world.log == []


def test_a_scope_inside_another_is_a_run_of_its_own(world):
    with SagaScope() as outer:
        outer.run(world.undoable("a"))
        with SagaScope() as inner:
            inner.run(world.undoable("b"))
            inner.run(world.refuse())
        outer.run(world.do("c"))
    assert world.log == ["a", "b", "no", "undo b", "c"]


@pytest.mark.parametrize("inner_holds", [False, True])
def test_an_outer_scopes_refusal_unwinds_the_inner_one_that_it_leaves(world, inner_holds):
    with SagaScope() as outer:
        outer.run(world.undoable("a"))
        with SagaScope() as inner:
            inner.run(world.undoable("b"))
            try:
                inner.run(fail("inner") if inner_holds else succeed(1))
            finally:
                outer.run(world.refuse())
        world.log.append("went on")
    assert (world.log, outer.error) == (["a", "b", "no", "undo b", "undo a"], "no")


def test_a_scope_that_is_never_left_reports_what_stands(logged):
    scope = SagaScope().__enter__()
    scope.run(World().undoable("a"))
    del scope
    gc.collect()
    assert "ended in GeneratorExit; in doubt: none; not undone: a" in logged("ERROR")[0]


def test_a_body_run_in_a_handler_does_not_take_the_blocks_doubt_for_its_own(either, world):
    async def block():
        async with either():
            try:
                await either.run(world.do("charge", ConnectionError()))
            except ConnectionError:
                return await either.run(in_a_body(world.refuse()).lash(succeed))

    assert either.play(block) == "no"


def test_an_outer_scopes_refusal_unwinds_the_inner_one_through_a_task_group(world):
    async def main():
        async with SagaScope() as outer:
            await outer.run_async(world.undoable("a"))
            async with SagaScope() as inner, asyncio.TaskGroup():
                await inner.run_async(world.undoable("b"))
                await outer.run_async(world.refuse())
        return outer.error

    assert asyncio.run(main()) == "no"
    assert world.undos() == ["b", "a"]


def test_a_bodys_refusal_unwinds_a_scope_that_it_leaves(world):
    @saga
    def body():
        yield from world.undoable("a")
        with SagaScope() as scope:
            scope.run(world.undoable("b"))
            yield from world.refuse()

    assert run(body()) == Failure("no")
    assert world.undos() == ["b", "a"]


def test_an_undo_is_not_handling_the_exception_that_set_it_off(world):
    @saga
    def find():
        try:
            raise KeyError
        except KeyError:
            yield from world.do("look").bind(lambda _: world.refuse())

    async def main():
        async with SagaScope(compensate_on=(ConnectionError,)) as scope:
            await scope.run_async(with_compensation(world.do("a"), lambda _: find().lash(lambda _: world.do("undo a"))))
            await scope.run_async(world.do("b", ConnectionError()))

    with pytest.raises(ConnectionError):
        asyncio.run(main())
    assert world.undos() == ["a"]
