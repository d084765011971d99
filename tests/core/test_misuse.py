"""Misuse is loud and names its fix."""

import asyncio
import gc
import sys
from contextlib import ContextDecorator, contextmanager
from functools import partial, wraps
from unittest.mock import AsyncMock, Mock

import pytest
from returns.future import future_safe
from returns.io import IOFailure, IOResult, impure_safe
from returns.result import Failure, Result, ResultE, Success, safe

from saga_result import (
    Graph,
    Journal,
    Retry,
    RollbackError,
    commit,
    fail,
    from_result,
    parallel,
    plain_step,
    rollback_cause,
    run,
    saga,
    step,
    succeed,
    unwind,
    with_compensation,
    with_precompensation,
)
from tests.core.world import AGAIN, chain

# One mistake earns one message: no dropped-saga warning beside it, and no error from a finaliser.
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning", "error::RuntimeWarning")


@pytest.fixture(autouse=True, scope="module")
def no_garbage_of_other_tests():
    gc.collect()


class Err:
    pass


@step
def give(answer=None):
    return answer


@saga
def returning(answer):
    yield from succeed(None)
    return answer


@saga
def yielding(thing):
    yield thing


def generator():
    yield from succeed(1)


async def coroutine():
    pass


async def async_generator():
    yield


class Atomic(ContextDecorator):
    def __enter__(self):
        pass

    def __exit__(self, *_):
        pass

    def method(self):
        yield


def node(make):
    graph = Graph()
    return graph.build(graph.add("n", make))


WHEN_RUN = [
    (lambda: give(False), "the step 'give' returned False: .*@plain_step"),
    (lambda: give(Err()), "the step 'give' returned a value of type Err: .*@plain_step"),
    (lambda: give(give()), "returned the saga 'give': .*@saga body"),
    (lambda: plain_step(give.__wrapped__)(give()), "returned the saga 'give': .*@saga body"),
    (lambda: plain_step(wraps(generator)(lambda: generator()))(), "generator function.*use @saga"),
    (lambda: returning(Failure(1)), r"'returning' must return a plain value.*yield from fail\(error\)"),
    (lambda: returning(give()), r"'returning' must return a plain value.*return \(yield from saga\)"),
    (lambda: give().map(Success), "map after 'give' must return a plain value.*bind_result"),
    (lambda: give().map(succeed), "map after 'give' must return a plain value.*use bind"),
    (lambda: fail(1).alt(Failure), "alt .*return the error itself"),
    (lambda: give().bind(Success), "bind after 'give' must return a saga.*from_result"),
    (lambda: give().bind(lambda _: coroutine()), "must return a saga.*@step or @plain_step"),
    (lambda: fail(1).lash(str), "lash .*must return a saga.*succeed"),
    (lambda: give().bind_result(str), "must return a Result.*use map"),
    (lambda: with_compensation(give(), lambda _: None), "the undo of 'give' must return a saga, got None: .*@step"),
    (lambda: with_compensation(give().map(str), Success), "the undo of 'give' must return a saga.*@step"),
    (lambda: yielding(3), "'yielding' must yield only sagas.*succeed"),
    (lambda: yielding(give), "got the function 'give': call it"),
    (lambda: yielding(generator()), "put @saga on the generator function"),
    (lambda: saga(safe(generator))(), "'generator' gave a value of type Success.*remove the decorator"),
    (lambda: saga(contextmanager(generator))(), "not a generator"),
    (lambda: saga(returning)(1), "gave the saga 'returning'"),
    (lambda: node(lambda: 3), "the node 'n' must return a saga"),
    (rollback_cause, "only inside an undo.*lash"),
    (lambda: returning, "only a saga can be run, got the function 'returning': call it"),
    (generator, "only a saga can be run.*put @saga"),
]

WHEN_WRITTEN = [
    (lambda: step(safe(int)), "bare @safe.*list the exceptions"),
    (lambda: step(impure_safe(int)), "bare @safe"),
    (lambda: step(future_safe(coroutine)), "bare @safe"),
    (lambda: step(safe((Exception,))(int)), "bare @safe"),
    (lambda: step(give), "already returns a saga"),
    (lambda: step(generator), "use @saga"),
    (lambda: plain_step(generator), "use @saga"),
    (lambda: plain_step(async_generator), "use @saga"),
    (lambda: plain_step(Atomic().method), "use @saga"),
    (lambda: plain_step(partial(generator)), "use @saga"),
    (lambda: Retry(attempts=3), "give it `on`"),
    (lambda: Retry(when=OSError), "plain function from an exception to a bool"),
    (lambda: Retry(when=coroutine), "plain function from an exception to a bool"),
    (lambda: run(give(), deadline="1s"), "seconds or a timedelta"),
    (lambda: step("name"), "pass options by keyword"),
    (lambda: step(retry=3), "such as Retry"),
    (lambda: step(timeout="1s"), "seconds or a timedelta"),
    (lambda: saga(lambda: 1), "needs a generator function"),
    (lambda: saga(coroutine), "not `async def`"),
    (lambda: saga(async_generator), "not `async def`"),
    (lambda: with_compensation(give(), give()), "pass the step uncalled"),
    (lambda: with_compensation(give, give), "action must be a saga, got the function 'give': call it"),
    (lambda: with_compensation(coroutine(), give), "action must be a saga.*@step"),
    (lambda: with_compensation(Success(1), give), "action must be a saga.*@step"),
    (lambda: with_precompensation(give(), give), "undo must be a saga.*call it"),
    (lambda: with_precompensation(give, None), "action must be a saga.*call it"),
    (lambda: commit(give), "action must be a saga"),
    (lambda: give().bind(give()), "bind needs a function.*lambda"),
    (lambda: give().catch(asyncio.CancelledError, repr), "compensate_on_cancel=True"),
    (lambda: give().catch([OSError], repr), "an Exception class or a tuple"),
    (lambda: Retry(on=KeyboardInterrupt), "an Exception class"),
    (lambda: plain_step(fails=Err), "an Exception class"),
    (lambda: parallel(give(), give), "each branch of parallel must be a saga"),
    (lambda: parallel(()), r"spread a list with \*"),
    (lambda: from_result(1), "a Success or a Failure"),
    (lambda: unwind([]), r"journal\.pending"),
    (lambda: node(3), "must be a saga, or a function"),
    (lambda: Graph().add("n", give, give()), "expected a Node"),
    (lambda: run(give(), compensate_on=(KeyboardInterrupt,)), "compensate_on_cancel=True"),
    (lambda: run(give(), observers=[coroutine]), "not async"),
    (lambda: run(give(), observers=Journal()), r"observers=\[journal\]"),
    (lambda: run(give(), observers=[Journal]), r"Journal\(\)"),
    (lambda: run(give(), retries=3), "the options are"),
]


@pytest.mark.parametrize(("write", "message"), WHEN_RUN)
def test_g16_misuse_found_by_running(go, write, message):
    with pytest.raises(TypeError, match=message):
        go(write())


@pytest.mark.parametrize(("write", "message"), WHEN_WRITTEN)
def test_g16_misuse_found_at_once(write, message):
    with pytest.raises(TypeError, match=message):
        write()


def held_for_the_call(function):
    lock = Atomic()

    @wraps(function)
    def locked():
        with lock:
            return function()

    return locked


# From Python 3.15, the decorators that contextlib makes stay open while a generator runs.
before_3_15 = pytest.mark.skipif(sys.version_info >= (3, 15), reason="contextlib's decorators work on generators")


@pytest.mark.parametrize(
    "decorator",
    [
        held_for_the_call,
        pytest.param(Atomic(), marks=before_3_15),
        pytest.param(contextmanager(generator)(), marks=before_3_15),
    ],
    ids=["a function", "ContextDecorator", "contextmanager"],
)
def test_g16_a_context_manager_that_would_exit_before_the_body_is_refused(decorator):
    with pytest.raises(TypeError, match="exits before the body starts: use `with`"):
        saga(decorator(generator))


@pytest.mark.skipif(sys.version_info < (3, 15), reason="contextlib's decorators do not work on generators")
def test_g15_a_context_manager_that_stays_open_may_decorate_a_body(go, world):
    @contextmanager
    def lock():
        try:
            yield
        finally:
            world.log.append("unlock")

    @saga
    @lock()
    def body():
        yield from chain(world.undoable("a"), world.refuse())

    assert (go(body()), world.log) == (Failure("no"), ["a", "no", "unlock", "undo a"])


def test_g16_awaiting_a_saga():
    async def main():
        await give()

    with pytest.raises(TypeError, match=r"cannot be awaited: write `await run_async\(saga\)`"):
        asyncio.run(main())


def test_g16_a_wrong_answer_is_in_doubt_and_is_not_retried(go, world):
    journal = Journal()
    with pytest.raises(TypeError):
        go(world.do("a", False), retry=Retry(on=Exception, initial=0), observers=[journal])
    assert (world.log, journal.in_doubt) == (["a"], ["a"])


def test_g16_a_body_may_be_wrapped_by_what_passes_its_generator_on(go):
    assert go(saga(wraps(generator)(lambda: generator()))()) == Success(None)


def test_g16_a_graph_refuses_a_repeated_name_and_a_foreign_node():
    graph = Graph()
    first = graph.add("a", give)
    with pytest.raises(ValueError, match="already has a node named 'a'"):
        graph.add("a", give)
    with pytest.raises(ValueError, match="another graph"):
        Graph().add("b", give, first)
    with pytest.raises(ValueError, match="another graph"):
        Graph().add("b", give, after=[first])


BARE = {
    "step": lambda: give(),
    "pipeline": lambda: with_compensation(give(), give).map(str),
    "precompensation": lambda: with_precompensation(give(), give()),
    "branches": lambda: parallel(give(), give()),
    "list": lambda: [give()],
    "body": lambda: returning(1),
    "fail": lambda: fail("no"),
}


@pytest.mark.parametrize("build", BARE.values(), ids=BARE)
@pytest.mark.parametrize("where", ["before a step", "last", "in a helper"])
def test_g16_a_forgotten_yield_from_is_an_error_before_the_next_step(go, world, build, where):
    def forgetful():
        yield from world.undoable("a")
        build()
        if where == "before a step":
            yield from world.do("ship")

    def helped():
        yield from forgetful()

    with pytest.raises(TypeError, match=r"never run, at test_misuse.py:\d+: put `yield from` before it"):
        go(chain(saga(helped if where == "in a helper" else forgetful)(), world.do("ship")))
    assert world.log == ["a"]


def test_g16_no_handler_takes_a_forgotten_yield_from(go, world):
    @saga
    def forgetful():
        yield from succeed(1)
        give()

    @saga
    def tolerant():
        try:
            yield from forgetful().catch(Exception, repr).lash(succeed)
        except Exception:
            yield from world.do("fallback")

    with pytest.raises(TypeError, match="put `yield from`"):
        go(chain(tolerant(), world.do("ship")))
    assert world.log == []


def kept_and_not_reached():
    unused = give()  # noqa: F841
    yield from succeed(1)


def not_chosen():
    yield from {"a": succeed(1), "b": give()}["a"]


@pytest.mark.parametrize("body", [kept_and_not_reached, not_chosen])
def test_g16_a_saga_that_was_built_in_case_only_warns(go, body):
    with pytest.warns(RuntimeWarning, match="'give' was built and never run: did you forget `yield from`") as caught:
        assert go(saga(body)()) == Success(None)
    assert len(caught) == 1


def test_g16_a_saga_dropped_outside_a_body_warns_at_its_line():
    with pytest.warns(RuntimeWarning, match="'give' was built and never run") as caught:
        with_compensation(give(), give).map(str)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("answer", [Success(1), Failure(1), IOFailure(1)], ids=repr)
@pytest.mark.parametrize("kind", [Mock, AsyncMock])
def test_g16_a_plain_step_may_not_return_a_result(go, kind, answer):
    made = plain_step(kind(return_value=answer))
    with pytest.raises(TypeError, match="use @step"):
        go(made())
    with pytest.raises(RollbackError) as caught:
        go(with_compensation(give(), made).bind(fail))
    assert [type(failure.error) for failure in caught.value.failures] == [TypeError]


def test_g16_a_plain_step_may_return_a_generator_that_it_made(go):
    assert list(go(plain_step(lambda: (n for n in [1]))()).unwrap()) == [1]


@pytest.mark.parametrize("options", [{}, {"timeout": 3600}], ids=["direct", "managed"])
def test_g16_what_an_async_plain_step_returns_is_not_awaited(go, options):
    class Lazy:
        def __await__(self):
            raise AssertionError

    value = Lazy()
    assert go(plain_step(AsyncMock(return_value=value), **options)()).unwrap() is value


def raised(error):
    try:
        raise error
    except Exception:
        return error


def annotated(hint, answer):
    def function():
        return answer

    function.__annotations__["return"] = hint
    return step(function)()


@pytest.mark.parametrize(
    ("hint", "wrap"),
    [
        (Result[int, Exception], Failure),
        (ResultE[int], Failure),
        (Result[int, Err | Exception], Failure),
        ("Result[Unknown, Exception]", Failure),
        (IOResult[int, Exception], IOFailure),
    ],
    ids=["Result", "ResultE", "union", "text", "IOResult"],
)
def test_g16_safe_in_disguise_is_a_machinery_failure(go, world, hint, wrap):
    error, journal = raised(OSError()), Journal()
    with pytest.raises(OSError) as caught:
        go(chain(world.undoable("a"), annotated(hint, wrap(error))), observers=[journal])
    assert (caught.value, world.undos(), len(journal.in_doubt)) == (error, [], 1)


@pytest.mark.parametrize(
    ("hint", "error"),
    [(Result[int, Exception], OSError()), (Result[int, OSError], raised(OSError()))],
    ids=["never raised", "declared"],
)
def test_g16_any_other_exception_in_a_failure_is_a_refusal(go, world, hint, error):
    assert go(chain(world.undoable("a"), annotated(hint, Failure(error)))) == Failure(error)
    assert world.undos() == ["a"]


def test_g16_a_saga_that_was_handed_over_does_not_warn(go, recwarn):
    journal = Journal()
    whole = with_compensation(give(), give).bind(lambda _: parallel(give(False), give(), limit=1))
    with pytest.raises(TypeError):
        go(with_precompensation(whole, give()), observers=[journal], retry=AGAIN)
    assert len(list(journal.pending)) == 2
    del whole, journal
    gc.collect()
    assert [str(warning.message) for warning in recwarn] == []


def test_g16_yield_from_a_failure_names_its_fix():
    @saga
    def body():
        yield from Failure("no")

    with pytest.raises(TypeError, match=r"the body of 'body' must yield only sagas.*use fail\(\.\.\.\)"):
        run(body())
