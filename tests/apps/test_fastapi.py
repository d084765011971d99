"""examples/checkout_api.py under a real uvicorn."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial

import httpx
import pytest
from sqlalchemy import delete, func, select, update

from saga_result.testing import Scenario, check_saga_async
from tests.apps.conftest import Server, until

import checkout_api

UVICORN = "uvicorn checkout_api:app --host 127.0.0.1 --port {port} --timeout-graceful-shutdown "


class Shop(Server):
    def __init__(self, folder, gateway, grace=1, **env):
        self.gateway, self.path = gateway, folder / "checkout.db"
        url = f"sqlite+aiosqlite:///{self.path}"
        super().__init__(folder, f"{UVICORN}{grace}", PAYMENTS_URL=gateway.url, DATABASE_URL=url, **env)

    def buy(self, **changes):
        cart = {"item": "kettle", "quantity": 2, "card": "good"} | changes
        return httpx.post(f"{self.url}/checkout", json=cart, timeout=60, trust_env=False)

    def state(self):
        """The kettles left, the orders, and the cents charged."""
        with closing(sqlite3.connect(self.path)) as db:
            row = db.execute("SELECT quantity, (SELECT count(*) FROM orders) FROM stock").fetchone()
        return (*row, self.gateway.total())


@pytest.fixture(scope="module")
def running(tmp_path_factory, gateway_server):
    with Shop(tmp_path_factory.mktemp("fastapi"), gateway_server) as shop:
        yield shop


@pytest.fixture
def shop(running, gateway):
    with closing(sqlite3.connect(running.path)) as db:
        db.executescript("UPDATE stock SET quantity = 5; DELETE FROM orders")
    return running


def test_an_order_is_placed(shop):
    reply = shop.buy()
    assert (reply.status_code, reply.json(), shop.state()) == (201, {"charged": 6000}, (3, 1, 6000))


@pytest.mark.parametrize(
    ("change", "status", "charges", "voids"),
    [
        ({"item": "ladle"}, 404, 0, 0),
        ({"quantity": 6}, 409, 0, 0),
        ({"quantity": 0}, 422, 0, 0),
        ({"quantity": 10**30}, 422, 0, 0),
        ({"card": "declined"}, 402, 1, 0),
        ({"card": "flaky"}, 503, 3, 1),
    ],
)
def test_each_error_has_its_status_and_leaves_nothing(shop, gateway, change, status, charges, voids):
    assert (shop.buy(**change).status_code, shop.state()) == (status, (5, 0, 0))
    assert (gateway.arrived["/charges"], gateway.arrived["/voids"]) == (charges, voids)


def test_a_lost_reply_is_retried_and_charges_once(shop, gateway):
    gateway.faults["/charges"] = ["lose", "lose"]
    assert (shop.buy().status_code, shop.state(), gateway.served["/charges"]) == (201, (3, 1, 6000), 3)


def test_the_stock_stays_held_while_the_charge_cannot_be_voided(shop, gateway):
    gateway.faults["/voids"] = ["down"] * 3
    assert (shop.buy(card="flaky").status_code, shop.state()) == (500, (3, 0, 6000))
    until(lambda: "RollbackError" in shop.log.read_text())


def test_rival_orders_do_not_oversell(shop):
    with ThreadPoolExecutor(8) as pool:
        statuses = sorted(pool.map(lambda _: shop.buy(quantity=1).status_code, range(8)))
    assert (statuses, shop.state()) == ([201] * 5 + [409] * 3, (0, 5, 15000))


@contextmanager
def terminated_during_a_charge(shop):
    with shop, ThreadPoolExecutor(1) as pool:
        buying = pool.submit(shop.buy)
        until(lambda: shop.gateway.arrived["/charges"])
        shop.process.terminate()
        yield buying
        shop.process.wait(60)
        with suppress(httpx.TransportError):
            buying.result()


def test_sigterm_lets_a_quick_order_finish(tmp_path, gateway):
    gateway.faults["/charges"] = ["hold"]
    shop = Shop(tmp_path, gateway, grace=60)
    with terminated_during_a_charge(shop) as buying:
        until(lambda: "Shutting down" in shop.log.read_text())
        gateway.go_on.set()
    assert (buying.result().status_code, shop.state()) == (201, (3, 1, 6000))


@pytest.mark.parametrize("charge", ["hold", "delay"], ids=["the charge has landed", "the charge lands after the exit"])
def test_sigterm_rolls_a_slow_order_back_before_the_process_ends(tmp_path, gateway, charge):
    gateway.faults["/charges"] = [charge]
    shop = Shop(tmp_path, gateway)
    with terminated_during_a_charge(shop):
        assert shop.state()[0] == 3
    gateway.go_on.set()
    until(lambda: gateway.served["/charges"])
    assert shop.state() == (5, 0, 0), shop.log.read_text()


def test_sigterm_logs_what_stands_when_the_rollback_outlasts_the_drain(tmp_path, gateway):
    gateway.faults.update({"/charges": ["hold"], "/voids": ["delay"]})
    shop = Shop(tmp_path, gateway, DRAIN_SECONDS="0.3")
    with terminated_during_a_charge(shop):
        until(lambda: gateway.arrived["/voids"])
    assert shop.state() == (3, 0, 6000)
    during_the_drain = shop.log.read_text().partition("Waiting for application shutdown")[2]
    during_the_drain = during_the_drain.partition("Application shutdown complete")[0]
    assert any("reserve" in line and "Payments.charge" in line for line in during_the_drain.splitlines())


@pytest.mark.timeout(900)  # Some 700 trials, each on a database.
def test_it_passes_the_checker_alongside_itself(gateway):
    async def snapshot():
        async with checkout_api.sessions() as session:
            left = await session.scalar(select(checkout_api.Stock.quantity))
            orders = await session.scalar(select(func.count()).select_from(checkout_api.Order))
        return {"left": left, "orders": orders, "charged": gateway.total()}

    async def setup():
        gateway.reset()
        async with checkout_api.sessions.begin() as session:
            await session.execute(update(checkout_api.Stock).values(quantity=5))
            await session.execute(delete(checkout_api.Order))
        cart = checkout_api.Cart(item="kettle", quantity=3, card="good")
        buy = partial(checkout_api.checkout, cart, checkout_api.Payments(client))
        return Scenario(buy, alongside=[buy], snapshot=snapshot)

    async def check():
        async with checkout_api.open_database("sqlite+aiosqlite://"), client:
            return await check_saga_async(setup)

    client = httpx.AsyncClient(base_url="http://payments", transport=httpx.ASGITransport(gateway))
    report = asyncio.run(check())
    assert set(report.undos) == {"release", "Payments.void", "withdraw"}
    assert not any("sample" in note for note in report.notes)
