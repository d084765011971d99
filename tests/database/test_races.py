"""Deliveries at the same moment, and processes that are killed."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest
from django import conf
from django.db import connections
from returns.result import Failure, Success

from saga_result import run
from tests.database.shops import Hold, OutOfStock

pytestmark = pytest.mark.usefixtures("one_run_id")


def on_threads(*works):
    def closing(work):
        try:
            return work()
        except RuntimeError as error:
            return error
        finally:
            if conf.settings.configured:
                connections.close_all()

    with ThreadPoolExecutor(len(works)) as pool:
        return list(pool.map(closing, works))


@pytest.mark.parametrize(("units", "answer", "stock"), [(3, Success(Hold(7)), 7), (12, Failure(OutOfStock(2)), 10)])
def test_twenty_deliveries_at_once_give_one_answer_and_one_effect(shop, units, answer, stock):
    together = threading.Barrier(20)

    def deliver():
        together.wait()
        return run(shop.reserve(units))

    assert on_threads(*[deliver] * 20) == [answer] * 20
    assert (shop.stock, len(shop.states)) == (stock, 1)
    assert len(shop.calls) == 1 or stock == 10


def test_a_refusal_gives_way_to_a_success_that_got_in_before_it_was_stored(shop):
    claims = []

    def see(statement):
        claims.append(statement.startswith("INSERT"))
        if claims == [True, False, True]:
            shop.restock(50)
            assert on_threads(lambda: run(shop.reserve(12))) == [Success(Hold(38))]

    with shop.watching(see):
        assert (run(shop.reserve(12)), shop.stock) == (Success(Hold(38)), 38)


def overlapping(shop, first, second):
    """The second sends its claim while the first holds its own, and has yet to commit."""
    holding, claiming = threading.Event(), threading.Event()
    roles = threading.local()

    def see(statement):
        if getattr(roles, "work", None) is second:
            claiming.set()
        elif statement.startswith("UPDATE saga_result_keys"):
            holding.set()
            assert claiming.wait(30)

    def play(work):
        roles.work = work
        assert work is first or holding.wait(30)
        with shop.watching(see) if shop.kind == "django" else nullcontext():  # Its wrappers are for one thread.
            return work()

    with shop.watching(see):
        return on_threads(lambda: play(first), lambda: play(second))


def test_an_undo_waits_for_its_step_and_undoes_it(shop):
    answers = overlapping(shop, lambda: run(shop.reserve(3)), lambda: shop.release_alone(3))
    assert answers == [Success(Hold(7)), Failure("no reply")]
    assert (shop.stock, shop.calls) == (10, ["reserve", "release"])


def test_a_step_waits_for_its_undo_and_is_barred(shop):
    _, late = overlapping(shop, lambda: shop.release_alone(3), lambda: run(shop.reserve(3)))
    assert "came after its undo 'release'" in str(late)
    assert (shop.stock, shop.calls, shop.states) == (10, [], ["barred", "done"])


def test_a_kill_at_each_point_loses_and_doubles_nothing(shop):
    command = [sys.executable, "-m", "tests.database.killed", shop.kind, shop.url]
    found = json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
    # For each point: the stock and the keys after the kill, and then the answer and the stock after a redelivery.
    held, short, released = repr(Success(Hold(7))), repr(Failure(OutOfStock(2))), repr(Failure("no reply"))
    assert found == {
        "success": [[10, [], held, 7]] * 4 + [[7, ["done"], held, 7]],
        "refusal": [[10, [], short, 10]] * 4 + [[10, ["refused"], short, 10]],
        "undo": [[7, ["done"], released, 10]] * 4 + [[10, ["done", "done"], released, 10]],
    }
