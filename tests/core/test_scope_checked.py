"""`check_saga` on functions that open a `SagaScope`."""

import asyncio
import threading

import pytest
from returns.result import Failure, Result, Success

from saga_result import SagaScope, plain_step, saga, step, succeed, with_compensation
from saga_result.testing import Fault, SagaCheckError, Scenario, check_saga, check_saga_async


class Shop:
    def __init__(self):
        self.held, self.shipped, self.threads = set(), set(), set()

    @step
    def hold(self, order: str) -> Result[str, str]:
        self.held.add(order)
        return Success(order)

    @plain_step
    def release(self, order: str) -> None:
        self.held.discard(order)

    @step
    def ship(self, order: str) -> Result[str, str]:
        self.threads.add(threading.get_ident())
        self.shipped.add(order)
        return Success(order)

    def snapshot(self):
        return self.held, self.shipped

    def blocking(self, order, undo, **options):
        with SagaScope(**options) as scope:
            self.threads.add(threading.get_ident())
            return Success(scope.run(self.ship(scope.run(with_compensation(self.hold(order), undo)))))
        return Failure(scope.error)

    async def awaiting(self, order, undo, **options):
        await asyncio.sleep(0)
        async with SagaScope(**options) as scope:
            held = await scope.run_async(with_compensation(self.hold(order), undo))
            await asyncio.sleep(0)
            return Success(await scope.run_async(self.ship(held)))
        return Failure(scope.error)

    @saga
    def body(self, order, undo):
        return (yield from self.ship((yield from with_compensation(self.hold(order), undo))))


def on_a_loop(setup, **options):
    return asyncio.run(check_saga_async(setup, **options))


each_way = pytest.mark.parametrize(
    ("name", "check"), [("blocking", check_saga), ("awaiting", check_saga), ("awaiting", on_a_loop)]
)


@each_way
@pytest.mark.parametrize("options", [{}, {"compensate_on_cancel": True}])
def test_a_sound_function_gets_the_trials_of_its_body_on_this_thread(name, check, options):
    shops = []

    def as_function():
        shops.append(shop := Shop())
        return Scenario(lambda: getattr(shop, name)("a", shop.release, **options), snapshot=shop.snapshot)

    def as_body():
        shop = Shop()
        return Scenario(shop.body("a", shop.release), snapshot=shop.snapshot, **options)

    report, twin = check(as_function), check(as_body)
    assert (report.trials, report.steps, report.undos) == (twin.trials, twin.steps, ("Shop.release",))
    assert set().union(*(shop.threads for shop in shops)) == {threading.get_ident()}


@each_way
def test_an_undo_that_does_nothing_is_found(name, check):
    def setup():
        shop = Shop()
        return Scenario(lambda: getattr(shop, name)("a", plain_step(len, name="idle")), snapshot=shop.snapshot)

    with pytest.raises(SagaCheckError, match=f"(?s){name}.*idle"):
        check(setup)


def test_a_race_between_two_functions_is_found():
    def setup():
        shop = Shop()

        async def last_one(order):
            if not shop.held:
                async with SagaScope() as scope:
                    await scope.run_async(plain_step(len, name="quote")(order))
                    await scope.run_async(with_compensation(shop.hold(order), shop.release))

        return Scenario(lambda: last_one("a"), alongside=[lambda: last_one("b")], invariant=lambda: len(shop.held) < 2)

    with pytest.raises(SagaCheckError, match="invariant"):
        check_saga(setup, faults=[Fault.ORDER])


def test_a_def_function_can_have_company():
    def setup():
        shop = Shop()
        others = [lambda: shop.awaiting("b", shop.release)]
        return Scenario(lambda: shop.blocking("a", shop.release), alongside=others, snapshot=shop.snapshot)

    assert check_saga(setup, budget=100).undos == ("Shop.release",)


def test_a_scope_inside_a_step_is_a_real_run():
    def setup():
        shop = Shop()

        def outer():
            with SagaScope() as scope:
                scope.run(step(shop.blocking, name="inner")("a", shop.release))

        return Scenario(outer, snapshot=shop.snapshot)

    assert check_saga(setup).steps == ("inner",)


def returns_a_failure(shop):
    with SagaScope() as scope:
        scope.run(with_compensation(shop.hold("a"), shop.release))
        return Failure("no courier")


def twice(shop):
    return [shop.blocking(order, shop.release) for order in "ab"]


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (returns_a_failure, {}, "ended in success and undid nothing"),
        (twice, {}, "opens a second"),
        (lambda shop: succeed(1), {}, "must open a SagaScope"),
        (lambda shop: shop.blocking("a", shop.release), {"durable": True}, "only in process"),
        (lambda shop: shop.blocking("a", shop.release, retries=1), {}, "unknown option"),
        (lambda shop: shop.awaiting("a", shop.release, retries=1), {}, "unknown option"),
    ],
)
def test_a_function_that_cannot_be_checked_says_why(function, options, message):
    with pytest.raises(TypeError, match=message):
        check_saga(lambda: Scenario(lambda: function(Shop()), snapshot=dict), **options)


def test_a_scenario_takes_no_coroutine_and_no_options_for_a_function():
    shop = Shop()
    with pytest.raises(TypeError, match="write `lambda: "):
        Scenario(shop.awaiting("a", shop.release), snapshot=dict)
    with pytest.raises(TypeError, match="its own SagaScope"):
        Scenario(lambda: None, snapshot=dict, compensate_on_cancel=True)
    with pytest.raises(TypeError, match="first argument"):
        on_a_loop(lambda: Scenario(lambda: shop.blocking("a", shop.release), snapshot=dict))


def test_a_block_that_hangs_is_given_up_and_left():
    left = []

    async def hangs():
        try:
            async with SagaScope():
                await asyncio.Event().wait()
        finally:
            left.append(True)

    with pytest.raises(TimeoutError, match="did not go on"):
        check_saga(lambda: Scenario(hangs, snapshot=dict), patience=0.05)
    assert left == [True]
