"""Reserve stock, charge and ship against a real SQLite database, and watch each way that it can end.

python examples/fulfil_order.py
python examples/fulfil_order.py --item kettle --quantity 2 --customer acme
"""

import argparse
import sqlite3
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent
from typing import assert_never

from returns.pipeline import is_successful
from returns.result import Failure, Result, Success

from saga_result import Journal, RollbackError, Steps, run, saga, step, step_info, unwind, with_compensation


@dataclass(frozen=True)
class Order:
    item: str
    quantity: int
    customer: str


@dataclass(frozen=True)
class Hold:
    item: str
    quantity: int
    price: int


@dataclass(frozen=True)
class Payment:
    customer: str
    amount: int


@dataclass(frozen=True)
class Shipment:
    item: str
    to: str


@dataclass(frozen=True)
class UnknownItem:
    item: str


@dataclass(frozen=True)
class OutOfStock:
    left: int


@dataclass(frozen=True)
class UnknownCustomer:
    customer: str


@dataclass(frozen=True)
class Declined:
    short_by: int


@dataclass(frozen=True)
class NoCourier: ...


@dataclass(frozen=True)
class RefundRefused: ...


OrderError = UnknownItem | OutOfStock | UnknownCustomer | Declined | NoCourier

SCHEMA = """
CREATE TABLE stock (item TEXT PRIMARY KEY, quantity INTEGER CHECK (quantity >= 0), price INTEGER);
CREATE TABLE accounts (customer TEXT PRIMARY KEY, balance INTEGER CHECK (balance >= 0));
CREATE TABLE shipments (item TEXT, quantity INTEGER, customer TEXT);
CREATE TABLE applied (key TEXT PRIMARY KEY);
INSERT INTO stock VALUES ('kettle', 10, 30), ('teapot', 3, 45);
INSERT INTO accounts VALUES ('acme', 200), ('globex', 20);
"""


@dataclass
class Shop:
    """Three services. Each change commits by itself, as it would if they had a database each."""

    db: sqlite3.Connection
    courier: str = "up"  # Or "busy", or "down".
    refunds: bool = True

    @saga
    def fulfil(self, order: Order) -> Steps[Shipment, OrderError]:
        hold = yield from with_compensation(self.reserve(order), self.release)
        payment = yield from with_compensation(self.charge(order, hold), self.refund)
        return (yield from self.ship(hold, payment))

    @step
    def reserve(self, order: Order) -> Result[Hold, UnknownItem | OutOfStock]:
        row = self.db.execute("SELECT quantity, price FROM stock WHERE item = ?", (order.item,)).fetchone()
        if row is None:
            return Failure(UnknownItem(order.item))
        if not self.applied() and row[0] < order.quantity:
            return Failure(OutOfStock(left=row[0]))
        self.once("UPDATE stock SET quantity = quantity - ? WHERE item = ?", order.quantity, order.item)
        return Success(Hold(order.item, order.quantity, price=row[1] * order.quantity))

    @step
    def release(self, hold: Hold) -> None:
        self.once("UPDATE stock SET quantity = quantity + ? WHERE item = ?", hold.quantity, hold.item)

    @step
    def charge(self, order: Order, hold: Hold) -> Result[Payment, UnknownCustomer | Declined]:
        row = self.db.execute("SELECT balance FROM accounts WHERE customer = ?", (order.customer,)).fetchone()
        if row is None:
            return Failure(UnknownCustomer(order.customer))
        if not self.applied() and row[0] < hold.price:
            return Failure(Declined(short_by=hold.price - row[0]))
        self.once("UPDATE accounts SET balance = balance - ? WHERE customer = ?", hold.price, order.customer)
        return Success(Payment(order.customer, hold.price))

    @step
    def refund(self, payment: Payment) -> Result[None, RefundRefused]:
        if not self.refunds:
            return Failure(RefundRefused())
        self.once("UPDATE accounts SET balance = balance + ? WHERE customer = ?", payment.amount, payment.customer)
        return Success(None)

    @step
    def ship(self, hold: Hold, payment: Payment) -> Result[Shipment, NoCourier]:
        if self.courier == "down":
            raise ConnectionError("the courier's service is down")
        if self.courier == "busy":
            return Failure(NoCourier())
        self.once("INSERT INTO shipments VALUES (?, ?, ?)", hold.item, hold.quantity, payment.customer)
        return Success(Shipment(hold.item, payment.customer))

    def applied(self) -> bool:
        return bool(self.db.execute("SELECT 1 FROM applied WHERE key = ?", (step_info().key,)).fetchone())

    def once(self, change: str, *values: object) -> None:
        """Make a change at most once for the step's key, so that a retry or a later unwind cannot repeat it."""
        with self.db:
            if self.db.execute("INSERT OR IGNORE INTO applied VALUES (?)", (step_info().key,)).rowcount:
                self.db.execute(change, values)

    def state(self) -> dict[str, dict[str, int]]:
        return {
            "stock": dict(self.db.execute("SELECT item, quantity FROM stock")),
            "balances": dict(self.db.execute("SELECT customer, balance FROM accounts")),
        }


def open_database(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path)
    db.executescript(SCHEMA)
    return db


def explain(error: OrderError) -> str:
    match error:
        case UnknownItem(item):
            return f"there is no item called {item!r}"
        case OutOfStock(left):
            return f"out of stock: only {left} left"
        case UnknownCustomer(customer):
            return f"there is no customer called {customer!r}"
        case Declined(short_by):
            return f"payment declined: the balance is {short_by} short"
        case NoCourier():
            return "no courier is free"
        case _:
            assert_never(error)


def show(title: str, shop: Shop, order: Order) -> str | None:
    """Run one order, print what happened, and give the reason if it was refused."""
    print(f"\n== {title}\nbefore: {shop.state()}")
    journal, refusal = Journal(), None
    try:
        result = run(shop.fulfil(order), observers=[journal])
        refusal = None if is_successful(result) else explain(result.failure())
        ending = f"refused: {refusal}" if refusal else f"shipped: {result.unwrap()}"
    except (ConnectionError, RollbackError) as error:
        ending = f"raised {type(error).__name__}: {error}"
    print(f"{indent(str(journal), '  ')}\n{ending}\nafter:  {shop.state()}", flush=True)

    if journal.pending and shop.refunds:
        print("The courier confirms that nothing was shipped, so run the pending undos on purpose:")
        later = Journal()
        run(unwind(journal.pending), observers=[later])
        print(f"{indent(str(later), '  ')}\nafter:  {shop.state()}")
    return refusal


def main() -> None:
    parser = argparse.ArgumentParser(description="With no arguments, show four endings. With any, place that order.")
    parser.add_argument("--item", default="kettle", help="kettle or teapot")
    parser.add_argument("--quantity", type=int, default=1)
    parser.add_argument("--customer", default="acme", help="acme or globex")
    order = Order(**vars(parser.parse_args()))
    if order.quantity < 1:
        parser.error(f"the quantity must be 1 or more, got {order.quantity}")
    if not (order.item + order.customer).isprintable():
        parser.error("the item and the customer must be printable text")

    with tempfile.TemporaryDirectory() as folder, closing(open_database(Path(folder, "shop.db"))) as db:
        if len(sys.argv) > 1:
            refusal = show("Your order", Shop(db), order)
            sys.exit(refusal and f"error: {refusal}")
        show("Committed", Shop(db), order)
        show("Refused, and rolled back", Shop(db, courier="busy"), order)
        show("A crash: nothing is undone", Shop(db, courier="down"), order)
        show("A refund that fails", Shop(db, courier="busy", refunds=False), order)


if __name__ == "__main__":
    main()
