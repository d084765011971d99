"""What a snapshot may hold: ORM objects, what is lazy, and what is to be ignored."""

import sqlite3
import subprocess
import sys
import threading
import uuid
from contextlib import closing
from datetime import datetime
from itertools import count, repeat
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from saga_result import fail, plain_step, step, step_info, succeed, with_compensation
from saga_result.testing import Scenario, check_saga

from .corpus import classic
from .test_check import failure, scenario
from .worlds import Shop, ShopWithInvoices, once


def sale(set_stock, undone):
    """Takes one from a stock of 5, and is then refused."""
    put = plain_step(set_stock, name="put")
    return (with_compensation(put(4), lambda _: put(5)) if undone else put(4)).bind(lambda _: fail("declined"))


class Base(DeclarativeBase): ...


class Item(Base):
    __tablename__ = "items"
    id: Mapped[int] = mapped_column(primary_key=True)
    stock: Mapped[int]


@pytest.mark.parametrize(
    "read",
    [
        lambda session: session.get(Item, 1),
        lambda session: session.scalars(select(Item)),
        lambda session: {"items": session.query(Item), "session": session},
        lambda session: session.execute(select(Item.id, Item.stock)),
        lambda session: set(session.scalars(select(Item))),
    ],
)
def test_sqlalchemy_objects_and_queries_are_read(read):
    def setup(undone):
        engine = create_engine("sqlite://")
        Base.metadata.create_all(engine)
        with Session(engine) as session:
            session.add(item := Item(id=1, stock=5))
            session.commit()

            def set_stock(stock):
                item.stock = stock
                session.commit()

            yield Scenario(sale(set_stock, undone), snapshot=lambda: read(session))
        engine.dispose()

    assert "nothing undoes it" in str(failure(lambda: setup(undone=False)))
    assert check_saga(lambda: setup(undone=True), budget=3).undos == ("put",)


def test_django_objects_and_queries_are_read():
    """In a process of its own, since Django's settings can be made only once."""
    command = [sys.executable, "-m", "tests.checker.django_snapshots"]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert ran.stdout.splitlines() == ["takes effect, and nothing undoes it; mended: ('put',)"] * 7, ran.stderr


class LazyRows:
    def __init__(self, read):
        self._read = read

    def __iter__(self):
        return iter(self._read())


class LazyExpression(LazyRows):
    def __eq__(self, other):
        return self


@pytest.mark.parametrize(
    "wrap",
    [
        LazyRows,
        LazyExpression,
        lambda read: (each for each in read()),
        lambda read: SimpleNamespace(rows=LazyRows(read), ids=count()),
    ],
)
def test_what_is_lazy_is_read(wrap):
    def setup(undone):
        stock = {"kettle": 5}
        return Scenario(sale(lambda n: stock.update(kettle=n), undone), snapshot=lambda: wrap(stock.values))

    assert "nothing undoes it" in str(failure(lambda: setup(undone=False)))
    assert check_saga(lambda: setup(undone=True)).undos == ("put",)


async def rows():
    yield 1


async def total():
    return 1


@pytest.mark.parametrize(
    ("snapshot", "words"),
    [
        (lambda: {"items": select(Item)}, "Select, which has not been read: execute it"),
        (lambda: [total()], "has not been read: make the snapshot an `async def`"),
        (lambda: [rows()], "has not been read"),
        (lambda: Shop().snapshot, "the function 'snapshot', which never changes: call it"),
        (threading.Lock, "shows no state"),
        (Session, "shows no state"),
        (lambda: repeat(0), "does not seem to end"),
    ],
)
def test_what_cannot_be_read_is_refused(snapshot, words):
    with pytest.raises(TypeError, match=words):
        check_saga(scenario(lambda: succeed(1), snapshot))


class Stamped(Shop):
    def __init__(self):
        super().__init__()
        self.meta = SimpleNamespace(changed=datetime.now(), rows=[{"id": uuid.uuid4()}])

    def move(self, amount):
        super().move(amount)
        self.meta.changed = datetime.now()


@pytest.mark.parametrize("ignore", [["id", "changed"], [uuid.UUID, datetime], ["meta"]])
def test_ignore_leaves_out_names_and_classes_and_nothing_else(ignore):
    class Ignoring(Stamped):
        def options(self):
            return {"ignore": ignore}

    class Buggy(Ignoring, classic.PartialUndo): ...

    assert "ignore=" in str(failure(Stamped.setup))
    assert check_saga(Ignoring.setup).undos
    assert failure(Buggy.setup).findings[0].step == "refund"


def test_ignore_reaches_the_columns_of_a_row():
    def setup():
        with closing(sqlite3.connect(":memory:")) as db:
            db.row_factory = sqlite3.Row
            db.execute("CREATE TABLE items AS SELECT random() AS id, 5 AS stock")
            saga = sale(lambda stock: db.execute("UPDATE items SET stock = ?", [stock]).rowcount, undone=False)
            yield Scenario(saga, snapshot=lambda: db.execute("SELECT * FROM items"), ignore=["id"])

    assert "snapshot[0].stock: expected 5, found 4" in str(failure(setup))


@pytest.mark.parametrize("ignore", ["id", datetime, [1]])
def test_a_bad_ignore_names_its_cause(ignore):
    with pytest.raises(TypeError, match="ignore"):
        Scenario(succeed(1), snapshot=dict, ignore=ignore)


def test_a_step_and_an_undo_that_the_snapshot_misses_get_a_note():
    class Blinkered(ShopWithInvoices):
        def snapshot(self):
            return self.balances, self.invoices

    assert check_saga(Blinkered.setup).notes == ("reserve and its undo release changed nothing that the snapshot sees",)
    assert check_saga(ShopWithInvoices.setup).notes == ()


@pytest.mark.parametrize("kind", [list, dict])
def test_an_undo_that_only_appends_to_a_ledger_is_called_that(kind):
    class Ledger(Shop):
        def __init__(self):
            super().__init__()
            self.entries = kind()

        def move(self, amount):
            self.entries.append(amount) if kind is list else self.entries.update({step_info().key: amount})

        refund = step(once(lambda self, amount: self.move(-amount)), name="refund")

    first = failure(Ledger.setup).findings[0]
    assert (first.step, first.problem) == ("refund", "only appends to entries, where charge made an entry too")
