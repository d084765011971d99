"""examples/django_shop under Django's own server."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import pytest

from tests.apps.conftest import ENV, Server


@pytest.fixture(scope="module")
def site(tmp_path_factory, gateway_server):
    folder = tmp_path_factory.mktemp("django")
    env = {"DJANGO_SETTINGS_MODULE": "django_shop.settings", "PAYMENTS_URL": gateway_server.url}
    env["SHOP_DB"] = str(folder / "shop.db")
    for command in (["migrate", "--run-syncdb"], ["loaddata", "demo"]):
        subprocess.run([sys.executable, "-m", "django", *command], env=ENV | env, check=True)
    with Server(folder, "django runserver 127.0.0.1:{port} --noreload", **env) as server:
        yield server, env


@pytest.fixture
def buy(site, gateway):
    """Gives the status, the kettles left, the orders, and the cents charged."""
    server, env = site

    def buy(**changes):
        cart = {"customer": 1, "item": "kettle", "quantity": 2, "card": "good"} | changes
        reply = httpx.post(f"{server.url}/checkout", data=cart, timeout=60, trust_env=False)
        row = db.execute("SELECT quantity, (SELECT count(*) FROM django_shop_order) FROM django_shop_stock").fetchone()
        return (reply.status_code, *row, gateway.total())

    with closing(sqlite3.connect(env["SHOP_DB"])) as db:
        db.executescript(
            "UPDATE django_shop_stock SET quantity = 5; DELETE FROM django_shop_line; DELETE FROM django_shop_order"
        )
        yield buy


def test_an_order_is_placed_once_though_a_reply_is_lost(buy, gateway):
    gateway.faults["/charges"] = ["lose"]
    assert buy() == (201, 3, 1, 6000)
    assert gateway.served["/charges"] == 2


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"item": "ladle"}, 409),
        ({"quantity": 6}, 409),
        ({"quantity": "two"}, 400),
        ({"card": "declined"}, 402),
        ({"card": "flaky"}, 503),
    ],
)
def test_each_error_has_its_status_and_leaves_nothing(buy, change, status):
    assert buy(**change) == (status, 5, 0, 0)


def test_a_failed_commit_undoes_the_charge_and_the_reservation(buy, gateway):
    assert buy(customer=2) == (404, 5, 0, 0)
    assert gateway.served == {"/charges": 1, "/voids": 1}


def test_it_passes_the_checker(site):
    command = [sys.executable, "-m", "tests.apps.django_check"]
    ran = subprocess.run(command, env=ENV | site[1], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "steps: reserve, charge\n" in ran.stdout
    assert "void" in ran.stdout and "release" in ran.stdout
