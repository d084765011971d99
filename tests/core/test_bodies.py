"""A body is ordinary Python."""

from contextlib import contextmanager, suppress

import pytest
from returns.result import Failure, Success

from saga_result import RollbackError, fail, saga, succeed
from tests.core.world import chain


def test_g15_an_exception_is_raised_at_its_yield_from(go, world):
    error = OSError()

    @saga
    def body():
        try:
            yield from world.do("a", error)
        except OSError as caught:
            return caught

    assert go(body()).unwrap() is error


def test_g15_with_and_finally_run_before_the_unwind(go, world):
    @contextmanager
    def lock():
        try:
            yield
        finally:
            world.log.append("unlock")

    @saga
    def body():
        yield from world.undoable("a")
        try:
            with lock():
                yield from world.refuse()
        finally:
            yield from world.undoable("tidy")

    assert go(body()) == Failure("no")
    assert world.log == ["a", "no", "unlock", "tidy", "undo tidy", "undo a"]


@saga
def swallowing(inner):
    with suppress(BaseException):
        yield from inner
    return "swallowed"


def test_g15_a_body_cannot_swallow_a_domain_failure(go, world):
    assert go(swallowing(chain(world.undoable("a"), world.refuse()))) == Failure("no")
    assert world.log == ["a", "no", "undo a"]


def test_g15_a_body_cannot_swallow_a_rollback_error(go, world):
    with pytest.raises(RollbackError):
        go(swallowing(chain(world.undoable("a", OSError()), fail("no")).lash(succeed)))


def in_finally(crash, refuse):
    try:
        yield from crash
    finally:
        yield from refuse


def before_a_raise(crash, refuse):
    try:
        yield from crash
    except OSError:
        yield from refuse
        raise


def in_a_helper(crash, refuse):
    def helper():
        yield from refuse

    try:
        yield from crash
    finally:
        yield from helper()


def in_a_handler_within_finally(crash, refuse):
    try:
        yield from crash
    finally:
        try:
            raise KeyError
        except KeyError:
            yield from refuse


@pytest.mark.parametrize("body", [in_finally, before_a_raise, in_a_helper, in_a_handler_within_finally])
def test_g15_a_refusal_in_clean_up_does_not_replace_the_exception(go, world, body):
    error = OSError()
    with pytest.raises(OSError) as caught:
        go(chain(world.undoable("a"), saga(body)(world.do("crash", error), world.refuse())))
    assert caught.value is error
    assert world.log == ["a", "crash", "no"]


def as_a_fallback(crash, refuse):
    try:
        yield from crash
    except OSError:
        yield from refuse


def in_an_endless_loop(crash, refuse):
    while True:
        try:
            yield from crash
        except OSError:
            yield from refuse


def with_a_raise_further_on(crash, refuse):
    try:
        yield from crash
    except OSError:
        yield from refuse
    raise NotImplementedError


@pytest.mark.parametrize("body", [as_a_fallback, in_an_endless_loop, with_a_raise_further_on])
def test_g15_a_refusal_in_a_handler_is_the_answer(go, world, body):
    error = OSError()
    error.__context__ = KeyError()
    assert go(chain(world.undoable("a"), saga(body)(world.do("crash", error), world.refuse()))) == Failure("no")
    assert world.log == ["a", "crash", "no", "undo a"]


def test_g15_methods_are_bodies_too(go):
    class Shop:
        price = 3

        @saga
        def total(self, quantity):
            return (yield from succeed(self.price)) * quantity

    assert go(Shop().total(quantity=2)) == Success(6)
