import os
import subprocess
import sys
from pathlib import Path

import pytest

from saga_result.testing import Scenario, check_saga
from tests.conftest import HAS_RESONATE

import add_link
import book_trip
import fulfil_order
import onboard_user
import transfer_money

ROOT = Path(__file__).parents[1]
UNTOUCHED = "{'stock': {'kettle': 10, 'teapot': 3}, 'balances': {'acme': 200, 'globex': 20}}"


def example(name, *arguments, status=0):
    command = [sys.executable, str(ROOT / "examples" / f"{name}.py"), *arguments]
    ran = subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert ran.returncode == status, ran.stderr
    return ran


def test_fulfil_order_shows_four_endings():
    def state(kettles, balance):
        return "after:  " + UNTOUCHED.replace("200", str(balance)).replace("10", str(kettles))

    lines = example("fulfil_order").stdout.splitlines()
    assert [line for line in lines if line.startswith("after")] == [
        state(9, 170),
        state(9, 170),
        state(8, 140),
        state(9, 170),
        state(8, 140),
    ]
    assert "  pending: Shop.refund, Shop.release" in lines
    assert "  rollback failed: RollbackError" in lines


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--item", "x'; DROP TABLE stock; --"], "there is no item called"),
        (["--quantity", "9" * 30], "only 10 left"),
        (["--customer", "nobody"], "there is no customer called 'nobody'"),
        (["--customer", "globex"], "the balance is 10 short"),
    ],
)
def test_fulfil_order_refuses_a_bad_order_and_changes_nothing(arguments, message):
    ran = example("fulfil_order", *arguments, status=1)
    assert message in ran.stderr
    assert f"after:  {UNTOUCHED}" in ran.stdout


@pytest.mark.parametrize("quantity", ["0", "-1", "two"])
def test_fulfil_order_refuses_a_bad_quantity(quantity):
    assert "quantity" in example("fulfil_order", "--quantity", quantity, status=2).stderr


def test_book_trip_cancels_a_booking_whose_reply_was_lost():
    assert example("book_trip").stdout.endswith("<Failure: NoReply(what='flight to Lisbon')>\nbooked: []\n\n")


def test_onboard_user_retries_rolls_back_and_commits():
    lines = example("onboard_user").stdout.splitlines()
    assert [line for line in lines if line.startswith(("<", "users"))] == [
        *["<Success: True>", "users: 1, subscriptions: 1"],
        *["<Failure: Unavailable()>", "users: 0, subscriptions: 0"],
        *["<Success: False>", "users: 1, subscriptions: 1"],
    ]


def test_add_link_traces_and_draws():
    output = example("add_link").stdout
    assert output.count("saved: {'https://example.com/'}\nflowchart") == 2
    assert "span: undo Links.delete" in output
    assert '"notify<br/>skipped"' in output


@pytest.mark.parametrize("engine", ["local", "dbos", "temporal", *["resonate"] * HAS_RESONATE])
def test_one_transfer_saga_runs_on_every_runner(engine):
    lines = [line.strip() for line in example("transfer_money", "--on", engine).stdout.splitlines()]
    assert [line for line in lines if line.startswith("<")] == [
        "<Success: Entry(account='savings', cents=2500)>",
        "<Failure: InsufficientFunds(account='savings')>",
        "<Failure: AccountClosed(account='closed')>",
    ]
    assert lines.count("balances: {'checking': 7500, 'savings': 2500}") == 3


def test_the_refund_finishes_after_a_crash():
    lines = example("crash_and_recover").stdout.splitlines()
    assert "after kill -9:  {'checking': 9000}" in lines
    assert lines[-1] == "after recovery: {'checking': 10000}"


def order_scenario(folder):
    shop = fulfil_order.Shop(fulfil_order.open_database(":memory:"))
    yield lambda: shop.fulfil(fulfil_order.Order("kettle", 6, "acme")), {"snapshot": shop.state}
    shop.db.close()


def trip_scenario(folder):
    agency = book_trip.Agency()
    yield lambda: agency.book_trip("Lisbon"), {"snapshot": lambda: agency.bookings}


def onboarding_scenario(folder):
    services = onboard_user.Services()
    options = {"snapshot": lambda: (services.users, services.subscriptions), "retry": onboard_user.PASSING_FAULTS}
    yield lambda: services.onboard("new@example.com"), options


def link_scenario(folder):
    links = add_link.Links({"url": "title"})
    yield lambda: links.add("url"), {"snapshot": lambda: (links.saved, links.notices)}


def transfer_scenario(folder):
    bank = transfer_money.Bank(folder / f"{os.urandom(8).hex()}.db").open({"checking": 100, "savings": 0})
    yield lambda: bank.transfer(transfer_money.Transfer("checking", "savings", 70)), {"snapshot": bank.balances}


@pytest.mark.parametrize(
    "scenario",
    [order_scenario, trip_scenario, onboarding_scenario, link_scenario, transfer_scenario],
)
def test_every_example_passes_the_checker_alongside_itself_and_as_on_an_engine(scenario, tmp_path):
    def setup():
        for make, options in scenario(tmp_path):
            yield Scenario(make(), alongside=[make()], **options)

    report = check_saga(setup, durable=True)
    assert report.undos
    assert not any("sample" in note for note in report.notes)
