"""A body is ordinary Python."""

from contextlib import ExitStack, contextmanager, nullcontext, suppress

import pytest
from returns.result import Failure, Success

from saga_result import Journal, RollbackError, commit, fail, from_result, parallel, saga, succeed
from tests.core.world import chain, in_a_body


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


def before_a_conditional_raise(crash, refuse):
    try:
        yield from crash
    except OSError as error:
        yield from refuse
        if error.errno is None:
            raise


def in_a_star_handler(crash, refuse):
    try:
        yield from crash
    except* OSError:
        yield from refuse


def in_a_with_block(crash, refuse):
    with ExitStack():
        try:
            yield from crash
        except BaseException:
            with suppress(BaseException):
                yield from refuse


def translating(crash):
    try:
        yield from crash
    except OSError:
        raise KeyError from None


def after_a_helper_translates_it(crash, refuse):
    try:
        raise IndexError
    except IndexError:
        try:
            yield from translating(crash)
        except KeyError:
            yield from refuse


def after_an_inner_body_translates_it(crash, refuse):
    try:
        yield from saga(translating)(crash)
    except* KeyError:
        yield from refuse


def after_a_plain_yield(crash, refuse):
    try:
        yield crash
    except OSError:
        yield refuse


HANDLERS = [
    in_finally,
    before_a_raise,
    in_a_helper,
    in_a_handler_within_finally,
    as_a_fallback,
    in_an_endless_loop,
    with_a_raise_further_on,
    before_a_conditional_raise,
    in_a_star_handler,
    in_a_with_block,
    after_a_helper_translates_it,
    after_an_inner_body_translates_it,
    after_a_plain_yield,
]


@pytest.mark.parametrize("body", HANDLERS)
def test_g15_a_steps_refusal_does_not_replace_an_exception_that_left_doubt(go, world, body):
    error, journal = OSError(), Journal()
    with pytest.raises(OSError) as caught:
        go(chain(world.undoable("a"), saga(body)(world.do("crash", error), world.refuse())), observers=[journal])
    assert caught.value is error
    assert (world.log, journal.in_doubt, len(journal.pending)) == (["a", "crash", "no"], ["crash"], 1)


@pytest.mark.parametrize("body", HANDLERS)
def test_g15_fail_in_a_handler_is_the_authors_word(go, world, body):
    error, journal = OSError(), Journal()
    error.__context__ = KeyError()
    whole = chain(world.undoable("a"), saga(body)(world.do("crash", error), fail("no")))
    assert go(whole, observers=[journal]) == Failure("no")
    assert (world.log, journal.in_doubt) == (["a", "crash", "undo a"], ["crash"])


@pytest.mark.parametrize("body", HANDLERS)
def test_g15_under_an_exception_that_left_no_doubt_a_refusal_is_the_answer(go, world, body):
    missing = succeed("no such file").map(open)
    assert go(chain(world.undoable("a"), saga(body)(missing, world.refuse()))) == Failure("no")
    assert world.log == ["a", "no", "undo a"]


@pytest.mark.parametrize(
    ("passed_on", "unwinds"),
    [
        (lambda refusal: refusal.alt(str.upper), False),
        (in_a_body, False),
        (parallel, False),
        (commit, False),
        (lambda refusal: refusal.lash(fail), True),
        (lambda refusal: refusal.lash(lambda error: from_result(Failure(error))), True),
        (lambda refusal: refusal.lash(succeed).bind_result(Failure), True),
        (lambda refusal: refusal.lash(succeed).map(int).catch(ValueError, type), True),
    ],
    ids=["alt", "body", "branch", "commit", "fail", "from_result", "bind_result", "catch"],
)
def test_g15_a_refusal_is_the_steps_until_the_author_makes_another(go, world, passed_on, unwinds):
    whole = chain(world.undoable("a"), saga(as_a_fallback)(world.do("crash", OSError()), passed_on(world.refuse())))
    with nullcontext() if unwinds else pytest.raises(OSError):
        go(whole)
    assert world.undos() == ["a"] * unwinds


def test_g15_once_the_handler_has_ended_a_refusal_unwinds(go, world):
    whole = chain(saga(as_a_fallback)(world.do("crash", OSError()), world.undoable("a")), in_a_body(world.refuse()))
    assert go(in_a_body(whole)) == Failure("no")
    assert world.undos() == ["a"]


def test_g15_an_exception_that_goes_on_is_one_that_catch_and_compensate_on_take(go, world):
    def whole():
        return chain(world.undoable("a"), saga(as_a_fallback)(world.do("crash", OSError()), world.refuse()))

    assert go(whole().catch(OSError, type)) == Failure(OSError)
    with pytest.raises(OSError):
        go(whole(), compensate_on=(OSError,))
    assert world.undos() == ["a", "a"]


def test_g15_the_doubt_of_an_earlier_run_does_not_reach_a_run_in_its_handler(go, world):
    with pytest.raises(OSError):
        try:
            go(in_a_body(world.do("crash", OSError())))
        finally:
            outcome = go(in_a_body(chain(world.undoable("a"), world.refuse())))
    assert (outcome, world.undos()) == (Failure("no"), ["a"])


def test_g15_an_exception_raised_after_a_refusal_outranks_it(go, world):
    @saga
    def body():
        try:
            yield from chain(world.undoable("a"), world.refuse())
        finally:
            raise KeyError

    with pytest.raises(KeyError):
        go(body())
    assert world.undos() == []


@pytest.mark.parametrize("by_a_step", [False, True], ids=["fail", "step"])
def test_g15_what_except_star_leaves_goes_on_without_the_refusal(go, world, by_a_step):
    left = KeyError()
    crash = world.do("crash", ExceptionGroup("both", [OSError(), left]))
    with pytest.raises(ExceptionGroup) as caught:
        go(chain(world.undoable("a"), saga(in_a_star_handler)(crash, world.refuse() if by_a_step else fail("no"))))
    assert caught.value.split(OSError)[1].split(KeyError)[1] is None
    assert caught.group_contains(KeyError)
    assert world.undos() == []


def test_g15_except_star_cannot_swallow_a_refusal(go, world):
    @saga
    def body():
        try:
            yield from chain(world.undoable("a"), world.refuse())
        except* BaseException:
            yield from world.do("tidy")

    assert go(body()) == Failure("no")
    assert world.log == ["a", "no", "tidy", "undo a"]


def test_g15_methods_are_bodies_too(go):
    class Shop:
        price = 3

        @saga
        def total(self, quantity):
            return (yield from succeed(self.price)) * quantity

    assert go(Shop().total(quantity=2)) == Success(6)
