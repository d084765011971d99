"""One saga on four runners: withdraw, deposit, and refund if the deposit is refused.

python examples/transfer_money.py --on local      (or dbos, temporal, resonate)
"""

import argparse
import importlib
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from returns.result import Failure, Result, Success

from saga_result import Steps, saga, step, step_info, with_compensation


@dataclass(frozen=True)
class Transfer:
    source: str
    target: str
    cents: int

    def __post_init__(self) -> None:
        if self.cents < 1:
            raise ValueError(f"a transfer must be of at least one cent, got {self.cents}")


@dataclass(frozen=True)
class Entry:
    account: str
    cents: int


@dataclass(frozen=True)
class InsufficientFunds:
    account: str


@dataclass(frozen=True)
class AccountClosed:
    account: str


TransferError = InsufficientFunds | AccountClosed


class Bank:
    """A ledger in SQLite. An engine may deliver a step twice, so each posting is remembered by the step's key."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @saga
    def transfer(self, order: Transfer) -> Steps[Entry, TransferError]:
        yield from with_compensation(self.withdraw(order.source, order.cents), self.refund)
        return (yield from self.deposit(order.target, order.cents))

    @step
    def withdraw(self, account: str, cents: int) -> Result[Entry, InsufficientFunds]:
        return Success(Entry(account, cents)) if self.post(account, -cents) else Failure(InsufficientFunds(account))

    @step
    def deposit(self, account: str, cents: int) -> Result[Entry, AccountClosed]:
        return Success(Entry(account, cents)) if self.post(account, cents) else Failure(AccountClosed(account))

    @step
    def refund(self, withdrawal: Entry) -> Result[None, AccountClosed]:
        return (
            Success(None)
            if self.post(withdrawal.account, withdrawal.cents)
            else Failure(AccountClosed(withdrawal.account))
        )

    def post(self, account: str, cents: int) -> bool:
        """Change a balance once for each key. A refusal is remembered too, so a repeat gets the same answer."""
        key = step_info().key
        with closing(sqlite3.connect(self.path, timeout=30)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            if seen := db.execute("SELECT accepted FROM postings WHERE key = ?", (key,)).fetchone():
                return bool(seen[0])
            change = "UPDATE accounts SET cents = cents + ?1 WHERE name = ?2 AND cents + ?1 >= 0"
            accepted = db.execute(change, (cents, account)).rowcount == 1
            db.execute("INSERT INTO postings VALUES (?, ?)", (key, accepted))
            return accepted

    def open(self, balances: dict[str, int]) -> "Bank":
        with closing(sqlite3.connect(self.path)) as db, db:
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("CREATE TABLE accounts (name TEXT PRIMARY KEY, cents INTEGER)")
            db.execute("CREATE TABLE postings (key TEXT PRIMARY KEY, accepted INTEGER)")
            db.executemany("INSERT INTO accounts VALUES (?, ?)", balances.items())
        return self

    def balances(self) -> dict[str, int]:
        with closing(sqlite3.connect(self.path, timeout=30)) as db:
            return dict(db.execute("SELECT name, cents FROM accounts"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Run three transfers: one commits, one is refused, one rolls back.")
    parser.add_argument("--on", choices=["local", "dbos", "temporal", "resonate"], default="local")
    engine = importlib.import_module(f"engines.on_{parser.parse_args().on}")
    with tempfile.TemporaryDirectory() as folder:
        bank = Bank(Path(folder, "bank.db")).open({"checking": 10_000, "savings": 0})

        def show(order: Transfer, result: Result[Entry, TransferError]) -> None:
            print(f"{order}\n  {result}\n  balances: {bank.balances()}")

        print(f"balances: {bank.balances()}")
        orders = [
            Transfer("checking", "savings", 2_500),
            Transfer("savings", "checking", 9_999),
            Transfer("checking", "closed", 1_000),
        ]
        engine.run_all(bank, orders, show)


if __name__ == "__main__":
    # The engines' modules import this one by its name, and there must be only one of each class.
    importlib.import_module("transfer_money").main()
