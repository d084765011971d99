"""Misuse is loud and names its fix."""

import asyncio
import gc
from contextlib import contextmanager
from functools import wraps

import pytest
from returns.future import future_safe
from returns.io import impure_safe
from returns.result import Failure, Success, safe

from saga_result import (
    Graph,
    Journal,
    Retry,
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
from tests.core.world import AGAIN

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


def node(make):
    graph = Graph()
    return graph.build(graph.add("n", make))


WHEN_RUN = [
    (lambda: give(False), "the step 'give' returned False: .*@plain_step"),
    (lambda: give(Err()), "the step 'give' returned a value of type Err: .*@plain_step"),
    (lambda: give(give()), "returned the saga 'give': .*@saga body"),
    (lambda: plain_step(give.__wrapped__)(give()), "returned the saga 'give': .*@saga body"),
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


def test_g16_a_forgotten_yield_from_warns_at_its_line(go):
    @saga
    def body():
        with_compensation(give(), give).map(str)
        yield from succeed(1)

    with pytest.warns(RuntimeWarning, match="'give' was built and never run: did you forget `yield from`") as caught:
        go(body())
    assert [warning.filename for warning in caught] == [__file__]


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
