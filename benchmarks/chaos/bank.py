"""A ledger in SQLite that answers each key once, fails when it is told to, and audits every posting."""

import random
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

LEGS = ("screen", "debit", "fee", "pay")
FAULTS = ("request lost", "reply lost", "undo refused")
PAYERS, PAYEES = ("ann", "bob", "cy"), ("dee", "eve")
OPENING = {**dict.fromkeys(PAYERS, 1_000_000), **dict.fromkeys((*PAYEES, "fees", "clearing"), 0)}
FEE = 7

_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE accounts (name TEXT PRIMARY KEY, cents INTEGER);
CREATE TABLE postings (key TEXT PRIMARY KEY, payout TEXT, leg TEXT, sign INTEGER, accepted INTEGER);
CREATE TABLE outages (leg TEXT PRIMARY KEY, fault TEXT);
CREATE TABLE payouts (id TEXT PRIMARY KEY, pinned INTEGER, release INTEGER, heard REAL);
CREATE TABLE log (time REAL, payout TEXT, text TEXT, wrong INTEGER);
"""


@dataclass(frozen=True)
class Payout:
    id: str
    payer: str
    payee: str  # The bank refuses to pay "closed".
    cents: int
    parks: bool
    branches: bool
    variant: bool  # On DBOS, an async workflow. On Temporal, `compensate_on_cancel`.

    def moves(self, leg: str) -> dict[str, int]:
        return {
            "screen": {},
            "debit": {self.payer: -self.cents, "clearing": self.cents},
            "fee": {self.payer: -FEE, "fees": FEE},
            "pay": {"clearing": -self.cents, self.payee: self.cents},
        }[leg]


class Bank:
    def __init__(self, path: Path) -> None:
        self.path = path

    def open(self, payouts: list[Payout]) -> None:
        with closing(sqlite3.connect(self.path)) as db, db:
            db.executescript(_SCHEMA)
            db.executemany("INSERT INTO accounts VALUES (?, ?)", OPENING.items())
            db.executemany("INSERT INTO payouts VALUES (?, NULL, 0, 0)", [(each.id,) for each in payouts])

    def sql(self, statement: str, *values: object) -> list[tuple]:
        with self._connected() as db:
            return db.execute(statement, values).fetchall()

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path, timeout=30)) as db, db:
            db.execute("PRAGMA synchronous = OFF")  # Only processes are killed, and not the machine.
            yield db

    # What a step sees.

    def request(self, key: str, payout: Payout, leg: str, sign: int, release: int) -> bool:
        """It lingers before and after the posting, so that kills land on both sides of it."""
        self.sql("UPDATE payouts SET release = ?, heard = ? WHERE id = ?", release, time.time(), payout.id)
        fault = dict(self.sql("SELECT leg, fault FROM outages")).get(leg)
        time.sleep(random.uniform(0, 0.1))
        if fault == "request lost":
            self.log(payout.id, f"bank: request lost, release {release}, {key}")
            raise ConnectionError("the bank is down")
        accepted = self.post(key, payout, leg, sign, refuses=fault == "undo refused" and sign < 0)
        time.sleep(random.uniform(0, 0.1))
        if fault == "reply lost":
            self.log(payout.id, "bank: reply lost")
            raise ConnectionError("the bank is down")
        return accepted

    def post(self, key: str, payout: Payout, leg: str, sign: int, *, refuses: bool = False) -> bool:
        with self._connected() as db:
            db.execute("BEGIN IMMEDIATE")
            seen = db.execute("SELECT accepted, leg, sign FROM postings WHERE key = ?", (key,)).fetchone()
            if seen:
                accepted, wrong = seen[0], "another step's key" if seen[1:] != (leg, sign) else None
            else:
                accepted = not refuses and (leg, payout.payee) != ("pay", "closed")
                wrong = _audit(_standing(db, payout), leg, sign) if accepted else None
                db.execute("INSERT INTO postings VALUES (?, ?, ?, ?, ?)", (key, payout.id, leg, sign, accepted))
                moves = [(sign * cents, name) for name, cents in payout.moves(leg).items() if accepted]
                db.executemany("UPDATE accounts SET cents = cents + ? WHERE name = ?", moves)
            answer = ("accepted" if accepted else "refused") + " again" * bool(seen)
            text = f"bank: {'undo of ' * (sign < 0)}{leg} {answer}, {key}" + (f": {wrong}" if wrong else "")
            db.execute("INSERT INTO log VALUES (?, ?, ?, ?)", (time.time(), payout.id, text, bool(wrong)))
        return bool(accepted)

    # What an operator can ask.

    def landed(self, run_id: str) -> dict[str, tuple[str, int]]:
        """The leg and sign of each key of this run that took effect."""
        rows = self.sql("SELECT key, leg, sign FROM postings WHERE accepted AND key LIKE ?", f"{run_id}%")
        return {key: (leg, sign) for key, leg, sign in rows}

    def standing(self, payout: Payout) -> dict[str, int]:
        with self._connected() as db:
            return _standing(db, payout)

    def quiet_for(self, payout: Payout) -> float:
        return time.time() - self.sql("SELECT heard FROM payouts WHERE id = ?", payout.id)[0][0]

    def balances(self) -> dict[str, int]:
        return dict(self.sql("SELECT name, cents FROM accounts"))

    # The record of the run.

    def log(self, payout: str | None, text: str, *, wrong: bool = False) -> None:
        self.sql("INSERT INTO log VALUES (?, ?, ?, ?)", time.time(), payout, text, wrong)

    def story(self, payout: Payout) -> str:
        began = self.sql("SELECT min(time) FROM log")[0][0]
        rows = self.sql("SELECT time, text, wrong FROM log WHERE coalesce(payout, ?1) = ?1 ORDER BY time", payout.id)
        return "\n".join([str(payout), *(f"{at - began:7.2f} {'!' if bad else ' '} {text}" for at, text, bad in rows)])


def _standing(db: sqlite3.Connection, payout: Payout) -> dict[str, int]:
    """How many times each leg that moves money stands."""
    query = "SELECT leg, sum(sign) FROM postings WHERE payout = ? AND accepted AND leg != 'screen' GROUP BY leg"
    return dict.fromkeys(LEGS[1:], 0) | dict(db.execute(query, (payout.id,)))


def _audit(standing: dict[str, int], leg: str, sign: int) -> str | None:
    """Judged as it lands, since a later mistake or a settlement by hand could hide it from the balances."""
    if leg not in standing:
        return None
    if standing[leg] + sign not in (0, 1):
        return "done twice" if sign > 0 else "undone twice"
    if leg == "pay":
        return None if standing["debit"] and standing["fee"] else "paid against an effect that was undone"
    return "undone though the payee was paid" if sign < 0 and standing["pay"] else None
