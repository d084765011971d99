"""What only Django has: migrations, `on_commit`, test cases, and a connection for each thread."""

import pytest
from django.core.management import call_command
from django.db import connections, transaction
from django.utils.connection import ConnectionDoesNotExist
from returns.result import Success

from saga_result import Journal, SagaScope, parallel, run, with_precompensation
from saga_result.django import Database
from tests.database.shops import Hold

ON = ["django"]


def test_the_migration_matches_the_model(shop, capsys):
    call_command("makemigrations", "saga_result", check=True, dry_run=True)
    assert "No changes detected" in capsys.readouterr().out


def test_on_commit_runs_once_and_only_for_a_success(shop, one_run_id):
    seen = []
    shop.hooks["reserve"] = lambda sql: transaction.on_commit(lambda: seen.append(shop.stock), shop.alias)
    for _ in range(2):
        run(shop.reserve(3).bind(lambda _: shop.reserve(12)))
    assert seen == [7]


def test_the_transaction_of_a_test_case_is_no_obstacle(shop):
    block = transaction.atomic(shop.alias)
    block._from_testcase = True  # As `TestCase` marks its own.
    with block:
        assert run(shop.held(3).bind(lambda _: shop.held(12))).failure().short_by == 5
        assert run(shop.reserve(1)) == Success(Hold(9))
        transaction.set_rollback(True, shop.alias)
    assert (shop.stock, shop.states) == (10, [])


def test_a_caller_that_has_turned_autocommit_off_is_refused(shop):
    transaction.set_autocommit(False, shop.alias)
    try:
        with pytest.raises(RuntimeError, match="its caller is in a transaction"):
            run(shop.reserve(3))
    finally:
        transaction.set_autocommit(True, shop.alias)
    assert shop.calls == []


def test_a_worker_thread_closes_its_connection_and_the_caller_keeps_its_own(shop):
    used = []
    shop.hooks["reserve"] = lambda sql: used.append(connections[shop.alias])
    run(parallel(shop.reserve(1), shop.reserve(1)).bind(lambda _: shop.reserve(1)))
    assert [each.connection is None for each in used] == [True, True, False]


def test_two_databases_on_one_alias_share_their_fences(shop):
    class Warehouse:
        @Database(shop.alias).step
        def reserve(self) -> None:
            raise TimeoutError

    saga = with_precompensation(Warehouse().reserve(), shop.release(3)).catch(TimeoutError, lambda _: "no reply")
    assert (run(saga).failure(), shop.stock, shop.states) == ("no reply", 10, ["barred", "done"])


def test_a_scope_around_atomic_undoes_only_the_step_that_ran(shop):
    with pytest.raises(RuntimeError, match="was not run"), SagaScope(compensate_on=RuntimeError) as scope:
        scope.run(shop.held(1))
        with transaction.atomic(shop.alias):
            scope.run(shop.held(2))
    assert (shop.stock, shop.calls) == (10, ["reserve", "release"])


def test_a_step_on_an_unknown_alias_is_not_in_doubt(shop):
    journal = Journal()
    with pytest.raises(ConnectionDoesNotExist, match="misspelt"):
        run(Database("misspelt").step(lambda: None)(), observers=[journal])
    assert journal.in_doubt == []
