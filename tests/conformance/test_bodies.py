"""What a refusal in a handler means, and the misuse that would lose money, on every runner."""

import pytest
from returns.result import Failure, Success

from saga_result import fail, from_result, parallel, plain_step, saga, succeed, with_compensation
from tests.conformance.world import (
    Flaky,
    No,
    Row,
    do,
    fetch_row,
    in_turn,
    plain_but_refuses,
    refuse_with_an_exception,
    safe_in_disguise,
    undoable,
    world,
)
from tests.core.test_misuse import held_for_the_call

# Each of these runs `second()` while it is handling what `first()` raised.


def in_finally(first, second):
    try:
        yield from first()
    finally:
        yield from second()


def before_a_raise(first, second):
    try:
        yield from first()
    except Exception:
        yield from second()
        raise


def before_a_conditional_raise(first, second):
    try:
        yield from first()
    except Exception as error:
        yield from second()
        if not isinstance(error, ZeroDivisionError):
            raise


def as_a_fallback(first, second):
    try:
        yield from first()
    except Exception:
        return (yield from second())


def under_except_star(first, second):
    try:
        yield from first()
    except* Exception:
        yield from second()


def swallowed(first, second):
    try:
        yield from in_finally(first, second)
    except BaseException:
        return "swallowed"


def in_a_helper_under_another_handler(first, second):
    try:
        raise LookupError
    except LookupError:
        yield from as_a_fallback(first, second)


def under_a_later_exception(first, second):
    try:
        yield from first()
    except Exception:
        try:
            raise LookupError
        except LookupError:
            yield from second()


def wrapping(first):
    try:
        yield from first()
    except Exception:
        raise ValueError from None


def wrapped_and_under_except_star(first, second):
    try:
        yield from wrapping(first)
    except* ValueError:
        yield from second()


def wrapped_in_a_helper_under_another_handler(first, second):
    try:
        raise LookupError
    except LookupError:
        yield from as_a_fallback(lambda: wrapping(first), second)


def wrapped_and_passing_another_handler(first, second):
    try:
        raise LookupError
    except LookupError:
        try:
            yield from wrapping(first)
        except ValueError:
            yield from second()


HANDLERS = [
    in_finally,
    before_a_raise,
    before_a_conditional_raise,
    as_a_fallback,
    under_except_star,
    swallowed,
    in_a_helper_under_another_handler,
    under_a_later_exception,
    wrapped_and_under_except_star,
    wrapped_in_a_helper_under_another_handler,
    wrapped_and_passing_another_handler,
]
however_spelled = pytest.mark.parametrize("handler", HANDLERS)


def after_a(handler, first, second):
    return in_turn(undoable("a"), saga(handler)(first, second))


def lost_reply():
    return do("b", "lose")


def refusal():
    return do("c", "refuse")


def missing_key():
    return succeed("key").map({}.__getitem__)


@however_spelled
def test_g15_a_steps_refusal_does_not_replace_an_exception_that_left_doubt(runner, handler):
    ran = runner(after_a(handler, lost_reply, refusal))
    assert runner.passed_through(ran.error, world.raised[0])
    assert world.effects == ["a", "b"]
    assert (len(ran.journal.pending), ran.journal.in_doubt) == (1, ["do"])


@however_spelled
def test_g15_fail_in_a_handler_is_the_authors_word_and_unwinds(runner, handler):
    ran = runner(after_a(handler, lost_reply, lambda: fail(No("gave up"))))
    assert ran.result == Failure(No("gave up"))
    assert (world.effects, ran.journal.in_doubt) == (["a", "b", "undo a"], ["do"])


@however_spelled
def test_g15_under_any_other_exception_a_refusal_is_just_a_refusal(runner, handler):
    assert runner(after_a(handler, missing_key, refusal)).result == Failure(No("c"))
    assert world.effects == ["a", "undo a"]


@saga
def refusing_body():
    yield from refusal()


@pytest.mark.parametrize(
    "second",
    [lambda: refusal().alt(str), refusing_body, lambda: parallel(refusal(), fail(No("later")))],
    ids=["alt", "body", "group"],
)
def test_g15_a_refusal_is_still_the_steps_when_it_is_passed_on(runner, second):
    ran = runner(after_a(as_a_fallback, lost_reply, second))
    assert runner.passed_through(ran.error, world.raised[0])
    assert world.effects == ["a", "b"]


@pytest.mark.parametrize(
    "second",
    [
        lambda: from_result(Failure("no")),
        lambda: succeed("no").bind_result(Failure),
        lambda: do("c", "raise").catch(Flaky, lambda _: "no"),
        lambda: refusal().lash(lambda _: fail("no")),
    ],
    ids=["from_result", "bind_result", "catch", "lash"],
)
def test_g15_a_refusal_that_the_author_makes_unwinds(runner, second):
    assert runner(after_a(as_a_fallback, lost_reply, second)).result == Failure("no")
    assert world.effects == ["a", "b", "undo a"]


def test_g15_once_the_handler_has_ended_a_refusal_unwinds(runner):
    handled = saga(as_a_fallback)(lost_reply, lambda: do("fallback"))
    ran = runner(in_turn(undoable("a"), handled, refusal()))
    assert ran.result == Failure(No("c"))
    assert (world.effects, ran.journal.in_doubt) == (["a", "b", "fallback", "undo a"], ["do"])


def test_g15_doubt_in_any_branch_that_raised_keeps_a_refusal_from_unwinding(runner):
    def both():
        return parallel(do("x").bind(lambda _: missing_key()), do("b", "bug"))

    ran = runner(after_a(as_a_fallback, both, refusal))
    assert ran.result is None
    assert (world.effects, ran.journal.in_doubt) == (["a", "x"], ["do"])


def two_classes():
    return parallel(do("b", "raise"), do("c", "bug"))


def test_g10_branches_that_raised_several_classes_are_an_exception_group(runner):
    @saga
    def body():
        taken = []
        try:
            yield from two_classes()
        except* Flaky as group:
            taken += [error.status for error in group.exceptions]
        except* KeyError as group:
            taken += [type(error) for error in group.exceptions]
        return taken

    assert runner(body()).result == Success([503, KeyError])


def test_g10_an_exception_group_that_is_not_handled_comes_out_as_the_first_declared(runner):
    @saga
    def body():
        try:
            yield from two_classes()
        except (Flaky, KeyError):
            yield from do("handled")

    ran = runner(body())
    assert runner.passed_through(ran.error, next(error for error in world.raised if isinstance(error, Flaky)))
    assert world.effects == []


def test_g15_except_star_does_not_leak_the_signal(runner):
    @saga
    def body():
        try:
            yield from two_classes()
        except* Flaky:
            yield from fail(No("gave up"))

    ran = runner(in_turn(undoable("a"), body()))
    assert isinstance(ran.error, Exception)
    assert world.effects == ["a"]


def forgets():
    do("charge")
    yield from do("ship")


def forgets_in_a_helper():
    yield from forgets()


def forgets_at_its_end():
    yield from succeed(None)
    do("charge")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("body", [forgets, forgets_in_a_helper, forgets_at_its_end])
def test_g16_a_bare_statement_is_a_type_error_before_the_next_step(runner, body):
    ran = runner(in_turn(undoable("a"), saga(body)(), do("b")))
    assert isinstance(ran.error, TypeError)
    assert "yield from" in str(ran.error)
    assert world.effects == ["a"]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_g16_a_saga_that_loses_a_choice_is_no_error(runner):
    @saga
    def body():
        yield from {"card": do("card"), "cash": do("cash")}["cash"]
        return (yield from do("ship"))

    assert runner(body()).result == Success("ship")


def test_g16_a_plain_step_that_returns_a_result_is_a_type_error(runner):
    ran = runner(plain_but_refuses("a").catch(TypeError, str))
    assert "@step" in ran.result.failure()


def test_g16_a_plain_undo_that_refuses_is_not_counted_as_undone(runner):
    ran = runner(with_compensation(do("a"), plain_but_refuses).bind(fail))
    assert [type(each.error) for each in ran.error.failures] == [TypeError]
    assert len(ran.error.pending) == 1


def generator_as_a_plain_step():
    return plain_step(forgets)()


def generator_method_as_a_plain_step():
    class Shop:
        def sell(self):
            yield from do("ship")

    return plain_step(Shop().sell)()


def context_manager_under_saga():
    @saga
    @held_for_the_call
    def body():
        yield from do("ship")

    return body()


@pytest.mark.parametrize(
    "build", [generator_as_a_plain_step, generator_method_as_a_plain_step, context_manager_under_saga]
)
def test_g16_a_decorator_that_would_not_do_what_it_says_is_a_type_error(runner, build):
    assert isinstance(runner(succeed(None).bind(lambda _: build())).error, TypeError)
    assert world.effects == []


def test_g16_safe_in_disguise_does_not_pass_an_exception_off_as_a_refusal(runner):
    ran = runner(in_turn(undoable("a"), safe_in_disguise("b")))
    assert runner.passed_through(ran.error, world.raised[0])
    assert (world.effects, ran.journal.in_doubt) == (["a", "b"], ["safe_in_disguise"])


def test_g16_an_exception_that_was_never_raised_is_a_refusal(runner):
    ran = runner(in_turn(undoable("a"), refuse_with_an_exception("b")))
    assert isinstance(ran.result.failure(), ValueError)
    assert world.effects == ["a", "undo a"]


def test_g16_what_an_async_plain_step_returns_is_never_awaited(runner):
    assert runner(fetch_row()).result == Success(Row(7))
