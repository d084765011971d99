"""The two checkouts of docs/migrating.md: their lengths, and that they are as safe as each other."""

import asyncio
import re
import sqlite3
import sys
from contextlib import closing, suppress
from types import ModuleType

import httpx
import pytest
from returns.pipeline import is_successful
from sqlalchemy.dialects.sqlite.aiosqlite import SQLiteDialect_aiosqlite
from sqlalchemy.ext.asyncio import create_async_engine

from saga_result.testing import Scenario, check_saga
from tests.apps.conftest import ROOT, until

PAGE = (ROOT / "docs" / "migrating.md").read_text()
UNTOUCHED, SOLD = (1, 0, 0), (0, 1, 3000)


def lengths(heading):
    block = re.search(rf"(?ms)^### {heading}\n\n```python\n(.*?)^```", PAGE)[1]
    lines = [line for line in block.splitlines() if not re.match(r"\s*(#|$)|import |from ", line)]
    steps = next(number for number, line in enumerate(lines) if "checkout(" in line)
    return steps, len(lines) - steps, len(lines)


def test_the_page_counts_truly_and_the_saga_is_no_longer():
    rows = list(zip(lengths("With `AsyncExitStack`"), lengths("With `SagaScope` and `Database`"), strict=True))
    assert [(int(twin), int(saga)) for twin, saga in re.findall(r"\| (\d+) \| (\d+) \|", PAGE)] == rows
    assert all(saga <= twin for twin, saga in rows)


class Shop:
    def __init__(self, page, name, path, gateway):
        self.page, self.checkout, self.path, self.gateway = page, getattr(page, name), path, gateway

    def buy(self, item="kettle", card="good", cancel_when=None):
        """Give whether it was sold, and the state."""
        return asyncio.run(self._buy(self.page.Cart(item, card, 3000), cancel_when)), self.state()

    async def _buy(self, cart, cancel_when):
        engine = create_async_engine(f"sqlite+aiosqlite:///{self.path}")
        self.page.sessions.configure(bind=engine)
        async with httpx.AsyncClient(base_url=self.gateway.url, trust_env=False) as self.page.payments:
            buying = asyncio.create_task(self.checkout(cart))
            if cancel_when:
                await asyncio.to_thread(until, cancel_when)
                buying.cancel()
            await asyncio.wait([buying])
        await engine.dispose()
        with suppress(Exception, asyncio.CancelledError):
            return buying.result() is None or is_successful(buying.result())
        return False

    def restock(self):
        with closing(sqlite3.connect(self.path)) as db:
            db.executescript('UPDATE stock SET "left" = 1; DELETE FROM orders')

    def state(self):
        """The kettles left, the orders, and the cents charged."""
        with closing(sqlite3.connect(self.path)) as db:
            row = db.execute('SELECT "left", (SELECT count(*) FROM orders) FROM stock').fetchone()
        return (*row, self.gateway.total())


@pytest.fixture(params=["old_checkout", "checkout"])
def shop(request, tmp_path, monkeypatch, gateway):
    page = ModuleType("migrating")
    monkeypatch.setitem(sys.modules, "migrating", page)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", PAGE)), vars(page))
    shop = Shop(page, request.param, tmp_path / "shop.db", gateway)
    shop.restock()
    return shop


@pytest.fixture
def lost_commits(shop, monkeypatch):
    """The commits, counted from 1, that land and then raise."""
    lost, made, commit = set(), [], SQLiteDialect_aiosqlite.do_commit

    def do_commit(dialect, connection):
        commit(dialect, connection)
        made.append(connection)
        if len(made) in lost:
            raise sqlite3.OperationalError("the reply was lost")

    monkeypatch.setattr(SQLiteDialect_aiosqlite, "do_commit", do_commit)
    yield lost
    assert len(made) >= max(lost)


@pytest.mark.parametrize("change", [{"item": "ladle"}, {"card": "declined"}, {"card": "flaky"}], ids=str)
def test_a_failure_leaves_nothing(shop, change):
    assert shop.buy(**change) == (False, UNTOUCHED)


def test_a_charge_whose_reply_is_lost_is_made_once(shop, gateway):
    gateway.faults["/charges"] = ["lose", "lose"]
    assert shop.buy() == (True, SOLD)


@pytest.mark.parametrize(
    ("lost", "card", "ending"),
    [
        ({1}, "good", (True, SOLD)),
        ({2}, "good", (True, SOLD)),
        ({2}, "declined", (False, UNTOUCHED)),
    ],
    ids=["reserve", "place", "release"],
)
def test_a_commit_whose_reply_is_lost_counts_once(shop, lost_commits, lost, card, ending):
    lost_commits.update(lost)
    assert shop.buy(card=card) == ending


def test_an_order_that_cannot_be_written_undoes_the_charge(shop, gateway):
    with closing(sqlite3.connect(shop.path)) as db:
        db.execute("CREATE TRIGGER full BEFORE INSERT ON orders BEGIN SELECT raise(ABORT, 'no room'); END")
    assert shop.buy() == (False, UNTOUCHED)
    assert gateway.served == {"/charges": 1, "/voids": 1}


@pytest.mark.parametrize("charge", ["hold", "delay"], ids=["landed", "late"])
def test_a_cancellation_during_the_charge_leaves_nothing(shop, gateway, charge):
    gateway.faults["/charges"] = [charge]
    assert shop.buy(cancel_when=lambda: gateway.arrived["/charges"]) == (False, UNTOUCHED)
    gateway.go_on.set()
    until(lambda: gateway.served["/charges"])
    assert shop.state() == UNTOUCHED


def test_a_void_that_fails_holds_back_the_release(shop, gateway, caplog):
    gateway.faults["/voids"] = ["down"] * 3
    assert shop.buy(card="flaky") == (False, (0, 0, 3000))
    assert re.search("not undone: .*reserve", caplog.text)


@pytest.mark.parametrize("shop", ["checkout"], indirect=True)
def test_the_saga_passes_the_checker(shop, gateway):
    async def setup():
        gateway.reset()
        shop.restock()
        yield Scenario(lambda: shop.checkout(shop.page.Cart("kettle", "good", 3000)), snapshot=shop.state)
        await shop.page.sessions.kw["bind"].dispose()

    shop.page.payments = httpx.AsyncClient(base_url="http://payments", transport=httpx.ASGITransport(gateway))
    assert set(check_saga(setup).undos) == {"release", "void", "withdraw"}
