"""What one step commits, stores and reports."""

import asyncio
from datetime import timedelta

import pytest
from returns.result import Failure, Success

from saga_result import (
    Journal,
    Retry,
    RollbackError,
    UndoStack,
    fail,
    parallel,
    plain_step,
    run,
    run_async,
    step_info,
    unwind,
    with_compensation,
    with_precompensation,
)
from saga_result._database import table
from saga_result.testing import Scenario, check_saga, inject
from tests.database.shops import Hold, OutOfStock

AGAIN = Retry(on=ConnectionError, initial=0.001)


def lose_connection(sql):
    raise ConnectionError


def then_declined(saga):
    return saga.bind(lambda _: fail("declined"))


def test_a_repeat_of_a_success_gets_its_answer_and_runs_nothing(shop, one_run_id):
    assert [run(shop.reserve(3)), run(shop.reserve(units=3))] == [Success(Hold(7))] * 2
    assert (shop.stock, shop.calls, shop.states) == (7, ["reserve"], ["done"])


def test_a_refusal_discards_the_writes_and_stays_the_answer(shop, one_run_id):
    assert (run(shop.reserve(12)), shop.stock) == (Failure(OutOfStock(2)), 10)
    shop.restock(50)
    assert (run(shop.reserve(12)), shop.stock, shop.calls) == (Failure(OutOfStock(2)), 50, ["reserve"])


def test_a_step_may_refuse_after_a_statement_has_failed(shop):
    def refuse(sql):
        with pytest.raises(Exception, match="nowhere"):
            sql("SELECT * FROM nowhere")
        return Failure(OutOfStock(0))

    shop.hooks["reserve"] = refuse
    assert (run(shop.reserve(3)), shop.stock, shop.states) == (Failure(OutOfStock(0)), 10, ["refused"])


@pytest.mark.parametrize(
    ("hook", "error", "message"),
    [
        (lose_connection, ConnectionError, None),
        (lambda sql: Success(object()), TypeError, "not stored.*rolled back"),
        (lambda sql: "held", TypeError, "a @step returns a Result"),
    ],
)
def test_an_attempt_with_no_answer_leaves_nothing(shop, hook, error, message):
    shop.hooks["reserve"] = hook
    with pytest.raises(error, match=message):
        run(shop.reserve(3))
    assert (shop.stock, shop.states) == (10, [])


def test_a_refusal_on_a_later_attempt_leaves_no_doubt(shop):
    shop.hooks["reserve"] = lambda sql: lose_connection(sql) if step_info().attempt == 1 else None
    assert run(shop.held(12), retry=AGAIN, observers=[journal := Journal()]) == Failure(OutOfStock(2))
    assert (shop.calls, shop.stock, list(journal.in_doubt)) == (["reserve", "reserve"], 10, [])


def test_a_fence_undoes_a_step_that_landed(shop):
    assert run(then_declined(shop.held(3))) == Failure("declined")
    assert (shop.stock, shop.calls) == (10, ["reserve", "release"])


def test_a_fence_skips_a_step_that_never_landed_and_settles_the_doubt(shop):
    shop.hooks["reserve"] = lose_connection
    action = shop.reserve(3).map(str).catch(ConnectionError, lambda _: "no reply")
    saga = with_precompensation(action, shop.release(3).alt(str))
    assert run(saga, observers=[journal := Journal()]) == Failure("no reply")
    assert (shop.stock, shop.calls, shop.states, list(journal.in_doubt)) == (10, ["reserve"], ["barred", "done"], [])


def test_the_undo_of_any_other_step_always_runs(shop):
    assert run(then_declined(with_precompensation(plain_step(int)(), shop.release(3)))) == Failure("declined")
    assert shop.stock == 13


def test_an_undo_that_raised_and_then_refused_can_be_run_again(shop):
    shop.hooks["release"] = lose_connection
    with pytest.raises(RollbackError) as raised:
        run(then_declined(with_compensation(shop.reserve(3), lambda _: shop.release(3))))
    shop.hooks["release"] = lambda sql: Failure("closed")
    with pytest.raises(RollbackError) as refused:
        run(unwind(raised.value.pending))
    shop.hooks.clear()
    assert (run(unwind(refused.value.pending)), shop.stock) == (Success(None), 10)


@pytest.mark.parametrize("landed", [True, False])
def test_a_fence_is_still_one_after_it_has_travelled(shop, landed):
    shop.hooks = {} if landed else {"reserve": lose_connection}
    saga = then_declined(shop.held(3)).catch(ConnectionError, str)
    with pytest.raises(RollbackError) as stuck:
        run(inject(saga, {shop.release: TimeoutError()}))
    for _ in range(2):
        assert run(unwind(UndoStack.loads(stuck.value.pending.dumps(), steps=[shop.release]))) == Success(None)
    assert (shop.stock, shop.calls.count("release")) == (10, landed)


def test_a_success_is_undone_even_after_its_key_is_pruned(shop):
    shop.hooks["release"] = lose_connection
    with pytest.raises(RollbackError) as stuck:
        run(then_declined(shop.held(3)))
    shop.hooks.clear()
    assert shop.prune(0) == 1
    assert (run(unwind(stuck.value.pending)), shop.stock) == (Success(None), 10)


def test_prune_deletes_only_old_keys(shop, monkeypatch):
    monkeypatch.setattr(table, "_PRUNED_AT_ONCE", 2)
    run(parallel(*(shop.reserve(1) for _ in range(3)), limit=1))
    shop.query("UPDATE saga_result_keys SET created_ms = created_ms - 7200000")
    run(shop.reserve(12))
    assert (shop.prune(timedelta(hours=3)), shop.prune(timedelta(hours=1)), shop.states) == (0, 3, ["refused"])
    with pytest.raises(ValueError, match="older_than"):
        shop.prune(-1)


@pytest.mark.parametrize("runner", [run, lambda saga: asyncio.run(run_async(saga))], ids=["run", "run_async"])
def test_branches_take_effect_and_are_undone(shop, runner):
    assert len(runner(parallel(shop.held(1), shop.held(2), shop.held(3))).unwrap()) == 3
    assert shop.stock == 4
    assert isinstance(runner(parallel(shop.held(2), shop.held(2), shop.held(2))).failure(), OutOfStock)
    assert shop.stock == 4


@pytest.mark.parametrize("wrap", [lambda saga: saga, parallel], ids=["alone", "in a branch"])
def test_a_step_is_refused_inside_its_callers_transaction(shop, wrap):
    with pytest.raises(RuntimeError, match="was not run, because its caller"):
        shop.run_after("UPDATE stock SET units = 10 RETURNING 1", wrap(shop.held(3)), observers=[journal := Journal()])
    assert (shop.calls, shop.states, list(journal.in_doubt)) == ([], [], [])
    assert run(shop.held(3)) == Success(Hold(7))


def test_a_step_is_refused_inside_another(shop):
    shop.hooks["reserve"] = lambda sql: run(shop.release(1))
    with pytest.raises(RuntimeError, match="'release' was not run"):
        run(shop.reserve(3))
    assert shop.stock == 10


@pytest.mark.parametrize(
    ("saga", "bare"),
    [
        (lambda shop: run(shop.reserve(3)), 1),
        (lambda shop: run(shop.reserve(12)), 1),
        (lambda shop: shop.release_alone(3), 0),
    ],
    ids=["success", "refusal", "skipped fence"],
)
def test_a_step_costs_two_statements(shop, saga, bare):
    with shop.watching((statements := []).append):
        saga(shop)
    assert len(statements) == bare + 2


def test_a_fence_costs_two_statements_and_a_repeat_one(shop, one_run_id):
    run(shop.reserve(3))
    with shop.watching((statements := []).append):
        shop.release_alone(3)
        assert (len(statements), shop.stock) == (1 + 2, 10)
        run(shop.reserve(3))
    assert len(statements) == 1 + 2 + 1


def test_a_naive_step_passes_every_fault_of_the_checker(shop):
    def setup():
        shop.restock()
        saga = shop.held(3).bind(lambda _: shop.held(2)).catch(ConnectionError, str)
        return Scenario(saga, snapshot=lambda: shop.stock, compensate_on_cancel=True)

    report = check_saga(setup)
    assert report.undos == ("release",)
    assert shop.calls.count("reserve") > 20  # No trial was answered from the keys of another.


def test_an_undo_does_not_fail_over_a_value_that_cannot_be_stored(shop):
    shop.hooks["release"] = lambda sql: Success(object())
    assert run(shop.held(3).bind(lambda _: fail("declined"))) == Failure("declined")
    assert (shop.stock, shop.states) == (10, ["done", "done"])


def test_a_missing_key_table_is_named_with_the_fix(shop):
    shop.query("ALTER TABLE saga_result_keys RENAME TO elsewhere")
    try:
        with pytest.raises(Exception, match="Create the key table first"):
            run(shop.reserve(1))
    finally:
        shop.query("ALTER TABLE elsewhere RENAME TO saga_result_keys")
    assert shop.calls == []
